//! Pads the rows of temporaries, so that a matmul can read and write each row in aligned packs.

use super::buffers::layout_as_written;
use super::group::Groups;
use crate::graph::{Layout, Op, Value};
use crate::kernel::views::as_lhs;
use crate::{HashMap, HashSet};

/// Padding a shorter row would waste more than its packs gain.
const SHORTEST_ROW: i64 = 16;

/// Records the chosen layouts in the graph, for buffer assignment to follow.
pub(super) fn pad_rows(Groups { graph, groups, .. }: &mut Groups, alignment: i64) {
    // The views that matmuls read of each value, and the values whose readers need them dense.
    let mut views: HashMap<Value, Vec<Value>> = HashMap::default();
    let mut dense: HashSet<Value> = groups.iter().flat_map(|group| group.draft.looked_up.iter().copied()).collect();
    for node in graph.values().map(|value| &graph[value]) {
        match node.op {
            Op::Opaque(_) | Op::Scan(_) => dense.extend(node.inputs.iter().map(|&view| graph.base(view))),
            _ if node.op.is_matmul() => {
                node.inputs.iter().for_each(|&view| views.entry(graph.base(view)).or_default().push(view))
            }
            _ => {}
        }
    }
    for (group, member) in groups.iter().flat_map(|group| group.draft.members.iter().map(move |member| (group, member)))
    {
        let (node, views) = (&graph[member.value], views.get(&member.value));
        let ([_, .., row], unit) = (&node.shape[..], alignment / node.dtype.bytes() as i64) else { continue };
        let is_wanted = views.is_some() || (group.draft.is_matmul() && layout_as_written(member) == Layout::RowMajor);
        let is_free = !node.op.is_assembled() && !dense.contains(&member.value);
        if !is_wanted || !is_free || row.bound() < SHORTEST_ROW || row.remainder(&unit.into()).is(0) {
            continue;
        }

        let pitch = row.quotient_up(unit) * unit;
        graph.layouts.insert(member.value, Layout::Pitched(pitch));
        // A view that runs on from one row into the next has strides only without padding.
        if views.is_some_and(|views| views.iter().any(|&view| as_lhs(graph, view, 0).is_none())) {
            graph.layouts.remove(&member.value);
        }
    }
}
