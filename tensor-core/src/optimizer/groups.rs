//! Hyperparameters for groups of keys.

use super::info::OptimizerInfo;
use crate::error::{Result, fail};
use crate::model::stored::ModelInfo;
use crate::slot::Slot;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::RangeInclusive;

/// Each group costs a search through the keys and a list of members, and a file says how many there are.
const MAX_GROUPS: usize = 4096;

/// A generated type such as `AdamGroup`. Its words are the optimizer's, and then `lr_scale` if it has that.
pub trait Group: Default + core::fmt::Debug {
    fn words(&self) -> impl AsRef<[Option<u32>]>;
    fn from_words(words: &[Option<u32>]) -> Self;
}

/// The numbers of dimensions that a group is limited to.
pub(super) type Ranks = Option<RangeInclusive<usize>>;

/// The groups are in the order in which they were made.
pub(super) struct Groups<G>(pub Vec<Matched<G>>);

pub(super) struct Matched<G> {
    pub pattern: String,
    pub ranks: Ranks,
    /// Positions among the trained parameters.
    members: Vec<usize>,
    pub group: G,
}

impl<G: Group> Groups<G> {
    pub fn new() -> Self {
        Groups(Vec::new())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &G)> {
        self.0.iter().map(|matched| (&*matched.pattern, &matched.group))
    }

    pub fn listing(&self, model: &ModelInfo) -> Vec<(&str, Vec<&'static str>)> {
        let keys: Vec<&str> = model.trained().map(|slot| slot.key).collect();
        self.0.iter().map(|matched| (&*matched.pattern, matched.members.iter().map(|&at| keys[at]).collect())).collect()
    }

    /// Allocates only the first time that it meets `pattern`.
    pub fn find_or_add(&mut self, model: &ModelInfo, pattern: &str, ranks: Ranks) -> Result<&mut G> {
        match self.0.iter().position(|known| known.pattern == pattern && known.ranks == ranks) {
            Some(position) => Ok(&mut self.0[position].group),
            None => self.add(model, pattern, ranks),
        }
    }

    #[cfg(target_os = "none")]
    pub fn add(&mut self, _: &ModelInfo, _: &str, _: Ranks) -> Result<&mut G> {
        fail!(Key, "an optimizer has no groups on a target without an operating system")
    }

    #[cfg(not(target_os = "none"))]
    pub fn add(&mut self, model: &ModelInfo, pattern: &str, ranks: Ranks) -> Result<&mut G> {
        let position = self.0.len();
        if position == MAX_GROUPS {
            fail!(OutOfRange, "an optimizer has at most {MAX_GROUPS} groups, so there is no room for `{pattern}`");
        }
        let matcher = wildmatch::WildMatch::new(pattern);
        let matches =
            |slot: &Slot| matcher.matches(slot.key) && ranks.iter().all(|ranks| ranks.contains(&slot.shape.len()));
        let members =
            Vec::from_iter(model.trained().enumerate().filter(|(_, slot)| matches(slot)).map(|(position, _)| position));
        if members.is_empty() {
            let limited = ranks.map_or(String::new(), |ranks| format!(" with the ranks {ranks:?}"));
            fail!(
                Key,
                "`{pattern}`{limited} matches no trained parameter of `{}`; it has {}",
                model.name,
                model.trained_keys()
            );
        }
        self.0.push(Matched { pattern: pattern.into(), ranks, members, group: G::default() });
        Ok(&mut self.0[position].group)
    }

    /// Changes the `rows` of the members. Each trained parameter has one, with a word for each setting.
    pub fn apply(&self, info: &OptimizerInfo, rows: &mut [u32]) {
        let width = info.settings.len();
        for Matched { members, group, .. } in &self.0 {
            let words = group.words();
            let (replacements, scale) = words.as_ref().split_at(width);
            for member in members {
                let row = &mut rows[member * width..][..width];
                row.iter_mut().zip(replacements).for_each(|(word, new)| *word = new.unwrap_or(*word));
                if let (Some(rate), [Some(scale)]) = (info.rate, scale) {
                    row[rate] = (f32::from_bits(row[rate]) * f32::from_bits(*scale)).to_bits();
                }
            }
        }
    }
}
