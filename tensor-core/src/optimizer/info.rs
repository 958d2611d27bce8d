//! What the macro records about an optimizer, and its hyperparameters as text.

use crate::element::from_word;
use crate::error::{Error, error};
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use tensor_abi::{DType, Kind};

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
    pub dtype: DType,
    pub default: u32,
}

pub struct StateInfo {
    pub name: &'static str,
    /// Whether it has one float for each of the model's slots. Otherwise it is laid out as the trained ones are.
    pub is_scalar: bool,
    pub if_absent: Option<f32>,
}

impl OptimizerInfo {
    pub(super) fn defaults(&self) -> Vec<u32> {
        self.settings.iter().map(|setting| setting.default).collect()
    }

    /// The error for `words` that break `rule`. They are those of the parameter `key`, or else the optimizer's own.
    #[cold]
    pub(super) fn refusal(&self, rule: &str, words: &[u32], key: Option<&str>) -> Error {
        let mentioned: Vec<&str> = rule.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
        let is_mentioned =
            |setting: &SettingInfo| setting.name.split('.').next().is_some_and(|field| mentioned.contains(&field));
        let settings = self.settings.iter().zip(words).filter(|(setting, _)| is_mentioned(setting));
        let values: Vec<String> =
            settings.map(|(setting, &word)| format!("{} = {}", setting.name, setting.print(word))).collect();
        let owner = key.map(|key| format!("its groups give `{key}` ")).unwrap_or_default();
        error!(OutOfRange, "`{}` needs `{rule}`, but {owner}{}", self.name, values.join(", "))
    }
}

impl SettingInfo {
    pub(super) fn print(&self, word: u32) -> String {
        match self.dtype.kind() {
            Kind::Bool => from_word::<bool>(word).to_string(),
            Kind::Unsigned => word.to_string(),
            Kind::Signed => from_word::<i32>(word).to_string(),
            Kind::Float => format!("{:?}", from_word::<f32>(word)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkpoint::Section;
    use crate::element::to_word;

    #[test]
    fn a_negative_setting_reads_back_from_its_text() {
        let setting = SettingInfo { name: "shift", dtype: DType::I32, default: 0 };
        let entries = [(setting.name.into(), setting.print(to_word(-3)))].into();
        let section = Section::new("the file", &entries, "");
        assert_eq!(section.text("shift"), Some("-3"));
        assert_eq!(setting.read(&section, "shift").unwrap().map(from_word), Some(-3));
    }
}
