//! Buffer assignment: chooses the storages that each value is written to.

use super::commit::Written;
use super::draft::Member;
use super::group::Groups;
use crate::graph::{Graph, Layout, Op, Role, Storage, Value};

use crate::kernel::views::layout_of;
use crate::size::Size;
use crate::{HashMap, HashSet};

pub(super) struct Buffers<'a> {
    graph: &'a Graph,
    /// The graph's storages, and then the temporaries.
    pub storages: Vec<Storage>,
    /// A value's first buffer is the one that other kernels read.
    of_values: HashMap<Value, Vec<usize>>,
    /// Each carry's storage, by its loop and its position.
    of_carries: HashMap<(Value, usize), usize>,
}

impl<'a> Buffers<'a> {
    pub fn assign(all: &'a Groups, written: Written) -> Self {
        let (graph, storages) = (&all.graph, all.graph.storages.clone());
        let mut buffers = Buffers { graph, storages, of_values: written, of_carries: HashMap::default() };
        graph.values().for_each(|value| buffers.assign_assembled(value));
        buffers.assign_shared(all);
        buffers
    }

    /// Where kernels read `value`.
    pub fn first(&self, value: Value) -> usize {
        if let Op::Load(storage) = self.graph[value].op { storage } else { self.of_values[&value][0] }
    }

    pub fn all(&self, value: Value) -> &[usize] {
        self.of_values.get(&value).map_or(&[], |buffers| buffers)
    }

    /// Where a loop finds one of its inputs.
    pub fn of_input(&self, scan: Value, position: usize) -> usize {
        self.of_carries.get(&(scan, position)).copied().unwrap_or_else(|| self.first(self.graph[scan].inputs[position]))
    }

    /// Stores the inputs of a concatenation, the base of a scatter and the initial carries where the result will be.
    fn assign_assembled(&mut self, value: Value) {
        let node = &self.graph[value];
        let buffer = match &node.op {
            Op::Concat(axis) => self.assemble(value, *axis, &node.inputs),
            Op::Scatter(..) => match self.graph.overwritten_by(value) {
                Some(storage) => self.reshaped(storage, &node.shape),
                None => self.assemble(value, 0, &node.inputs[..1]),
            },
            Op::Scan(scan) => {
                for (position, &first) in node.inputs[..scan.carries].iter().enumerate() {
                    let buffer = self.assemble(first, 0, &[first]);
                    self.of_carries.insert((value, position), buffer);
                }
                return;
            }
            Op::Result(position) if let Some(&carry) = self.of_carries.get(&(node.inputs[0], *position)) => carry,
            _ => return,
        };
        self.of_values.insert(value, vec![buffer]);
    }

    /// The memory of a row-major `storage`, in a shape with as many elements.
    fn reshaped(&mut self, storage: usize, shape: &[Size]) -> usize {
        if self.storages[storage].shape == shape {
            return storage;
        }
        let layout = Layout::Within { storage, whole: shape.to_vec(), axis: 0, start: Size::ZERO };
        self.storages.push(Storage { shape: shape.to_vec(), layout, ..self.storages[storage].clone() });
        self.storages.len() - 1
    }

    /// Adds a temporary with the shape and type of `whole`, and gives each of `pieces` a buffer within it.
    fn assemble(&mut self, whole: Value, axis: usize, pieces: &[Value]) -> usize {
        let (graph, storage, mut start) = (self.graph, self.temporary(whole, Layout::RowMajor), Size::ZERO);
        for (position, &piece) in pieces.iter().enumerate() {
            let within = Layout::Within { storage, whole: graph[whole].shape.clone(), axis, start: start.clone() };
            let buffer = self.temporary(piece, within);
            self.storages[buffer].name = format!("{}.{position}", self.storages[storage].name);
            self.of_values.entry(piece).or_default().push(buffer);
            start = start + graph[piece].shape.get(axis).unwrap_or(&Size::ONE);
        }
        storage
    }

    /// Gives each value that another kernel reads a first buffer in which it can be read.
    fn assign_shared(&mut self, all: &Groups) {
        let shared: HashSet<Value> = all.groups.iter().flat_map(|group| group.sources.iter().copied()).collect();
        let strided = read_through_strides(all);
        let members = all.groups.iter().flat_map(|group| &group.draft.members);
        let has_a_choice =
            |value: Value| !self.graph[value].op.is_tuple() && self.graph.overwritten_by(value).is_none();
        for member in members.filter(|member| shared.contains(&member.value) && has_a_choice(member.value)) {
            let (first, is_strided) = (self.all(member.value).first(), strided.contains(&member.value));
            let planned = layout_of(self.graph, member.value);
            if first.is_none_or(|&buffer| is_strided && self.storages[buffer].layout != *planned) {
                let layout = if is_strided || *planned != Layout::RowMajor {
                    planned.clone()
                } else {
                    layout_as_written(member)
                };
                let buffer = self.temporary(member.value, layout);
                self.of_values.entry(member.value).or_default().insert(0, buffer);
            }
        }
    }

    fn temporary(&mut self, like: Value, layout: Layout) -> usize {
        let (name, node) = (format!("t{}", self.storages.len() - self.graph.storages.len()), &self.graph[like]);
        self.storages.push(Storage { layout, ..Storage::new(name, Role::Temporary, node.shape.clone(), node.dtype) });
        self.storages.len() - 1
    }
}

/// The values that kernels read through strides or as indices, at addresses that assume the layout that `layout_of` gives.
fn read_through_strides(Groups { graph, groups, .. }: &Groups) -> HashSet<Value> {
    let views = graph.values().flat_map(|value| match &graph[value].op {
        op if op.is_matmul() || matches!(op, Op::Opaque(_)) => &graph[value].inputs[..],
        Op::Scan(scan) => &graph[value].inputs[scan.carries..],
        _ => &[],
    });
    let looked_up = groups.iter().flat_map(|group| &group.draft.looked_up);
    views.chain(looked_up).map(|&view| graph.base(view)).collect()
}

/// The layout in which the kernel writes `member` from its first element to its last.
pub(super) fn layout_as_written(member: &Member) -> Layout {
    let mut order: Vec<usize> = (0..member.index.len()).collect();
    order.sort_by_key(|&dim| member.index[dim].axes());
    let is_permutation = member.index.iter().all(|at| at.is(0) || at.as_axis().is_some());
    if is_permutation && !order.is_sorted() { Layout::Nested(order) } else { Layout::RowMajor }
}
