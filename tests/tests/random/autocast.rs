//! Checks a program under autocast, with thresholds that its small sizes reach.

use crate::oracle::{Precision, Trial};
use std::path::Path;
use tensor_compiler::graph::{DType, Function, Graph, Node, Op, Stage};
use tensor_compiler::plan::Plan;
use tensor_compiler::target::{Autocast, Target};
use tensor_compiler::{Options, compile_with, lower};
use tensor_tests::batch::{Batch, Runner, TARGET};
use tensor_tests::families;

const ROUNDING: &Target =
    &Target { autocast: Some(Autocast { fewest_rows: 2, fewest_terms: 2, fewest_stored: 4 }), ..*TARGET };

/// The lowered graph, if it rounds anything.
pub fn lowered(traced: &Graph) -> Option<Graph> {
    let is_rounding = |_: &Graph, node: &Node| node.op == Op::Apply(Function::Cast) && node.dtype == DType::Bf16;
    Some(lower(traced, ROUNDING, Stage::Legal)).filter(|lowered| has_node(lowered, is_rounding))
}

pub fn add_to(batch: &mut Batch, traced: &Graph, number: &str) {
    if let Some(plan) = lowered(traced).and_then(|lowered| plan(traced, &lowered)) {
        batch.add(&format!("autocast{number}"), &plan);
    }
}

pub fn check(folder: &Path, number: &str, traced: &Graph, trials: &[Trial]) {
    let Some(lowered) = lowered(traced) else { return };
    // The lowered graph shows what rounding does, since attention's gradient cancels where its definition does not.
    trials[1].judged_by(&lowered, Precision::Bf16).check_stage(traced);

    let Some(plan) = plan(traced, &lowered) else { return };
    let runner = Runner::load(folder, &format!("autocast{number}"), traced, &plan);
    // The lowered graph has every rounding as a cast, except those inside an opaque kernel.
    let precision = if has_narrow_call(&lowered) { Precision::Bf16 } else { Precision::F32 };
    for trial in trials[1..3].iter().map(|trial| trial.judged_by(&lowered, precision)) {
        let device = &families()[0][0];
        let (has_failed, found) = runner.run(device, &trial.dims, &trial.given);
        trial.judge(
            has_failed,
            &found,
            &format!("under autocast, with B and T at {:?}, on {device:?}\n{plan}", trial.dims),
        );
    }
}

/// Gives no plan that has an opaque kernel with bf16 operands for the CPU, which has no such kernels.
fn plan(traced: &Graph, lowered: &Graph) -> Option<Plan> {
    (cfg!(feature = "cuda") || !has_narrow_call(lowered)).then(|| compile_with(traced, ROUNDING, Options::FOR_TESTS))
}

fn has_narrow_call(lowered: &Graph) -> bool {
    has_node(lowered, |graph, node| {
        matches!(node.op, Op::Opaque(_)) && node.inputs.iter().any(|&input| graph[input].dtype == DType::Bf16)
    })
}

fn has_node(graph: &Graph, is_meant: fn(&Graph, &Node) -> bool) -> bool {
    graph.values().any(|value| match &graph[value].op {
        Op::Scan(scan) => has_node(&scan.body, is_meant),
        _ => is_meant(graph, &graph[value]),
    })
}
