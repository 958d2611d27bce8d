//! What the macro records about an optimizer, and its hyperparameters as text.

use crate::checkpoint::Section;
use crate::element::ElementKind;
use crate::error::{Error, ErrorKind, Result};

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

impl OptimizerInfo {
    pub(super) fn defaults(&self) -> Vec<u32> {
        self.settings.iter().map(|setting| setting.default).collect()
    }

    /// For `words` that break `rule`. They are those of the parameter `key`, or else the optimizer's own.
    #[cold]
    pub(super) fn refusal(&self, rule: &str, words: &[u32], key: Option<&str>) -> Error {
        let mentioned: Vec<&str> = rule.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
        let is_mentioned =
            |setting: &SettingInfo| setting.name.split('.').next().is_some_and(|field| mentioned.contains(&field));
        let settings = self.settings.iter().zip(words).filter(|(setting, _)| is_mentioned(setting));
        let values: Vec<String> =
            settings.map(|(setting, &word)| format!("{} = {}", setting.name, setting.print(word))).collect();
        let owner = key.map(|key| format!("its groups give `{key}` ")).unwrap_or_default();
        Error::new(ErrorKind::OutOfRange, format!("`{}` needs `{rule}`, but {owner}{}", self.name, values.join(", ")))
    }
}

impl SettingInfo {
    /// Its value in the `entry` of a file's metadata, if that is there.
    pub(super) fn read(&self, section: &Section, entry: &str) -> Result<Option<u32>> {
        Ok(match self.element {
            ElementKind::F32 | ElementKind::Bf16 => section.parsed(entry)?.map(f32::to_bits),
            ElementKind::Bool => section.parsed::<bool>(entry)?.map(u32::from),
            ElementKind::U32 | ElementKind::U8 => section.parsed(entry)?,
        })
    }

    pub(super) fn print(&self, word: u32) -> String {
        match self.element {
            ElementKind::F32 | ElementKind::Bf16 => format!("{:?}", f32::from_bits(word)),
            ElementKind::Bool => (word != 0).to_string(),
            ElementKind::U32 | ElementKind::U8 => word.to_string(),
        }
    }
}
