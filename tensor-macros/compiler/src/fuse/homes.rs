//! Chooses the storages that each value is written to: its homes.

use super::body::Member;
use super::commit::Written;
use super::group::Groups;
use crate::graph::{Graph, Op, Role, Storage, Value};
use crate::layout::Layout;
use crate::size::Size;
use crate::{HashMap, HashSet};

pub(super) struct Homes<'a> {
    graph: &'a Graph,
    /// The graph's, and then the temporaries.
    pub storages: Vec<Storage>,
    /// A value's first home is the one that other kernels read.
    of_values: HashMap<Value, Vec<usize>>,
    /// By the loop and the carry's position.
    of_carries: HashMap<(Value, usize), usize>,
}

impl<'a> Homes<'a> {
    pub fn choose(all: &'a Groups, written: Written) -> Self {
        let (graph, storages) = (&all.graph, all.graph.storages.clone());
        let mut homes = Homes { graph, storages, of_values: written, of_carries: HashMap::default() };
        graph.values().for_each(|value| homes.house_assembled(value));
        homes.house_shared(all);
        homes
    }

    /// Where kernels read `value`.
    pub fn first(&self, value: Value) -> usize {
        if let Op::Load(storage) = self.graph[value].op { storage } else { self.of_values[&value][0] }
    }

    pub fn all(&self, value: Value) -> &[usize] {
        self.of_values.get(&value).map_or(&[], |homes| homes)
    }

    /// Where a loop finds one of its inputs.
    pub fn of_input(&self, scan: Value, position: usize) -> usize {
        self.of_carries.get(&(scan, position)).copied().unwrap_or_else(|| self.first(self.graph[scan].inputs[position]))
    }

    /// The pieces of a concatenation, the base of a scatter and the first carries are stored where the result will be.
    fn house_assembled(&mut self, value: Value) {
        let node = &self.graph[value];
        let home = match &node.op {
            Op::Concat(axis) => self.assemble(value, *axis, &node.inputs),
            Op::Scatter(..) if !self.of_values.contains_key(&value) => self.assemble(value, 0, &node.inputs[..1]),
            Op::Scan(scan) => {
                for (position, &first) in node.inputs[..scan.carries].iter().enumerate() {
                    let home = self.assemble(first, 0, &[first]);
                    self.of_carries.insert((value, position), home);
                }
                return;
            }
            Op::Result(position) if let Some(&carry) = self.of_carries.get(&(node.inputs[0], *position)) => carry,
            _ => return,
        };
        self.of_values.insert(value, vec![home]);
    }

    /// A temporary for the likes of `whole`, in which each of `pieces` gets a home.
    fn assemble(&mut self, whole: Value, axis: usize, pieces: &[Value]) -> usize {
        let (graph, storage, mut start) = (self.graph, self.temporary(whole, Layout::RowMajor), Size::ZERO);
        for (position, &piece) in pieces.iter().enumerate() {
            let within = Layout::Within { storage, whole: graph[whole].shape.clone(), axis, start: start.clone() };
            let home = self.temporary(piece, within);
            self.storages[home].name = format!("{}.{position}", self.storages[storage].name);
            self.of_values.entry(piece).or_default().push(home);
            start = start + graph[piece].shape.get(axis).unwrap_or(&Size::ONE);
        }
        storage
    }

    /// Gives each value that another kernel reads a first home in which it can be read.
    fn house_shared(&mut self, all: &Groups) {
        let shared: HashSet<Value> = all.groups.iter().flat_map(|group| group.sources.iter().copied()).collect();
        let strided = read_through_strides(all);
        let members = all.groups.iter().flat_map(|group| &group.body.members);
        for member in members.filter(|member| shared.contains(&member.value)) {
            let (first, is_strided) = (self.all(member.value).first(), strided.contains(&member.value));
            if first.is_none_or(|&home| is_strided && self.storages[home].layout != Layout::RowMajor) {
                let layout = if is_strided { Layout::RowMajor } else { layout_as_written(member) };
                let home = self.temporary(member.value, layout);
                self.of_values.entry(member.value).or_default().insert(0, home);
            }
        }
    }

    fn temporary(&mut self, like: Value, layout: Layout) -> usize {
        let (name, node) = (format!("t{}", self.storages.len() - self.graph.storages.len()), &self.graph[like]);
        self.storages.push(Storage { layout, ..Storage::new(name, Role::Temporary, node.shape.clone(), node.dtype) });
        self.storages.len() - 1
    }
}

/// Their addresses were worked out for row-major order.
fn read_through_strides(Groups { graph, groups, .. }: &Groups) -> HashSet<Value> {
    let views = graph.values().flat_map(|value| match &graph[value].op {
        Op::Matmul | Op::Partials(_) | Op::Attend(..) => &graph[value].inputs[..],
        Op::Scan(scan) => &graph[value].inputs[scan.carries..],
        _ => &[],
    });
    let looked_up = groups.iter().flat_map(|group| &group.body.looked_up);
    views.chain(looked_up).map(|&view| graph.base(view)).collect()
}

/// The layout in which the kernel writes `member` from its first element to its last.
fn layout_as_written(member: &Member) -> Layout {
    let mut order: Vec<usize> = (0..member.index.len()).collect();
    order.sort_by_key(|&dim| member.index[dim].axes());
    let is_permutation = member.index.iter().all(|at| at.is(0) || at.as_axis().is_some());
    if is_permutation && !order.is_sorted() { Layout::Nested(order) } else { Layout::RowMajor }
}
