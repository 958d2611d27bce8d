//! Each way in which CUDA shares a kernel among its threads, at sizes just beyond a block's.
//!
//! The inputs are small whole numbers, so every precision must give the interpreter's very results.

use std::cell::Cell;
use std::path::Path;
use tensor_compiler::graph::{DType, Role};
use tensor_compiler::interpret::{Tensors, interpret};
use tensor_compiler::kernel::{Blocks, Kernel, Tiling};
use tensor_compiler::size::Size;
use tensor_compiler::target::cuda::matmul::{TILES, TileShape, problem};
use tensor_compiler::target::{Autocast, CUDA, ChannelsLast, SplitScatter, Target};
use tensor_compiler::{Options, compile_with};
use tensor_tests::batch::{Runner, number};
use tensor_tests::{device, graph};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Precision {
    F32,
    Tf32,
    Bf16,
}
use Precision::*;

/// It makes the choices for large tensors at small sizes, and rounds no result.
const EAGER: Target = Target {
    autocast: Some(Autocast { fewest_rows: 1, fewest_terms: 1, fewest_stored: i64::MAX }),
    channels_last: Some(ChannelsLast { pack_bytes: 16, pads_from_pixels: 64 }),
    split_scatter: Some(SplitScatter { piece: 100, most_partials: 1 << 20 }),
    ..CUDA
};

/// Checks `body`, and the gradients of `differentiated`, at the least and the greatest `B`. The plan must mention each of `expected`.
#[track_caller]
fn check(
    target: &Target,
    precision: Precision,
    [inputs, shape, body]: [&str; 3],
    differentiated: &[&str],
    expected: &[&str],
) {
    let shape_of = |name: &str| inputs.split_once(&format!("{name}: ")).unwrap().1.split_inclusive(']').next().unwrap();
    let types: String = differentiated.iter().map(|name| format!(", {}", shape_of(name))).collect();
    let gradients: String = differentiated.iter().map(|name| format!(", grad(loss, {name})")).collect();
    let source = format!(
        "mod case {{ {} pub fn run(batch: Tensor![B <= 3], {inputs}, cotangent: Tensor![{shape}]) -> (Tensor![{shape}], Tensor![B]{types}) {{
            let output = {body};
            let loss = (output * cotangent).sum();
            (output, batch{gradients})
        }} }}",
        if precision == Bf16 { "#[autocast(bf16)]" } else { "" }
    );
    let graph = graph(&source, "run");
    let plan = compile_with(&graph, target, Options::FOR_TESTS);
    let (runner, printed) = (Runner::load(Path::new(""), "", &graph, &plan), format!("{plan:#}"));
    assert!(expected.iter().all(|text| printed.contains(text)), "the plan lacks one of {expected:?}:\n{printed}");
    assert_eq!(plan.storages.iter().any(|storage| storage.dtype == DType::Bf16), precision == Bf16, "{printed}");
    let mut random = fastrand::Rng::with_seed(0);
    for dims in [[1, 1], [3, 1]] {
        let mut given = Tensors::new();
        for input in graph.storages.iter().filter(|storage| storage.role == Role::Input) {
            let range = if input.dtype.is_float() { -2..=2 } else { 0..=6 };
            let length = number(&Size::product(&input.shape), &dims);
            given.insert(input.name.clone(), (0..length).map(|_| random.i32(range.clone()).into()).collect());
        }
        let (has_failed, found) = runner.run(&device().with_tf32(precision == Tf32), &dims, &given);
        for (name, expected) in interpret(&graph, &dims, &given) {
            let wrong = found[&name].iter().zip(&expected).position(|(found, expected)| found != expected);
            assert!(
                !has_failed && wrong.is_none(),
                "{name} of `{body}` differs at {wrong:?}, in {precision:?} with B = {}\n{printed}",
                dims[0]
            );
        }
    }
}

fn check_tile(shape: TileShape, precision: Precision) {
    thread_local!(static SHAPE: Cell<TileShape> = const { Cell::new(TILES[0]) });
    SHAPE.set(shape);
    let tile = |kernel: &Kernel| match (kernel, (CUDA.tile)(kernel)) {
        (Kernel::Matmul(matmul, epilogue), Some(Tiling::Blocks(blocks))) => {
            Some(Tiling::Blocks(Blocks { tile: Some(problem(matmul, epilogue).tile(SHAPE.get())), ..blocks }))
        }
        (_, tiling) => tiling,
    };
    // The three matmuls read each operand along K and across it.
    let case =
        ["x: Tensor![B * 47, 136], w: Tensor![136, 72], r: Tensor![B * 47, 72]", "B * 47, 72", "x.matmul(w) + r"];
    let tiles = format!("tiles of {} x {}", shape.rows, shape.columns);
    check(&Target { tile, split_k: |_, _, _| None, ..EAGER }, precision, case, &["x", "w"], &[&tiles]);
}

#[test]
fn each_tile_multiplies_exactly() {
    let others = TILES[1..].iter().zip([Bf16, F32, Tf32].into_iter().cycle());
    [F32, Tf32, Bf16].into_iter().for_each(|precision| check_tile(TILES[0], precision));
    others.for_each(|(&shape, precision)| check_tile(shape, precision));
}

#[test]
#[ignore = "it has 90 large kernels to compile"]
fn each_tile_multiplies_exactly_in_each_precision() {
    TILES
        .into_iter()
        .for_each(|shape| [F32, Tf32, Bf16].into_iter().for_each(|precision| check_tile(shape, precision)));
}

#[test]
fn odd_rows_are_padded_or_read_in_narrower_packs() {
    let case = ["x: Tensor![B * 11, 35], w: Tensor![35, 34]", "B * 11, 34", "x.matmul(w)"];
    check(&EAGER, Bf16, case, &["x", "w"], &["read in packs of 8 and 8"]);
    check(&EAGER, Tf32, case, &["x", "w"], &["read in packs of 1 and 2"]);
    let short = ["x: Tensor![2, B * 11, 7], w: Tensor![2, 7, 6]", "2, B * 11, 6", "x.matmul(w)"];
    check(&EAGER, Bf16, short, &[], &["read in packs of 1 and 2"]);
}

#[test]
fn a_long_k_is_split() {
    let case = ["x: Tensor![20, B * 1000], w: Tensor![B * 1000, 24]", "20, 24", "x.matmul(w)"];
    [F32, Bf16].into_iter().for_each(|precision| check(&EAGER, precision, case, &[], &["reduce"]));
}

#[test]
fn few_rows_stream_the_other_operand() {
    let across = ["x: Tensor![B, 520], w: Tensor![520, 260]", "B, 260", "x.matmul(w) + w[0]"];
    check(&EAGER, F32, across, &[], &["strips of", "reduce"]);
    check(&EAGER, Bf16, across, &[], &["strips of", "reduce"]);
    // With one B it is thin, and with three it is not.
    let along = ["x: Tensor![B * 7, 72], w: Tensor![2301, 72]", "B * 7, 2301", "linear(x, w)"];
    [F32, Bf16].into_iter().for_each(|precision| check(&EAGER, precision, along, &[], &["or strips of 4"]));
    check(&EAGER, F32, ["x: Tensor![67, B], w: Tensor![67, 9]", "9, B", "x.t().matmul(w).t()"], &[], &["strips of"]);
}

#[test]
fn a_convolution_and_its_gradients_read_packs_of_channels() {
    let strided =
        ["x: Tensor![B, 3, 9, 8], w: Tensor![8, 3, 3, 2]", "B, 8, 5, 5", "conv2d(x, w, stride = 2, padding = 1)"];
    check(&EAGER, Bf16, strided, &["x", "w"], &["over 48", "read in packs of 8 and 8"]);
    check(&EAGER, F32, strided, &["w"], &["over 24", "read in packs of 4 and 4"]);
    let dense = ["x: Tensor![B, 3, 9, 8], w: Tensor![8, 3, 3, 3]", "B, 8, 9, 8", "conv2d(x, w, padding = 1)"];
    [F32, Bf16].into_iter().for_each(|precision| check(&EAGER, precision, dense, &["w"], &[]));
    let grouped = [
        "x: Tensor![B, 16, 6, 7], w: Tensor![16, 8, 3, 3]",
        "B, 16, 6, 7",
        "conv2d(x, w, padding = 2, dilation = 2, groups = 2)",
    ];
    [Tf32, Bf16].into_iter().for_each(|precision| check(&EAGER, precision, grouped, &["x", "w"], &[]));
}

#[test]
fn teams_reduce_in_packs() {
    for (row, team) in [(72, "teams of 32, held"), (1400, "teams of 128, held"), (5000, "teams of 128")] {
        let (inputs, shape) = (format!("x: Tensor![B * 21, {row}]"), format!("B * 21, {row}"));
        check(&EAGER, F32, [&inputs, &shape, "x * (x - x.amax(1, true)).sum(1, true)"], &[], &["packs of 4", team]);
    }
    let columns = ["x: Tensor![B * 50, 44]", "B * 50, 44", "x * (x - x.amin(0, true)).sum(0, true)"];
    check(&EAGER, F32, columns, &[], &["packs of 4 along 1, teams of"]);
    let windows = ["x: Tensor![B, 20, 2, 44]", "B, 20, 44", "x.amax(2)"];
    check(&EAGER, F32, windows, &[], &["packs of 4 along 2\n"]);
    check(&EAGER, F32, ["x: Tensor![B * 1501]", "B * 1501", "x * x + 1"], &[], &["packs of 4"]);
}

#[test]
fn warps_own_the_rows_of_a_scatter() {
    let rows = ["x: Tensor![7, 132], at: Tensor![B * 91, dtype = u32]", "B * 91, 132", "x.index_select(0, at)"];
    check(&CUDA, F32, rows, &["x"], &["owners, packs of 4"]);
    check(&EAGER, F32, rows, &["x"], &["owners", "reduce [2, 924]"]);
    let elements = ["x: Tensor![2, 7], at: Tensor![2, B * 91, dtype = u32]", "2, B * 91", "x.gather(1, at)"];
    check(&CUDA, F32, elements, &["x"], &["owners"]);
}
