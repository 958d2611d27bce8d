//! An optimizer's state.

use super::groups::{Group, Groups, Ranks};
use super::info::{OptimizerInfo, StateInfo};
use crate::device::{Backend, Buffer};
use crate::error::Result;
use crate::model::Model;
use alloc::vec::Vec;
use core::fmt;

/// One allocation for each kind of state. They are written only while the optimizer is borrowed exclusively.
pub struct OptimizerState<M: Model, G> {
    pub(super) info: &'static OptimizerInfo,
    pub(super) memories: Vec<<M::Device as Backend>::Memory>,
    pub(super) groups: Groups<G>,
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
}

impl<M: Model, G: Group> fmt::Debug for OptimizerState<M, G> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the state for {}", M::info().name)?;
        self.groups.iter().try_for_each(|(pattern, group)| write!(f, "; {pattern:?} has {group:?}"))
    }
}
