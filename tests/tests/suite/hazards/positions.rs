//! Positions that an `f32` or half of a `u32` cannot hold, and sizes that only a tensor in memory may not have.

use tensor_compiler::graph::{DType, Function, Op};
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, graph, random};

#[model]
mod net {
    const EXACT: usize = 1 << 24;

    pub fn pooled(x: Tensor![1, 1, N <= 44_101]) -> Tensor![1, 1, 1000] {
        x.adaptive_avg_pool2d([1, 1000])
    }

    // At the bound, its scores would be more than a tensor holds.
    pub struct Long {
        layer: TransformerEncoderLayer![16, 16, 16, batch_first = true],
    }

    impl Long {
        pub fn forward(&self, x: Tensor![1, T <= 16384, 16]) -> Tensor![1, T, 16] {
            self.layer(x)
        }
    }

    // Only the ends of these long rows are computed.
    pub fn far_along() -> Tensor![7, 4, dtype = u32] {
        let (row, counted) = (arange(EXACT + 4).unsqueeze(0), arange(1, EXACT + 5, dtype = f32));
        let averaged = ones([1, 1, EXACT + 1]).avg_pool2d([1, 3], 65536, [0, 1], count_include_pad = false);
        stack([
            row.tril(EXACT + 1)[[0, -4..]],
            row.triu(EXACT + 1)[[0, -4..]],
            row.pad([-EXACT - 2, 2], "reflect")[0],
            row.pad([-EXACT - 1, 1], "replicate")[0],
            counted[-4..] as u32,
            (averaged[[0, 0, -4..]] * 6.0).round() as u32,
            full([4], ones([1, 1, EXACT + 1]).interpolate(scale_factor = 3).size(2)),
        ])
    }
}

#[test]
fn adaptive_windows_are_exact_at_any_length() -> Result<()> {
    let mut ws = Workspace::new(&device())?;
    for length in [44_101, 999] {
        let x: Vec<f32> = (0..length).map(|at| (at % 7) as f32).collect();
        let window = |output: usize| &x[output * length / 1000..((output + 1) * length).div_ceil(1000)];
        let means: Vec<f32> = (0..1000).map(window).map(|own| own.iter().sum::<f32>() / own.len() as f32).collect();
        assert_close(&net::pooled(&mut ws, &x)?.to_vec()?, &means, 1e-6, "the means");
    }
    Ok(())
}

#[test]
fn positions_beyond_the_floats_whole_numbers_are_exact() -> Result<()> {
    let (target, exact) = (device(), 1 << 24);
    let expected = [
        [exact, exact + 1, 0, 0],
        [0, exact + 1, exact + 2, exact + 3],
        [exact + 2, exact + 3, exact + 2, exact + 1],
        [exact + 1, exact + 2, exact + 3, exact + 3],
        [1, 2, 3, 4].map(|beyond| (exact + beyond) as f32 as u32),
        [6; 4],
        [3 * exact + 3; 4],
    ];
    assert_eq!(net::far_along(&mut Workspace::new(&target)?)?.to_vec()?, expected.concat());
    Ok(())
}

/// Running these takes gigabytes, so this bounds each `u32` that they compute instead.
#[test]
fn finding_a_position_adds_nothing_that_could_wrap_around() {
    for body in ["x.topk(1).1[0]", "x.topk(1, largest = false).1[0]", "x.argmax()", "x.argmin(0)"] {
        let graph =
            graph(&format!("mod net {{ pub fn f(x: Tensor![u32::MAX, dtype = u8]) -> u32 {{ {body} }} }}"), "f");
        let mut highest = std::collections::BTreeMap::new();
        for value in graph.values().filter(|&value| graph[value].dtype == DType::U32) {
            let inputs = graph[value].inputs.iter().filter_map(|input| highest.get(input).copied());
            let own: f64 = match &graph[value].op {
                Op::Iota => graph[value].shape[0].bound() as f64 - 1.0,
                Op::Constant(number) => number.get(),
                Op::Apply(Function::Add) => inputs.sum(),
                Op::Apply(Function::Mul) => inputs.product(),
                _ => inputs.fold(u8::MAX.into(), f64::max),
            };
            assert!(own <= u32::MAX.into(), "`{body}` computes up to {own}");
            highest.insert(value, own);
        }
    }
}

#[test]
fn scores_that_are_never_whole_may_be_too_many_for_a_tensor() -> Result<()> {
    let (target, token) = (device(), random(0, 16));
    let (model, mut ws) = (net::Long::init(&target, 0)?, Workspace::new(&target)?);
    let alone = model.forward(&mut ws, &token)?.to_vec()?;
    assert_close(&model.forward(&mut ws, &token.repeat(3))?.to_vec()?, &alone.repeat(3), 1e-5, "equal tokens");
    Ok(())
}

#[test]
fn only_a_tensor_in_memory_can_be_too_large() {
    let refusal = |receiver: &str, body: &str| {
        let source = format!(
            "mod net {{
                pub struct Net {{ #[allow(unused)] layer: TransformerEncoderLayer![64, 16, batch_first = true] }}
                impl Net {{ pub fn f({receiver}, x: Tensor![1, T <= 100_000, 64]) -> f32 {{ {body} }} }}
            }}"
        );
        tensor_frontend::graphs(&source).err().map(|error| error.to_string())
    };
    for body in [
        "self.layer(x).sum()",
        "grad(self.layer(x, None, x[[.., .., 0]] > 0.0, true).sum(), x).sum()",
        "(x.transpose(0, 1) - x).square().sum([1, 2]).amax()",
        "(x.transpose(0, 1) < x).sum() as f32",
    ] {
        assert_eq!(refusal("&self", body), None, "{body}");
    }
    for (receiver, body) in [("&mut self", "self.layer(x).sum()"), ("&self", "self.layer.self_attn(x, x, x).1.sum()")] {
        assert!(refusal(receiver, body).is_some_and(|own| own.contains("is too large")), "{body}");
    }
}
