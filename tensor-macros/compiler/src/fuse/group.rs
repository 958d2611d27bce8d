//! Gathers roots into kernels, keeping the kernels' dependencies free of cycles.

use super::draft::{Draft, Scope};
use super::roots::roots;
use crate::graph::{Graph, Op, Role, Value, written_before_guards};
use crate::target::Fusion;
use crate::{HashMap, HashSet};
use std::collections::BTreeSet;

/// A search for a cycle gives up after this many kernels and assumes one, which keeps fusion linear.
const SEARCH_LIMIT: usize = 200;
/// A root may join any of this many latest kernels merely because both read the same value.
const RECENT_SIBLINGS: usize = 3;

pub(super) struct Group {
    pub draft: Draft,
    /// The values that the kernel reads from memory.
    pub sources: BTreeSet<Value>,
    pub dependencies: BTreeSet<usize>,
    dependents: Vec<usize>,
}

pub(super) struct Groups {
    pub graph: Graph,
    roots: Vec<bool>,
    limits: Fusion,
    fuses: bool,
    pub groups: Vec<Group>,
    /// The group that computes each root.
    pub owners: Vec<Option<usize>>,
}

impl Groups {
    pub fn of(graph: Graph, limits: Fusion, fuses: bool) -> Groups {
        let mut all = Groups {
            roots: roots(&graph, fuses),
            limits,
            fuses,
            owners: vec![None; graph.node_count()],
            groups: Vec::new(),
            graph,
        };
        let mut roots: Vec<Value> = all.graph.values().filter(|value| all.roots[value.0]).collect();
        if roots.iter().any(|&root| all.overwrites_state(root)) {
            // Such a scatter waits for the guards' kernels, so those must exist before anything that follows it.
            let is_early = all.graph.before_guards();
            roots.sort_by_key(|root| !is_early[root.0]);
        }
        let sources: Vec<BTreeSet<Value>> = roots.iter().map(|&root| all.sources(root)).collect();
        let mut first_users = HashMap::default();
        for (root, sources) in roots.iter().zip(&sources).rev() {
            if !all.stands_alone(*root) {
                first_users.extend(sources.iter().map(|&source| (source, sources)));
            }
        }
        for (&root, sources) in roots.iter().zip(&sources) {
            all.place(root, sources.clone(), first_users.get(&root).copied());
            if let Some(storage) = all.graph.overwritten_by(root) {
                all.wait_to_overwrite(root, storage);
            }
        }
        all
    }

    /// The groups that compute what is written before the guards are tested.
    pub fn guards(&self) -> BTreeSet<usize> {
        let is_early = written_before_guards(&self.graph.storages, &self.graph.guards);
        let early = self.graph.writes.iter().filter(|write| is_early[write.0]);
        early.map(|write| self.owners[write.1.0].expect("a written value is a root")).collect()
    }

    fn overwrites_state(&self, root: Value) -> bool {
        self.graph.overwritten_by(root).is_some_and(|storage| self.graph.storages[storage].role == Role::State)
    }

    /// Makes a scatter that writes `storage` in place follow the readers of the old contents, and perhaps the guards.
    fn wait_to_overwrite(&mut self, scatter: Value, storage: usize) {
        let base = self.graph.base(self.graph[scatter].inputs[0]);
        let is_old = |source: &Value| *source == base || self.graph[*source].op == Op::Load(storage);
        let mut earlier = if self.overwrites_state(scatter) { self.guards() } else { BTreeSet::new() };
        earlier.extend((0..self.groups.len()).filter(|&group| self.groups[group].sources.iter().any(is_old)));
        self.follow(self.groups.len() - 1, earlier);
    }

    /// Adds a group that only copies `value`, and gives the copy.
    pub fn copy(&mut self, value: Value) -> Value {
        self.graph.provenance = self.graph.provenance_of(value);
        let copy = self.graph.copy(value);
        self.roots.push(true);
        self.owners.push(None);
        let group = self.open(copy);
        self.enter(copy, group, BTreeSet::from([value]));
        copy
    }

    /// Whether `group` can run after all of `others` but itself.
    pub fn can_follow(&self, group: usize, others: &BTreeSet<usize>) -> bool {
        if others.iter().all(|other| *other == group || self.groups[group].dependencies.contains(other)) {
            return true;
        }
        let (mut pending, mut seen) = (vec![group], HashSet::default());
        while let Some(next) = pending.pop() {
            for &dependent in &self.groups[next].dependents {
                if others.contains(&dependent) || seen.len() > SEARCH_LIMIT {
                    return false;
                }
                if seen.insert(dependent) {
                    pending.push(dependent);
                }
            }
        }
        true
    }

    pub fn follow(&mut self, group: usize, others: impl IntoIterator<Item = usize>) {
        for other in others {
            if other != group && self.groups[group].dependencies.insert(other) {
                self.groups[other].dependents.push(group);
            }
        }
    }

    /// Puts `root` in a kernel. It tries the kernels that compute its `sources`, then those that compute what it will
    /// first be `combined_with`, then recent ones that read the same values. Otherwise it opens a new one.
    fn place(&mut self, root: Value, sources: BTreeSet<Value>, combined_with: Option<&BTreeSet<Value>>) {
        let producers: BTreeSet<usize> = sources.iter().filter_map(|source| self.owners[source.0]).collect();
        if let (Op::Result(_), Some(&group)) = (&self.graph[root].op, producers.first()) {
            self.groups[group].draft.add_result(root);
            return self.enter(root, group, sources);
        }
        let is_worth_sharing = |source: &Value| match self.graph[*source].op {
            Op::Load(storage) if self.graph.storages[storage].role == Role::Scalar => false,
            _ => self.graph[*source].shape.iter().any(|size| !size.is(1)),
        };
        let recent = self.groups.len().saturating_sub(RECENT_SIBLINGS)..self.groups.len();
        let siblings = recent.rev().filter(|&group| {
            let sibling = &self.groups[group];
            !sibling.draft.is_matmul() && sibling.sources.intersection(&sources).any(is_worth_sharing)
        });
        let partners = combined_with.into_iter().flatten().rev().filter_map(|partner| self.owners[partner.0]);
        let mut candidates: Vec<usize> = producers.iter().rev().copied().chain(partners).chain(siblings).collect();
        let mut seen = HashSet::default();
        // A recomputed value that joined a kernel of the forward pass would be kept after all.
        let marks = |value: Value| self.graph.provenance_of(value).marks;
        let is_too_early =
            |group: usize| marks(root).is_recomputed && !marks(self.groups[group].draft.first()).is_gradient;
        candidates.retain(|&group| !self.stands_alone(root) && !is_too_early(group) && seen.insert(group));
        let joined = candidates.into_iter().find(|&group| {
            let scope = Scope { graph: &self.graph, roots: &self.roots };
            self.can_follow(group, &producers) && self.groups[group].draft.try_add(scope, root, self.limits)
        });
        let group = joined.unwrap_or_else(|| self.open(root));
        self.enter(root, group, sources);
    }

    /// Whether `root` can only be the first of a kernel.
    fn stands_alone(&self, root: Value) -> bool {
        !self.fuses || self.graph[root].op.is_matmul() || self.graph[root].op.is_assembled()
    }

    fn open(&mut self, root: Value) -> usize {
        let draft = Draft::new(Scope { graph: &self.graph, roots: &self.roots }, root);
        self.groups.push(Group {
            draft,
            sources: BTreeSet::new(),
            dependencies: BTreeSet::new(),
            dependents: Vec::new(),
        });
        self.groups.len() - 1
    }

    fn enter(&mut self, root: Value, group: usize, mut sources: BTreeSet<Value>) {
        self.owners[root.0] = Some(group);
        sources.retain(|source| self.owners[source.0] != Some(group));
        let producers: Vec<usize> = sources.iter().filter_map(|source| self.owners[source.0]).collect();
        self.follow(group, producers);
        self.groups[group].sources.append(&mut sources);
    }

    /// The roots and loads that `root` is computed from.
    fn sources(&self, root: Value) -> BTreeSet<Value> {
        let (mut sources, mut seen, mut pending) =
            (BTreeSet::new(), HashSet::default(), self.graph[root].inputs.clone());
        while let Some(value) = pending.pop() {
            if self.roots[value.0] || matches!(self.graph[value].op, Op::Load(_)) {
                sources.insert(value);
            } else if seen.insert(value) {
                pending.extend(&self.graph[value].inputs);
            }
        }
        sources
    }
}
