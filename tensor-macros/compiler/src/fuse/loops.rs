//! Compiles each loop's body to a plan of its own, over the enclosing plan's storages.

use super::Setting;
use super::group::Groups;
use super::homes::Homes;
use crate::HashMap;
use crate::graph::{Op, Role, Scan, Storage};
use crate::layout::Layout;
use crate::plan::{FIRST_COUNTER, Loop, Plan};
use crate::size::{Dim, Size};

/// The body of each group that is a loop. Their temporaries join those of `homes`.
pub(super) fn compile_bodies(all: &Groups, homes: &mut Homes, setting: Setting) -> HashMap<usize, Plan> {
    let mut bodies = HashMap::default();
    for (number, group) in all.groups.iter().enumerate() {
        let producer = group.body.first();
        let Op::Scan(scan) = &all.graph[producer].op else { continue };
        let inputs = (0..scan.stacks().start).map(|position| Some(homes.of_input(producer, position)));
        let results = group.body.results(&all.graph);
        let stacks = (0..scan.stacks().len()).map(|stack| Some(homes.first(*results.get(&(scan.carries + stack))?)));
        let places: Vec<Option<usize>> = inputs.chain(stacks).collect();
        bodies.insert(number, compile_body(scan, &places, &mut homes.storages, setting));
    }
    bodies
}

/// `places` has the storage behind each of the body's, or none for a stack that nothing needs.
fn compile_body(scan: &Scan, places: &[Option<usize>], storages: &mut Vec<Storage>, setting: Setting) -> Plan {
    let depth = setting.depth;
    let counter = FIRST_COUNTER + depth;
    let turn = Size::dim(Dim { index: counter, name: format!("turn{depth}"), bound: scan.length.bound() });
    let start = if scan.is_reversed { &scan.length - turn } else { turn - 1 };
    let mut body = scan.body.clone();
    body.writes.retain(|write| places[write.0].is_some());
    let is_element =
        |own: usize| (scan.carries..scan.carries + scan.sequences).contains(&own) || scan.stacks().contains(&own);
    for (own, storage) in places.iter().enumerate().filter_map(|(own, place)| Some((own, (*place)?))) {
        let Storage { name, shape, dtype, layout, .. } = storages[storage].clone();
        (body.storages[own].name, body.storages[own].dtype) = (name, dtype);
        body.storages[own].layout = if is_element(own) {
            Layout::Within { storage, whole: shape, axis: 0, start: start.clone() }
        } else {
            layout
        };
    }
    let mut plan = crate::order(&body, Setting { depth: depth + 1, ..setting });

    // The loop's own view of a carry is checked apart from the kernels that use it before and after.
    let (first, constants) = (storages.len(), scan.carries + scan.sequences..scan.stacks().start);
    let renumbered =
        |own: usize| if constants.contains(&own) { places[own].expect("a constant has a place") } else { first + own };
    for (own, mut storage) in std::mem::take(&mut plan.storages).into_iter().enumerate() {
        if own < scan.carries {
            let place = places[own].expect("every carry has a place");
            storage.role = Role::Cache;
            storage.layout =
                Layout::Within { storage: place, whole: storage.shape.clone(), axis: 0, start: Size::ZERO };
        } else if own >= places.len() {
            storage.name = format!("t{first}.{}", storage.name);
            if let Layout::Within { storage: outer, .. } = &mut storage.layout {
                *outer = renumbered(*outer);
            }
        }
        storages.push(storage);
    }
    plan.steps.iter_mut().flat_map(|step| &mut step.operands).for_each(|operand| *operand = renumbered(*operand));
    let phases = 0..plan.steps.last().map_or(0, |step| step.phase + 1);
    plan.loops.insert(0, Loop { phases, counter, length: scan.length.clone() });
    plan
}
