//! Sorting long rows, and choosing a language model's next token.

use crate::failure;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, devices, random};

#[model]
mod net {
    pub fn sorted(
        x: Tensor![B <= 3, N <= 5000],
    ) -> (Tensor![B, N], Tensor![B, N, dtype = u32], Tensor![B, N.min(70), dtype = u32]) {
        let (values, indices) = x.sort(descending = true);
        (values, indices, x.topk(N.min(70), largest = false).1)
    }

    /// A row's settings are its temperature, top-p and min-p.
    pub fn probabilities(
        logits: Tensor![B <= 8, N <= 3000],
        settings: Tensor![B, 3],
        top_k: Tensor![B, dtype = u32],
    ) -> Tensor![B, N] {
        sampling_probs(logits, settings[[.., 0]], top_k, settings[[.., 1]], settings[[.., 2]])
    }

    pub fn draw(
        logits: Tensor![B <= 2000, 40],
        seeds: Tensor![B, dtype = u32],
        steps: Tensor![B, dtype = u32],
    ) -> Tensor![B, dtype = u32] {
        sample_logits(logits, temperature = 0.5, top_k = 3, seed = seeds, step = steps)
    }

    pub fn penalized(logits: Tensor![2, 4], ids: Tensor![2, 3, dtype = u32], penalties: Tensor![2]) -> Tensor![2, 4] {
        penalize_repetition(logits, ids, penalties)
    }
}

#[test]
fn sort_and_topk_are_stable_at_any_length() -> Result<()> {
    let order = |one: f32, other: f32| one.partial_cmp(&other).unwrap_or_else(|| one.is_nan().cmp(&other.is_nan()));
    for target in devices() {
        let mut ws = Workspace::new(target)?;
        for (rows, length) in [(3, 1), (2, 33), (1, 2049), (2, 4500)] {
            let mut x: Vec<f32> = random(1, rows * length).into_iter().map(|number| (number * 300.0).round()).collect();
            let odd = [f32::NAN, -0.0, f32::NEG_INFINITY, -f32::NAN, 0.0, f32::INFINITY];
            x.iter_mut().step_by(5).zip(odd).for_each(|(place, number)| *place = number);
            // In a falling row every element is a candidate for the smallest.
            x[..length].sort_by(|&one, &other| order(other, one));
            let (values, indices, smallest) = net::sorted(&mut ws, View::from_slice(&x, [rows, length])?)?;
            let (mut falling, mut rising, mut expected) = (Vec::new(), Vec::<u32>::new(), Vec::new());
            for row in x.chunks(length) {
                let mut positions = Vec::from_iter(0..length as u32);
                positions.sort_by(|&one, &other| order(row[one as usize], row[other as usize]));
                rising.extend(positions.iter().take(70));
                positions.sort_by(|&one, &other| order(row[other as usize], row[one as usize]));
                expected.extend(positions.iter().map(|&position| row[position as usize]));
                falling.extend(positions);
            }
            assert!(
                indices.to_vec()? == falling && smallest.to_vec()? == rising,
                "{rows} rows of {length} on {target:?}"
            );
            assert_close(&values.to_vec()?, &expected, 0.0, "the values");
        }
    }
    Ok(())
}

#[test]
fn each_row_has_its_own_filters_and_top_p_keeps_the_token_that_crosses() -> Result<()> {
    let rows: [([f32; 3], u32, [f32; 4]); 8] = [
        ([1.0, 0.6, 0.0], 0, [0.0, 8.0, 0.0, 5.0]),
        ([1.0, 0.85, 0.0], 0, [2.0, 8.0, 0.0, 5.0]),
        ([1.0, 0.0, 0.0], 0, [0.0, 1.0, 0.0, 0.0]),
        ([1.0, 0.4, 0.0], 9, [0.0, 1.0, 0.0, 0.0]),
        ([1.0, 1.0, 0.0], 0, [2.0, 8.0, 1.0, 5.0]),
        ([0.5, 1.0, 0.0], 3, [4.0, 64.0, 0.0, 25.0]),
        // Among the two that top-k leaves, the first has more than 0.6.
        ([1.0, 0.6, 0.0], 2, [0.0, 1.0, 0.0, 0.0]),
        ([1.0, 1.0, 0.2], 0, [2.0, 8.0, 0.0, 5.0]),
    ];
    let logits = [0.125, 0.5, 0.0625, 0.3125].map(f32::ln).repeat(8);
    let (settings, top_k) = (rows.map(|row| row.0).concat(), rows.map(|row| row.1));
    let expected = rows.map(|(.., weights)| weights.map(|weight| weight / weights.iter().sum::<f32>())).concat();
    let mut ws = Workspace::new(&device())?;
    let found = net::probabilities(&mut ws, View::from_slice(&logits, [8, 4])?, &settings, &top_k)?;
    assert_close(&found.to_vec()?, &expected, 1e-6, "the probabilities");

    let mut one = |logits: &[f32], settings: [f32; 3], top_k: u32| {
        net::probabilities(&mut ws, View::from_slice(logits, [1, logits.len()])?, &settings, &[top_k])?.to_vec()
    };
    let ties = [1.0, 3.0, f32::NEG_INFINITY, 3.0];
    assert_eq!([one(&ties, [0.0, 0.5, 0.5], 0)?, one(&ties, [1e-42, 1.0, 0.0], 2)?], [[0.0, 1.0, 0.0, 0.0]; 2]);
    assert_eq!([one(&ties, [1.0, 1.0, 0.0], 1)?, one(&ties, [1e-30, 1.0, 0.0], 4)?], [[0.0, 0.5, 0.0, 0.5]; 2]);
    for (logits, settings, cause) in [
        (ties, [-1.0, 1.0, 0.0], "`temperature` must be finite and not negative"),
        (ties, [1.0, f32::NAN, 0.0], "`top_p` must be from 0 to 1"),
        (ties, [1.0, 1.0, 1.5], "`min_p` must be from 0 to 1"),
        ([0.0, f32::NAN, 0.0, 0.0], [1.0, 0.5, 0.0], "a row of logits has a NaN"),
        ([f32::NEG_INFINITY; 4], [1.0, 0.5, 0.0], "only minus infinity"),
    ] {
        assert!(failure(one(&logits, settings, 2)).contains(cause), "{cause}");
    }
    Ok(())
}

#[test]
fn long_rows_are_cut_where_a_sort_would_cut_them() -> Result<()> {
    const LENGTH: usize = 2999;
    let logits: Vec<f32> = random(2, 3 * LENGTH).into_iter().map(|number| 12.0 * number).collect();
    let (top_k, top_p) = ([40, 0, 1500], [1.0, 0.9, 0.5]);
    let mut expected = Vec::new();
    for (number, row) in logits.chunks(LENGTH).enumerate() {
        let mut falling = row.to_vec();
        falling.sort_by(|one, other| other.total_cmp(one));
        falling.truncate(if top_k[number] == 0 { LENGTH } else { top_k[number] as usize });
        let weight = |logit: &f32| (f64::from(*logit) / 2.0).exp();
        let mut left = f64::from(top_p[number]) * falling.iter().map(weight).sum::<f64>();
        falling.retain(|logit| (left > 0.0, left -= weight(logit)).0);
        let total: f64 = falling.iter().map(weight).sum();
        expected.extend(row.iter().map(|logit| if falling.contains(logit) { weight(logit) / total } else { 0.0 }));
    }
    for target in devices() {
        let (mut ws, settings) = (Workspace::new(target)?, top_p.map(|p| [2.0, p, 0.0]).concat());
        let found = net::probabilities(&mut ws, View::from_slice(&logits, [3, LENGTH])?, &settings, &top_k)?;
        assert_close(&found.to_vec()?, &expected, 1e-5, "the probabilities");
    }
    Ok(())
}

#[test]
fn a_seeded_draw_follows_the_probabilities_and_ignores_its_batch() -> Result<()> {
    const COUNT: usize = 2000;
    // At half the temperature, the odds are 9 to 4 to 1. All other tokens are nearly as likely as the third, but are cut.
    let mut row = [-0.01; 40];
    (row[37], row[2], row[17]) = (3f32.ln(), 2f32.ln(), 0.0);
    let (logits, counting, same) = (row.repeat(COUNT), Vec::from_iter(0..COUNT as u32), [7; COUNT]);
    let mut ws = Workspace::new(&device())?;
    for (seeds, steps) in [(&counting[..], &same[..]), (&same, &counting), (&counting, &counting)] {
        let drawn = net::draw(&mut ws, &logits, seeds, steps)?.to_vec()?;
        let counts = [37, 2, 17].map(|id| drawn.iter().filter(|&&own| own == id).count());
        let repeats = drawn.array_windows().filter(|[one, next]| one == next).count();
        let is_near = |count: usize, share: f64| (count as f64 - share * COUNT as f64).abs() < 85.0;
        assert!(
            counts.iter().sum::<usize>() == COUNT && is_near(counts[0], 9.0 / 14.0) && is_near(counts[1], 4.0 / 14.0),
            "{counts:?}"
        );
        assert!(is_near(repeats, 0.5), "{repeats} neighbours are equal");
        ws.seed(99);
        assert_eq!(net::draw(&mut ws, &logits[..30 * 40], &seeds[50..80], &steps[50..80])?.to_vec()?, drawn[50..80]);
    }
    Ok(())
}

#[test]
fn a_repeated_token_is_penalised_once() -> Result<()> {
    let mut ws = Workspace::new(&device())?;
    let (logits, ids) = ([4.0, -4.0, 0.0, 1.0].repeat(2), [1, 0, 1, 3, 3, 2]);
    assert_eq!(
        net::penalized(&mut ws, &logits, &ids, &[2.0, 4.0])?.to_vec()?,
        [2.0, -8.0, 0.0, 1.0, 4.0, -4.0, 0.0, 0.25]
    );
    assert!(
        failure(net::penalized(&mut ws, &logits, &ids, &[2.0, 0.0])).contains("`penalty` must be finite and above 0")
    );
    Ok(())
}
