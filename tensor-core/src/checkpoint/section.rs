//! Reads the metadata of one part, whether that came from a file or from another rank.

use crate::error::{Result, fail};
use std::collections::HashMap;
use std::str::FromStr;

/// The entries of some metadata that start with a prefix, by the rest of their names.
pub struct Section<'a> {
    origin: &'a str,
    entries: &'a HashMap<String, String>,
    prefix: &'a str,
}

impl<'a> Section<'a> {
    pub(crate) fn new(origin: &'a str, entries: &'a HashMap<String, String>, prefix: &'a str) -> Self {
        Section { origin, entries, prefix }
    }

    /// What a message calls the place that the entries came from.
    pub(crate) fn path(&self) -> &'a str {
        self.origin
    }

    /// The names come sorted.
    pub(crate) fn names(&self) -> Vec<&'a str> {
        let mut names: Vec<&str> = self.entries.keys().filter_map(|key| key.strip_prefix(self.prefix)).collect();
        names.sort_unstable();
        names
    }

    pub(crate) fn text(&self, name: &str) -> Option<&'a str> {
        self.entries.get(&format!("{}{name}", self.prefix)).map(String::as_str)
    }

    pub(crate) fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        let Ok(value) = text.parse() else {
            let (path, prefix, wanted) = (self.path(), self.prefix, std::any::type_name::<T>());
            fail!(Checkpoint, "{path} gives `{prefix}{name}` as {text:?}, which is no {wanted}");
        };
        Ok(Some(value))
    }

    pub(crate) fn required<T: FromStr>(&self, name: &str) -> Result<T> {
        let Some(value) = self.parsed(name)? else {
            fail!(Checkpoint, "{} has no `{}{name}` in its metadata", self.path(), self.prefix);
        };
        Ok(value)
    }
}
