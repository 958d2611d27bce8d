//! Times matmuls with every tile and several split-Ks, and fits the constants of the compiler's cost model to the times.

pub mod cases;
mod fit;
mod variants;

use cases::{Case, Setting};
use fit::Sample;
use serde_json::json;
use std::path::Path;
use std::sync::LazyLock;
use tensor_compiler::graph::{DType, Storage};
use tensor_compiler::target::cuda::matmul::{COSTS, Costs};
use tensor_core::{Cuda, Result};
use tensor_tests::batch::{Runner, Timed};
use tensor_tests::{graph, random};
use variants::Variant;

/// The operands repeat after so many elements. It is a prime, so that no two rows are equal.
const PERIOD: usize = 65521;

/// Fills the kernel cache, with a thread for each case.
pub fn compile(cuda: &Cuda, setting: &Setting) -> Result<()> {
    let compile = |case: &Case| for_each_variant(case, setting, |_, runner| runner.compile(&case.precision.on(cuda)));
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(setting.cases.iter().map(|case| scope.spawn(move || compile(case))));
        threads.into_iter().try_for_each(|thread| thread.join().expect("a case compiles"))
    })
}

pub fn run(cuda: &Cuda, setting: &Setting) -> Result<()> {
    let timed: Vec<Vec<Sample>> = setting.cases.iter().map(|case| time(cuda, case, setting)).collect::<Result<_>>()?;
    let all = timed.concat();
    let fitted = fit::fitted(COSTS, &all);
    for (case, samples) in setting.cases.iter().zip(&timed) {
        let Sample { variant, seconds } = fit::fastest(samples);
        let line = json!({
            "case": case.name(),
            "best": variant.name(),
            "ms": 1e3 * seconds,
            "present loss": fit::loss(COSTS, samples),
            "fitted loss": fit::loss(fitted, samples),
        });
        println!("{line}");
    }
    let judged = |costs: Costs| {
        let loss = timed.iter().map(|samples| fit::loss(costs, samples)).sum::<f64>() / timed.len() as f64;
        json!({"costs": format!("{costs:?}"), "error": fit::error(costs, &all).exp_m1(), "loss": loss})
    };
    println!("{}", json!({"present": judged(COSTS), "fitted": judged(fitted)}));
    Ok(())
}

/// Plans every variant, and checks that the fit recovers other constants from the times that they predict. It needs no GPU.
pub fn rehearse(setting: &Setting) -> Result<()> {
    let truth =
        Costs { bf16_rate: 0.7 * COSTS.bf16_rate, latency: 1.6 * COSTS.latency, launch: 0.5 * COSTS.launch, ..COSTS };
    let mut samples = Vec::new();
    for case in setting.cases {
        for_each_variant(case, setting, |variant, _| {
            samples.push(Sample { variant, seconds: fit::predicted_seconds(truth, variant) });
            Ok(())
        })?;
    }
    let [before, after] = [COSTS, fit::fitted(COSTS, &samples)].map(|costs| fit::error(costs, &samples));
    println!("{}", json!({"planned variants": samples.len(), "error before the fit": before, "error after it": after}));
    assert!(after < (0.1 * before).min(0.02), "the fit does not recover {truth:?}");
    Ok(())
}

/// Every variant must also give the bits of the first.
fn time(cuda: &Cuda, case: &Case, setting: &Setting) -> Result<Vec<Sample>> {
    let (mut samples, mut first_outputs) = (Vec::new(), None);
    for_each_variant(case, setting, |variant, runner| {
        let Timed { least, outputs } = runner.time(&case.precision.on(cuda), setting.calls, operand)?;
        let (name, seconds) = (variant.name(), least.as_secs_f64() / setting.repeats as f64);
        println!("{}", json!({"case": case.name(), "variant": name, "ms": 1e3 * seconds}));
        match &first_outputs {
            Some(first) => assert!(outputs == *first, "{} gives other results with tiles of {name}", case.name()),
            None => {
                assert!(outputs[0].iter().any(|&byte| byte != 0), "{} gives only zeros", case.name());
                first_outputs = Some(outputs);
            }
        }
        samples.push(Sample { variant, seconds });
        Ok(())
    })?;
    Ok(samples)
}

fn for_each_variant(
    case: &Case,
    setting: &Setting,
    mut visit: impl FnMut(Variant, Runner) -> Result<()>,
) -> Result<()> {
    let graph = graph(&case.source(), "Case::run");
    Variant::all(case, &graph, setting).into_iter().try_for_each(|variant| {
        let plan = variant.plan(&graph, setting.repeats);
        visit(variant, Runner::load(Path::new(""), "", &graph, &plan))
    })
}

/// Whole numbers up to 4, whose products sum exactly in any order while K is below a million.
fn operand(storage: &Storage) -> Vec<u8> {
    static FLOATS: LazyLock<Vec<[u8; 4]>> =
        LazyLock::new(|| random(0, PERIOD).iter().map(|value| (4.0 * value).round().to_le_bytes()).collect());
    static BF16S: LazyLock<Vec<[u8; 2]>> =
        LazyLock::new(|| FLOATS.iter().map(|&[_, _, low, high]| [low, high]).collect());
    let period = if storage.dtype == DType::Bf16 { BF16S.as_flattened() } else { FLOATS.as_flattened() };
    period.repeat(storage.bytes().div_ceil(period.len()))
}
