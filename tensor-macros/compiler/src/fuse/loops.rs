//! Binds a loop's body to the storages of the plan around it.

use super::buffers::Buffers;
use super::draft::Draft;
use crate::graph::{Graph, Layout, Role, Scan, Storage};
use crate::plan::{Loop, Task};
use crate::size::{Dim, Size};
use tensor_abi::FIRST_COUNTER;

/// `draft` is the group that holds the loop, and `depth` counts the loops around it. The body's
/// storages are added to `buffers`.
pub(super) fn bind(
    graph: &Graph,
    scan: &Scan,
    draft: &Draft,
    buffers: &mut Buffers,
    depth: usize,
    fuse: impl FnOnce(Graph) -> (Vec<Storage>, Vec<Task>),
) -> Loop {
    // Each of the body's storages has its place in an outer one, except a stack that nothing reads.
    let results = draft.results(graph);
    let inputs = (0..scan.stacks().start).map(|position| Some(buffers.of_input(draft.first(), position)));
    let stacks = (0..scan.stacks().len()).map(|stack| Some(buffers.first(*results.get(&(scan.carries + stack))?)));
    let places: Vec<Option<usize>> = inputs.chain(stacks).collect();

    let counter = FIRST_COUNTER + depth;
    let iteration = Size::dim(Dim { index: counter, name: format!("iteration{depth}"), bound: scan.length.bound() });
    let element = if scan.is_reversed { &scan.length - iteration } else { iteration - 1 };
    let mut body = scan.body.clone();
    body.writes.retain(|&(storage, _)| places[storage].is_some());
    for (position, (inner, place)) in body.storages.iter_mut().zip(&places).enumerate() {
        let Some(storage) = *place else { continue };
        let outer = &buffers.storages[storage];
        let is_offset = matches!(&outer.layout, Layout::Within { start, .. } if !start.is(0));
        assert!(!is_offset, "a loop would address {} from the start of the storage around it", outer.name);
        inner.name.clone_from(&outer.name);
        if position >= scan.carries && !scan.constant_storages().contains(&position) {
            inner.layout = Layout::Within { storage, whole: outer.shape.clone(), axis: 0, start: element.clone() };
        }
    }
    let (storages, mut tasks) = fuse(body);

    let first = buffers.storages.len();
    let renumbered = |position: usize| match places.get(position) {
        Some(&Some(place)) if scan.constant_storages().contains(&position) => place,
        _ => first + position,
    };
    for (position, mut storage) in storages.into_iter().enumerate() {
        if position >= places.len() {
            storage.name = format!("t{first}.{}", storage.name);
            if let Layout::Within { storage: outer, .. } = &mut storage.layout {
                *outer = renumbered(*outer);
            }
        } else {
            storage.role = Role::LoopView;
        }
        if position < scan.carries {
            let place = places[position].expect("every carry has a place");
            storage.layout =
                Layout::Within { storage: place, whole: storage.shape.clone(), axis: 0, start: Size::ZERO };
        }
        buffers.storages.push(storage);
    }
    for task in &mut tasks {
        task.for_each_step_mut(&mut |step| {
            step.operands.iter_mut().for_each(|operand| *operand = renumbered(*operand))
        });
    }
    Loop { counter, length: scan.length.clone(), body: tasks }
}
