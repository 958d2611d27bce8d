//! What a checkpoint holds of an optimizer: its state, its hyperparameters and its groups.

use super::groups::{Group, Groups, Matched};
use super::info::{OptimizerInfo, SettingInfo};
use super::state::OptimizerState;
use crate::checkpoint::{self, Contents, Item, Section, Source};
use crate::element::to_word;
use crate::error::{Result, fail};
use crate::model::Model;
use crate::model::stored::ModelInfo;
use crate::slot::SlotRole;
use std::collections::HashSet;
use std::path::Path;
use tensor_abi::{DType, Kind};

/// The entry of a file's metadata that names its optimizer. Each hyperparameter has one as well.
const NAME_ENTRY: &str = "optimizer";
const RANK_ENTRIES: [&str; 2] = [":least_rank", ":greatest_rank"];

const LR_SCALE: SettingInfo = SettingInfo { name: "lr_scale", dtype: DType::F32, default: 1f32.to_bits() };

impl<M: Model, G: Group> OptimizerState<M, G> {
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

impl<G: Group> Groups<G> {
    /// In a file, `group:0` is the first pattern, and `group:0.lr` one of its settings. `RANK_ENTRIES` follow that name too.
    pub fn metadata(&self, info: &OptimizerInfo) -> Vec<(String, String)> {
        let mut entries = Vec::new();
        for (number, Matched { pattern, ranks, group, .. }) in self.0.iter().enumerate() {
            entries.push((format!("group:{number}"), pattern.clone()));
            for (entry, rank) in RANK_ENTRIES.iter().zip(ranks.iter().flat_map(|ranks| [ranks.start(), ranks.end()])) {
                entries.push((format!("group:{number}{entry}"), rank.to_string()));
            }
            for (setting, word) in settings(info).zip(group.words().as_ref()) {
                entries.extend(word.map(|word| (format!("group:{number}.{}", setting.name), setting.print(word))));
            }
        }
        entries
    }

    pub fn read(info: &OptimizerInfo, model: &ModelInfo, section: &Section) -> Result<Self> {
        let (mut groups, path) = (Self::new(), section.path());
        let (mut patterns, mut known) = (HashSet::new(), HashSet::new());
        for name in (0..).map(|number| format!("group:{number}")) {
            let Some(pattern) = section.text(&name) else { break };
            let entries: Vec<String> = settings(info).map(|setting| format!("{name}.{}", setting.name)).collect();
            let words = settings(info).zip(&entries).map(|(setting, entry)| setting.read(section, entry));
            let words = words.collect::<Result<Vec<_>>>()?;
            let [least, greatest] = RANK_ENTRIES.map(|entry| format!("{name}{entry}"));
            let ranks = match (section.text(&least), section.text(&greatest)) {
                (None, None) => None,
                (_, _) => Some(section.required(&least)?..=section.required(&greatest)?),
            };
            known.extend(entries.into_iter().chain([name, least, greatest]));
            let group = G::from_words(&words);
            if !patterns.insert((pattern, ranks.clone())) {
                fail!(Checkpoint, "{path} has the group `{pattern}` twice");
            }
            if words.iter().zip(group.words().as_ref()).any(|(given, kept)| given.is_some() && kept.is_none()) {
                fail!(Checkpoint, "{path} gives the group `{pattern}` only part of a tuple");
            }
            match groups.add(model, pattern, ranks) {
                Ok(place) => *place = group,
                Err(error) => fail!(Checkpoint, "{path} has a group that does not fit: {error}"),
            }
        }
        match section.names().into_iter().find(|name| name.starts_with("group:") && !known.contains(*name)) {
            Some(stray) => fail!(Checkpoint, "{path} has `{stray}`, which is no setting of any of its groups"),
            None => Ok(groups),
        }
    }
}

fn settings(info: &OptimizerInfo) -> impl Iterator<Item = &SettingInfo> {
    info.settings.iter().chain(info.rate.map(|_| &LR_SCALE))
}

impl SettingInfo {
    /// Its value in the `entry` of a file's metadata, if that is there.
    pub(super) fn read(&self, section: &Section, entry: &str) -> Result<Option<u32>> {
        Ok(match self.dtype.kind() {
            Kind::Bool => section.parsed::<bool>(entry)?.map(to_word),
            Kind::Unsigned => section.parsed::<u32>(entry)?,
            Kind::Signed => section.parsed::<i32>(entry)?.map(to_word),
            Kind::Float => section.parsed::<f32>(entry)?.map(to_word),
        })
    }
}
