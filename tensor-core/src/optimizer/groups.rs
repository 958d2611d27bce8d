//! Hyperparameters for groups of keys.

use super::info::{OptimizerInfo, SettingInfo};
use crate::checkpoint::Section;
use crate::error::{Result, fail};
use crate::model::stored::ModelInfo;
use crate::slot::Slot;
use std::collections::HashSet;
use std::ops::RangeInclusive;
use tensor_abi::DType;
use wildmatch::WildMatch;

/// Each group costs a search through the keys and a list of members, and a file says how many there are.
const MAX_GROUPS: usize = 4096;
const RANK_ENTRIES: [&str; 2] = [":least_rank", ":greatest_rank"];

const LR_SCALE: SettingInfo = SettingInfo { name: "lr_scale", dtype: DType::F32, default: 1f32.to_bits() };

/// A generated type such as `AdamGroup`. Its words are the optimizer's, and then `lr_scale` if it has that.
pub trait Group: Default + std::fmt::Debug {
    fn words(&self) -> impl AsRef<[Option<u32>]>;
    fn from_words(words: &[Option<u32>]) -> Self;
}

/// The numbers of dimensions that a group is limited to.
pub(super) type Ranks = Option<RangeInclusive<usize>>;

/// The groups are in the order in which they were made.
pub(super) struct Groups<G>(Vec<Matched<G>>);

struct Matched<G> {
    pattern: String,
    ranks: Ranks,
    /// Positions among the trained parameters.
    members: Vec<usize>,
    group: G,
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

    fn add(&mut self, model: &ModelInfo, pattern: &str, ranks: Ranks) -> Result<&mut G> {
        let position = self.0.len();
        if position == MAX_GROUPS {
            fail!(OutOfRange, "an optimizer has at most {MAX_GROUPS} groups, so there is no room for `{pattern}`");
        }
        let matcher = WildMatch::new(pattern);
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
