//! Each verifier finds a fault that is planted in a sound graph or plan.

use super::traced;
use std::rc::Rc;
use tensor_compiler::graph::{Layout, Role, Stage, Window};
use tensor_compiler::kernel::{ExprKind, Kernel, LoopNest};
use tensor_compiler::plan::{Plan, Step, Work};
use tensor_compiler::target::CPU;
use tensor_compiler::{lower, verify};
use tensor_tests::cpu_plan;

#[test]
fn a_graph_is_refused_at_a_stage_that_it_has_not_reached() {
    let graph = traced(
        "pub fn f(x: Tensor![1, 2, 4, 4], w: Tensor![2, 2, 1, 1]) -> Tensor![1, 2, 4, 4] { conv2d(x, w).matmul(x.flip(-1)) }",
    );
    for &[stage, next] in Stage::ALL.array_windows() {
        let fault = verify::graph(&lower(&graph, &CPU, stage), next, &CPU).unwrap_err();
        assert!(fault.contains(if next == Stage::Legal { "cannot read" } else { "is not allowed" }), "{fault}");
    }
}

#[test]
fn a_slice_beyond_its_input_is_malformed() {
    let mut graph = traced("pub fn f(x: Tensor![8]) -> Tensor![4] { x[4..] }");
    let whole = graph.load(0);
    graph.writes[0].1 = graph.slice(whole, Window::new(0, 5.into(), 1), &4.into());
    assert!(verify::graph(&graph, Stage::Traced, &CPU).unwrap_err().contains("is malformed"));
}

/// It has a guard, state, a concatenation and temporaries.
const SOURCE: &str = "pub struct Net { total: Buffer![600] }
    impl Net {
        pub fn f(&mut self, x: Tensor![B <= 4, 300], y: Tensor![B, 300], at: Tensor![600, dtype = u32]) {
            self.total.assign(self.total + cat([x.exp(), y.sin()], 1).index_select(1, at).sum(0));
        }
    }";

fn storage(plan: &Plan, name: &str) -> usize {
    plan.storages.iter().position(|storage| storage.name == name).unwrap_or_else(|| panic!("no {name} in {plan:#}"))
}

fn step_with<'a>(plan: &'a mut Plan, name: &str) -> &'a mut Step {
    let storage = storage(plan, name);
    let mut steps =
        plan.tasks.iter_mut().filter_map(|task| if let Work::Step(step) = &mut task.work { Some(step) } else { None });
    steps.find(|step| step.operands.contains(&storage)).unwrap()
}

fn nest_with<'a>(plan: &'a mut Plan, name: &str) -> &'a mut LoopNest {
    if let Kernel::Loops(nest) = Rc::make_mut(&mut step_with(plan, name).kernel) { nest } else { unreachable!() }
}

fn move_loads(nest: &mut LoopNest, distance: i64) {
    for expr in &mut nest.exprs {
        if let ExprKind::Load(access) = &mut expr.kind {
            access.address = &access.address + distance;
        }
    }
}

#[test]
fn each_planted_fault_of_a_plan_is_found() {
    type Plant = fn(&mut Plan);
    let faults: [(&str, Plant); 11] = [
        ("reaches 1200", |plan| move_loads(nest_with(plan, "x"), 1)),
        ("reaches -1", |plan| move_loads(nest_with(plan, "x"), -1)),
        ("reaches", |plan| nest_with(plan, "y").stores[0].to.address = 1000.into()),
        ("reads it at other points", |plan| move_loads(nest_with(plan, "self.total"), 1)),
        ("race for t0", |plan| plan.tasks.iter_mut().for_each(|task| task.dependencies.clear())),
        ("does not wait", |plan| plan.tasks.iter_mut().for_each(|task| task.phase = 0)),
        ("race for t0.1", |plan| {
            let piece = storage(plan, "t0.1");
            let Layout::Within { start, .. } = &mut plan.storages[piece].layout else { unreachable!() };
            *start = 299.into();
        }),
        ("before the guards", |plan| plan.unguarded_tasks = plan.tasks.len()),
        ("is read-only", |plan| {
            plan.storages
                .iter_mut()
                .filter(|storage| storage.role == Role::State)
                .for_each(|storage| storage.role = Role::Input)
        }),
        ("outside its part of the arena", |plan| plan.arena_bytes -= 64),
        ("overlaps", |plan| {
            let (x, y) = (storage(plan, "x"), storage(plan, "y"));
            plan.storages[y].buffer = plan.storages[x].buffer;
        }),
    ];
    for (expected, plant) in faults {
        let mut plan = cpu_plan(&traced(SOURCE));
        plant(&mut plan);
        let found = verify::plan(&plan, &[]).expect_err(expected);
        assert!(found.lines().next().unwrap().contains(expected), "expected {expected:?}, found {found}");
    }
}
