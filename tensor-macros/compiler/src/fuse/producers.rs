//! Lowers the nodes with several results: attention to one kernel, and a loop to a plan of its own.

use super::Setting;
use super::lower::Lowering;
use crate::graph::{Attention, Op, Role, Scan, Storage, Value};
use crate::layout::Layout;
use crate::plan::{self, FIRST_COUNTER, Loop, Plan, Rows};
use crate::size::{Dim, Size};
use crate::strides::as_rows;
use std::collections::BTreeMap;

/// The results that something needs, by position.
pub(super) type Results = BTreeMap<usize, Value>;

impl Lowering<'_> {
    pub(super) fn attention(
        &mut self,
        attention: &Attention,
        is_backward: bool,
        inputs: &[Value],
        results: &Results,
    ) -> plan::Attention {
        let [query, key, value] = [0, 1, 2].map(|position| self.graph[inputs[position]].shape.clone());
        let mut inputs = inputs.iter().copied();
        let mut read = Vec::new();
        let mut take = |this: &mut Self, names: &[&'static str], inputs: &mut dyn Iterator<Item = Value>| {
            for (&name, input) in names.iter().zip(inputs) {
                let (base, rows) = as_rows(this.graph, input).expect("a legal operand has strides");
                read.push((name, Rows { operand: this.operand(this.home(base)), ..rows }));
            }
        };
        take(self, &["query", "key", "value", "mask"][..3 + usize::from(attention.has_mask)], &mut inputs);
        let diagonal = attention.has_diagonal.then(|| {
            let (base, index) = self.graph.viewed(inputs.next().expect("it has a diagonal"), Vec::new());
            self.access(self.home(base), &index)
        });
        take(self, &["output", "log_sum", "delta"], &mut inputs);

        let (names, heads): (&[_], _) = match is_backward {
            true => (&["query_gradient", "key_gradient", "value_gradient"], [&query[1], &key[1], &key[1]]),
            false => (&["output", "log_sum"], [&query[1]; 3]),
        };
        let written = results.iter().map(|(&position, &result)| {
            let (shape, heads) = (&self.graph[result].shape, heads[position]);
            let index =
                [Size::axis(0, &shape[0]), Size::axis(2, &shape[1]), Size::axis(1, heads) * shape[2].quotient(heads)];
            let plan::Access { operand, address } = self.access(self.home(result), &index);
            let strides = [0, 1, 2].map(|axis| address.stride(axis).expect("a result's home is row-major"));
            (names[position], Rows { operand, offset: address.substitute(&|_| Some(Size::ZERO)), strides })
        });
        plan::Attention {
            written: written.collect(),
            sizes: [&query[0], &query[1], &key[1], &query[2], &key[2], &query[3], &value[3]].map(Size::clone),
            scale: attention.scale,
            is_causal: attention.is_causal,
            is_backward,
            operands: self.operand_types(),
            diagonal,
            read,
        }
    }
}

/// Compiles a loop's body over the enclosing plan's storages, and adds its temporaries to those.
/// `places` has the storage behind each of the body's, or none for a stack that nothing needs.
pub(super) fn compile_loop(
    scan: &Scan,
    places: &[Option<usize>],
    storages: &mut Vec<Storage>,
    setting: Setting,
) -> Plan {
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

pub(super) fn results_of(graph: &crate::graph::Graph, members: impl Iterator<Item = Value>) -> Results {
    members
        .filter_map(|value| if let Op::Result(position) = graph[value].op { Some((position, value)) } else { None })
        .collect()
}
