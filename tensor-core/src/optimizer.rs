//! An optimizer's state, and its file.

use crate::argument::Buffer;
use crate::checkpoint::{self, Checkpoint, Contents, Item, Section};
use crate::device::Backend;
use crate::element::ElementKind;
use crate::error::{Error, ErrorKind, Result, fail};
use crate::groups::{Group, Groups};
use crate::model::Model;
use crate::slot::{Slot, SlotRole};
use std::fmt;
use std::path::Path;

/// The entry of a file's metadata that names its optimizer. Each hyperparameter has one as well.
const NAME_ENTRY: &str = "optimizer";

pub struct OptimizerInfo {
    pub name: &'static str,
    pub settings: &'static [SettingInfo],
    pub states: &'static [StateInfo],
    /// The setting that a group's `lr_scale` multiplies.
    pub rate: Option<usize>,
    /// The first `#[requires]` that these settings break.
    pub broken_rule: fn(&[u32]) -> Option<&'static str>,
}

/// One scalar of a hyperparameter.
pub struct SettingInfo {
    pub name: &'static str,
    pub element: ElementKind,
    pub default: u32,
}

pub struct StateInfo {
    pub name: &'static str,
    /// One float for each of the model's slots. Otherwise it is laid out as the trained ones are.
    pub is_scalar: bool,
    pub if_absent: Option<f32>,
}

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
        Ok((
            OptimizerState { info, memories, groups: Groups::new() },
            info.settings.iter().map(|setting| setting.default).collect(),
        ))
    }

    pub fn load(info: &'static OptimizerInfo, model: &M, path: &Path) -> Result<(Self, Vec<u32>)> {
        let (file, (mut state, _)) = (Checkpoint::open(path)?, Self::new(info, model)?);
        let words = state.adopt(&file.section(""))?;
        // SAFETY: the items are this state's own, and nothing else has it yet.
        unsafe { file.load(&state.contents(&words)) }?;
        Ok((state, words))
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

    pub fn group(&mut self, pattern: &str) -> Result<&mut G> {
        self.groups.find_or_add(M::info(), pattern)
    }

    /// Checks the optimizer's `own` hyperparameters, and fills `words` with them and then with each
    /// trained parameter's.
    #[inline]
    pub fn spread<const N: usize>(&self, own: &[u32; N], words: &mut [u32]) -> Result<()> {
        if let Some(rule) = (self.info.broken_rule)(own) {
            return Err(self.broken_rule(rule, own, None));
        }
        if N == 0 {
            return Ok(());
        }
        words.chunks_exact_mut(N).for_each(|row| row.copy_from_slice(own));
        if !self.groups.is_empty() {
            self.groups.apply(self.info, &mut words[N..]);
            for (row, slot) in words[N..].chunks_exact(N).zip(M::info().trained()) {
                if let Some(rule) = (self.info.broken_rule)(row) {
                    return Err(self.broken_rule(rule, row, Some(slot.key)));
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn buffer(&self, state: usize, name: &'static str) -> Buffer {
        Buffer::of::<M::Device>(name, &self.memories[state])
    }

    #[cold]
    fn broken_rule(&self, rule: &str, words: &[u32], key: Option<&str>) -> Error {
        let mentioned: Vec<&str> = rule.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
        let is_mentioned =
            |setting: &SettingInfo| setting.name.split('.').next().is_some_and(|field| mentioned.contains(&field));
        let settings = self.info.settings.iter().zip(words).filter(|(setting, _)| is_mentioned(setting));
        let values: Vec<String> =
            settings.map(|(setting, &word)| format!("{} = {}", setting.name, setting.print(word))).collect();
        let owner = key.map(|key| format!("its groups give `{key}` ")).unwrap_or_default();
        Error::new(
            ErrorKind::OutOfRange,
            format!("`{}` needs `{rule}`, but {owner}{}", self.info.name, values.join(", ")),
        )
    }

    fn settings_in(&self, section: &Section) -> Result<(Vec<u32>, Groups<G>)> {
        let info = self.info;
        if let Some(other) = section.text(NAME_ENTRY).filter(|name| *name != info.name) {
            fail!(Checkpoint, "{} holds the state of `{other}`, not of `{}`", section.path(), info.name);
        }
        let mut words: Vec<u32> = info.settings.iter().map(|setting| setting.default).collect();
        for (word, setting) in words.iter_mut().zip(info.settings) {
            *word = setting.read(section, setting.name)?.unwrap_or(*word);
        }
        Ok((words, Groups::read(info, M::info(), section)?))
    }

    fn items(&self) -> Vec<Item<'_>> {
        let mut items = Vec::new();
        for (index, slot) in M::info().slots.iter().enumerate().filter(|(_, slot)| slot.role == SlotRole::Trained) {
            for (state, memory) in self.info.states.iter().zip(&self.memories) {
                let scalar = Slot { shape: &[], packed: false, offset: size_of::<f32>() * index, ..*slot };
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

impl SettingInfo {
    /// Its value in the `entry` of a file's metadata, if that is there.
    pub(crate) fn read(&self, section: &Section, entry: &str) -> Result<Option<u32>> {
        Ok(match self.element {
            ElementKind::F32 | ElementKind::Bf16 => section.parsed(entry)?.map(f32::to_bits),
            ElementKind::Bool => section.parsed::<bool>(entry)?.map(u32::from),
            ElementKind::U32 | ElementKind::U8 => section.parsed(entry)?,
        })
    }

    pub(crate) fn print(&self, word: u32) -> String {
        match self.element {
            ElementKind::F32 | ElementKind::Bf16 => format!("{:?}", f32::from_bits(word)),
            ElementKind::Bool => (word != 0).to_string(),
            ElementKind::U32 | ElementKind::U8 => word.to_string(),
        }
    }
}
