//! The step of a sparse embedding, which reads and writes only the rows that were looked up.

use super::handles::Rows;
use super::{Evaluator, Value};
use crate::diagnostic::Result;
use tensor_compiler::autodiff::{looked_up_rows, with_rows};
use tensor_compiler::graph;

impl Evaluator<'_> {
    /// The rows of `gradient` that can differ from zero, if lookups alone have made it.
    pub(super) fn sparse_rows(&mut self, gradient: graph::Value) -> Result<Option<Rows>> {
        let Some(lookups) = looked_up_rows(&mut self.graph, gradient) else { return Ok(None) };
        let [indices, terms] = [0, 1].map(|part| {
            Value::Tensor(self.graph.concat(&Vec::from_iter(lookups.iter().map(|lookup| lookup[part])), 0))
        });
        let coalesced = self.call_library("coalesced", vec![indices, terms])?;
        let [indices, runs, sums] =
            [0, 1, 2].map(|part| coalesced.as_list().and_then(|parts| self.tensor(&parts[part])));
        Ok(Some(Rows { indices: indices?, runs: runs?, sums: sums? }))
    }

    /// Runs `update` on the rows' gradients, while each of `storages` seems to have only those rows.
    pub(super) fn update_rows(
        &mut self,
        Rows { indices, runs, sums }: Rows,
        storages: &[usize],
        update: impl FnOnce(&mut Self, graph::Value) -> Result<()>,
    ) -> Result<()> {
        let tables: Vec<graph::Value> = storages.iter().map(|&storage| self.read(storage)).collect();
        for (&storage, &table) in storages.iter().zip(&tables) {
            self.state.rows.insert(storage, self.graph.gather(table, indices, 0));
        }
        let (old, gradients) = (self.state.rows.clone(), self.graph.gather(sums, runs, 0));
        let outcome = update(self, gradients);
        let rows = std::mem::take(&mut self.state.rows);
        // The copies of a row that was looked up several times are all equal.
        for (&storage, &table) in storages.iter().zip(&tables) {
            let new = with_rows(&mut self.graph, table, indices, [old[&storage], rows[&storage]]);
            self.write(storage, new);
        }
        outcome
    }
}
