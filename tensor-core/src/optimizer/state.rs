//! An optimizer's state, and its file.

use super::groups::{Group, Groups, Ranks};
use super::info::{OptimizerInfo, StateInfo};
use crate::checkpoint::{self, Contents, Item, Section, Source};
use crate::device::{Backend, Buffer};
use crate::error::{Result, fail};
use crate::model::Model;
use crate::slot::SlotRole;
use std::fmt;
use std::path::Path;

/// The entry of a file's metadata that names its optimizer. Each hyperparameter has one as well.
const NAME_ENTRY: &str = "optimizer";

/// One allocation for each kind of state. They are written only while the optimizer is borrowed exclusively.
pub struct OptimizerState<M: Model, G> {
    info: &'static OptimizerInfo,
    memories: Vec<<M::Device as Backend>::Memory>,
    groups: Groups<G>,
}

/// The hyperparameters go in and out as one word for each of `info.settings`.
impl<M: Model, G: Group> OptimizerState<M, G> {
    pub fn new(info: &'static OptimizerInfo, model: &M) -> Result<(Self, Vec<u32>)> {
        let bytes = |state: &StateInfo| {
            if state.is_scalar { size_of::<f32>() * M::info().slots.len() } else { M::info().trained_bytes }
        };
        let memories =
            info.states.iter().map(|state| model.store().device.allocate(bytes(state))).collect::<Result<_>>()?;
        Ok((OptimizerState { info, memories, groups: Groups::new() }, info.defaults()))
    }

    pub fn load(info: &'static OptimizerInfo, model: &M, source: impl Source) -> Result<(Self, Vec<u32>)> {
        source.with_checkpoint(|file| {
            let (mut state, _) = Self::new(info, model)?;
            let words = state.adopt(&file.section(""))?;
            // SAFETY: the items are this state's own, and nothing else has it yet.
            unsafe { file.load(&state.contents(&words)) }?;
            Ok((state, words))
        })
    }

    pub fn save(&self, words: &[u32], path: &Path) -> Result<()> {
        // SAFETY: the items are this state's own, and a shared borrow keeps writers away.
        unsafe { checkpoint::write(path, self.contents(words)) }
    }

    pub fn contents(&self, words: &[u32]) -> Contents<'_> {
        let mut metadata = self.groups.metadata(self.info);
        let settings = self.info.settings.iter().zip(words);
        metadata.extend(settings.map(|(setting, &word)| (setting.name.into(), setting.print(word))));
        metadata.push((NAME_ENTRY.into(), self.info.name.into()));
        let owner = format!("{}<{}>", self.info.name, M::info().name);
        Contents { owner, items: self.items(), metadata, ..Contents::default() }
    }

    pub fn check(&self, section: &Section) -> Result<()> {
        self.settings_in(section).map(drop)
    }

    /// Takes on a file's groups, and gives its hyperparameters.
    pub fn adopt(&mut self, section: &Section) -> Result<Vec<u32>> {
        let (words, groups) = self.settings_in(section)?;
        self.groups = groups;
        Ok(words)
    }

    pub fn group(&mut self, pattern: &str, ranks: Ranks) -> Result<&mut G> {
        self.groups.find_or_add(M::info(), pattern, ranks)
    }

    pub fn groups(&self) -> Vec<(&str, Vec<&'static str>)> {
        self.groups.listing(M::info())
    }

    /// Checks the optimizer's `settings`, and fills `words` with them and then with each
    /// trained parameter's.
    #[inline]
    pub fn spread<const N: usize>(&self, settings: &[u32; N], words: &mut [u32]) -> Result<()> {
        if let Some(rule) = (self.info.broken_rule)(settings) {
            return Err(self.info.refusal(rule, settings, None));
        }
        if N == 0 {
            return Ok(());
        }
        words.chunks_exact_mut(N).for_each(|row| row.copy_from_slice(settings));
        if !self.groups.is_empty() {
            self.groups.apply(self.info, &mut words[N..]);
            for (row, slot) in words[N..].chunks_exact(N).zip(M::info().trained()) {
                if let Some(rule) = (self.info.broken_rule)(row) {
                    return Err(self.info.refusal(rule, row, Some(slot.key)));
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn buffer(&self, state: usize, name: &'static str) -> Buffer {
        Buffer::of::<M::Device>(name, &self.memories[state])
    }

    fn settings_in(&self, section: &Section) -> Result<(Vec<u32>, Groups<G>)> {
        let info = self.info;
        if let Some(other) = section.text(NAME_ENTRY).filter(|name| *name != info.name) {
            fail!(Checkpoint, "{} holds the state of `{other}`, not of `{}`", section.path(), info.name);
        }
        let mut words = info.defaults();
        for (word, setting) in words.iter_mut().zip(info.settings) {
            *word = setting.read(section, setting.name)?.unwrap_or(*word);
        }
        Ok((words, Groups::read(info, M::info(), section)?))
    }

    fn items(&self) -> Vec<Item<'_>> {
        let mut items = Vec::new();
        for (index, slot) in M::info().slots.iter().enumerate().filter(|(_, slot)| slot.role == SlotRole::Trained) {
            for (state, memory) in self.info.states.iter().zip(&self.memories) {
                let scalar = slot.scalar_at(size_of::<f32>() * index);
                let key = format!("{}.{}", slot.key, state.name);
                let item = Item::new(key, if state.is_scalar { scalar } else { *slot }, memory);
                items.push(Item { if_absent: state.if_absent, ..item });
            }
        }
        items
    }
}

impl<M: Model, G: Group> fmt::Debug for OptimizerState<M, G> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the state for {}", M::info().name)?;
        self.groups.iter().try_for_each(|(pattern, group)| write!(f, "; {pattern:?} has {group:?}"))
    }
}
