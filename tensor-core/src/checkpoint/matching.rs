//! Finds the tensors that a file of another model shares with a block, and says why if there are none.

use super::contents::Item;
use super::open::Checkpoint;
use super::tensors::Tensors;
use super::{advice, fit};
use crate::element::NumberFormat;
use crate::error::{Result, fail};
use crate::text::listed;
use std::collections::{HashMap, HashSet};

impl Checkpoint<'_> {
    /// Keeps the `items` that it has with their shapes, and gives its other keys too. `block` is the items' prefix in
    /// the model `owner`, which their keys lack.
    pub(crate) fn matching<'a>(
        &self,
        owner: &str,
        block: &str,
        items: Vec<Item<'a>>,
    ) -> Result<(Vec<Item<'a>>, Vec<String>)> {
        let fits = |item: &Item| self.info(&item.key).is_some_and(|tensor| fit::has_shape(tensor, &item.slot));
        let (fitting, others): (Vec<_>, Vec<_>) = items.into_iter().partition(fits);
        if fitting.is_empty() {
            self.check_is_no_run()?;
            let why = advice::on_prefix(self, &others).or_else(|| advice::on_block(self, block, &others));
            let why = why.unwrap_or_else(|| {
                let (present, wanted) = (listed(self.keys()), listed(others.iter().map(|item| &*item.key)));
                format!("no key has the same name and shape in both. The file has {present}. The model has {wanted}")
            });
            let under = if block.is_empty() { String::new() } else { format!(" under `{block}`") };
            fail!(Checkpoint, "{} fills nothing of `{owner}`{under}: {why}", self.origin());
        }
        let used: HashSet<&str> = fitting.iter().map(|item| &*item.key).collect();
        let skipped: Vec<String> = self.keys().filter(|key| !used.contains(key)).map(String::from).collect();
        self.check_needs_no_scale(&fitting, &skipped)?;
        Ok((fitting, skipped))
    }

    /// Quantizers store a weight's scale in its block, as `weight_scale`, `scale_weight`, `SCB` or the like.
    fn check_needs_no_scale(&self, items: &[Item], skipped: &[String]) -> Result<()> {
        let scales = skipped.iter().map(|key| (block_and_name(key), key));
        let scales = scales.filter(|((_, name), _)| name.contains("scale") || *name == "SCB");
        let scales: HashMap<&str, &String> = scales.map(|((block, _), key)| (block, key)).collect();
        for Item { key, slot, .. } in items {
            if slot.dtype.is_float()
                && self
                    .info(key)
                    .is_some_and(|tensor| tensor.format.bitsize() == 8 && tensor.format != NumberFormat::BOOL)
                && let Some(scale) = scales.get(block_and_name(key).0)
            {
                let origin = self.origin();
                fail!(
                    Checkpoint,
                    "in {origin}, `{key}` is quantized, and would be wrong without `{scale}`; export the weights as floats"
                );
            }
        }
        Ok(())
    }
}

fn block_and_name(key: &str) -> (&str, &str) {
    key.rsplit_once('.').unwrap_or(("", key))
}
