//! The augmentations, interpreted on many copies of one image.

use std::collections::BTreeSet;
use tensor_compiler::graph::Role;
use tensor_compiler::interpret::{Tensors, interpret};
use tensor_tests::{assert_close, graph};

const COPIES: usize = 200;

/// `expression` of each copy `x` of the `image`, as rows of `length`.
fn rows(image: &str, expression: &str, length: usize) -> Vec<Vec<f64>> {
    let source = format!(
        "mod case {{ pub fn run() -> Tensor![{COPIES}, {length}] {{
            let x = ({image} as f32).unsqueeze(0).repeat([{COPIES}, 1, 1, 1]);
            ({expression}).flatten(1) as f32
        }} }}"
    );
    let graph = graph(&source, "run");
    let keys = graph.storages.iter().filter(|storage| storage.role == Role::Scalar).zip(1u32..);
    let keys: Tensors =
        keys.map(|(key, number)| (key.name.clone(), vec![number.wrapping_mul(0x9e37_79b1).into()])).collect();
    interpret(&graph, &[], &keys)["result"].chunks(length).map(Vec::from).collect()
}

fn distinct(expression: &str, length: usize) -> Vec<Vec<i64>> {
    let all = rows("arange(1, 7).reshape([1, 2, 3])", expression, length);
    let whole = all.iter().map(|row| row.iter().map(|value| value.round() as i64).collect());
    Vec::from_iter(BTreeSet::from_iter(whole))
}

#[test]
fn flips_and_crops_reach_each_of_their_results_and_no_other() {
    assert_eq!(distinct("x.random_horizontal_flip()", 6), [[1, 2, 3, 4, 5, 6], [3, 2, 1, 6, 5, 4]]);
    assert_eq!(distinct("x.random_vertical_flip(1.0)", 6), [[4, 5, 6, 1, 2, 3]]);
    assert_eq!(
        distinct("x.random_crop([1, 4], [0, 1], 9)", 4),
        [[1, 2, 3, 9], [4, 5, 6, 9], [9, 1, 2, 3], [9, 4, 5, 6]]
    );
    assert_eq!(distinct("x.random_crop([2, 1], training = false).random_erasing(1.0, training = false)", 2), [[2, 5]]);
    assert_eq!(distinct("x.random_resized_crop(2, [0.66, 0.67], [1.0, 1.0])", 4), [[1, 2, 4, 5], [2, 3, 5, 6]]);
    assert_eq!(
        distinct("x.random_affine(0.0, [0.4, 0.0])", 6),
        [[0, 1, 2, 0, 4, 5], [1, 2, 3, 4, 5, 6], [2, 3, 0, 5, 6, 0]]
    );
    let erased = distinct("x.random_erasing(1.0, [0.33, 0.34], [0.5, 0.5])", 6);
    assert_eq!(erased, [[0, 0, 3, 4, 5, 6], [1, 0, 0, 4, 5, 6], [1, 2, 3, 0, 0, 6], [1, 2, 3, 4, 0, 0]]);
}

#[test]
fn a_turn_of_the_hue_keeps_the_other_qualities() {
    let pixel = "tensor([0.8, 0.5, 0.2]).reshape([3, 1, 1])";
    let turned = rows(pixel, "x.color_jitter(hue = 0.5)", 3);
    for row in &turned {
        let extremes = [row.iter().copied().fold(0.0, f64::max), row.iter().copied().fold(1.0, f64::min)];
        assert_close(&extremes, &[0.8, 0.2], 1e-6, "the brightest and the darkest channel");
    }
    assert!((0..3).all(|channel| turned.iter().any(|row| row[channel] > 0.79)));
    assert_close(&rows(pixel, "x.color_jitter(hue = 1e-9)", 3)[0], &[0.8, 0.5, 0.2], 1e-6, "the same hue");
    assert!(rows(pixel, "x.color_jitter(0.25) / x", 3).iter().all(|row| (0.75..1.25).contains(&row[1])));
}

#[test]
fn mixed_targets_have_the_shares_of_the_pixels() {
    for mix in ["mixup", "cutmix"] {
        let expression = format!(
            "{{ let y = arange({COPIES}).unsqueeze(1) as f32; let (x, mixed) = {mix}(x * y[[.., .., None, None]], y);
                stack([x.flatten(1).mean(1), mixed.flatten()], 1) }}"
        );
        let all = rows("ones([1, 8, 8])", &expression, 2);
        assert!(all[1][0] > 0.0 && all[1][0] < 1.0, "{mix}");
        all.iter().for_each(|row| assert_close(&row[..1], &row[1..], 1e-6, mix));
    }
}
