//! Runs the passes in order, and verifies what they make.

use crate::fuse::tables::{self, Split};
use crate::graph::{Graph, Layout, Refusal, Stage, check_elements};
use crate::plan::Plan;
use crate::target::Target;
use crate::{fuse, passes, schedule, verify};

/// The switches that tests change, to tell one kind of fault from another.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Without this, each operation has a kernel of its own.
    pub fuses: bool,
    pub reuses_memory: bool,
    /// Whether the graph is verified at each stage. The plan always is, since it makes the generated code safe.
    pub verifies_stages: bool,
}

impl Options {
    pub const FOR_USERS: Options = Options { fuses: true, reuses_memory: true, verifies_stages: false };
    pub const FOR_TESTS: Options = Options { verifies_stages: true, ..Options::FOR_USERS };
}

/// The plan that computes everything that `graph` writes.
///
/// # Panics
/// If a verifier finds a fault, which is the compiler's own.
pub fn compile(graph: &Graph, target: &Target) -> Plan {
    compile_with(graph, target, Options::FOR_USERS)
}

pub fn compile_with(graph: &Graph, target: &Target, options: Options) -> Plan {
    let legal = run_passes(graph, target, Stage::Legal, options.verifies_stages);
    let ordered = |graph: Graph| {
        if options.verifies_stages {
            verify::graph(&graph, Stage::Legal, target).unwrap_or_else(|fault| panic!("{fault}"));
        }
        let mut plan = fuse::fuse(graph, target, options.fuses);
        schedule::order(&mut plan, target, options.fuses);
        plan
    };
    let mut plan = match target.tables.and_then(|limits| tables::split(&legal, limits)) {
        Some(Split { setup, call }) => {
            let shared = call.storages.len();
            ordered(call).after(ordered(setup), shared)
        }
        None => ordered(legal),
    };
    schedule::tile(&mut plan, target);
    schedule::assign_offsets(&mut plan, options.reuses_memory);
    verify::plan(&plan, &graph.requirements).unwrap_or_else(|fault| panic!("{fault}"));
    plan
}

/// Lowers a traced `graph` to `stage`, and verifies it at each stage on the way.
pub fn lower(graph: &Graph, target: &Target, stage: Stage) -> Graph {
    run_passes(graph, target, stage, true)
}

fn run_passes(traced: &Graph, target: &Target, last: Stage, verifies: bool) -> Graph {
    let verify = |graph: &Graph, stage: Stage| {
        if verifies {
            verify::graph(graph, stage, target).unwrap_or_else(|fault| panic!("{fault}"));
        }
    };
    verify(traced, Stage::Traced);
    if last == Stage::Traced {
        return traced.clone();
    }
    let mut graph = passes::simplified(traced, target);
    verify(&graph, Stage::Simplified);
    if last >= Stage::LaidOut {
        graph = passes::laid_out(graph, target);
        verify(&graph, Stage::LaidOut);
    }
    if last >= Stage::Legal {
        graph = passes::legal(&graph, target);
        verify(&graph, Stage::Legal);
    }
    graph
}

/// Refuses a finished graph whose plan would keep too large a tensor in memory.
pub fn check_memory(graph: &Graph, target: &Target) -> Result<(), Refusal> {
    if !graph.has_huge_values() || !graph.runs_on(target.backend) {
        return Ok(());
    }
    let plan = compile(graph, target);
    for placed in plan.timeline().steps {
        for storage in placed.step.written().map(|storage| &plan.storages[storage]) {
            let shape = if let Layout::Within { whole, .. } = &storage.layout { whole } else { &storage.shape };
            if let (Err(refusal), Some(line)) = (check_elements(shape), placed.step.lines.last()) {
                return Err(format!("{refusal}, and line {line} needs this one in memory"));
            }
        }
    }
    Ok(())
}
