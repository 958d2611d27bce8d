//! What an entry point with `#[inspect]` or `#[check(..)]` keeps, and how a failed check is told.

use super::{EntryInfo, Extent};
use crate::error::{Error, ErrorKind, Result, fail};

pub struct Inspection {
    pub intermediates: &'static [IntermediateInfo],
    pub checks: &'static [CheckInfo],
    /// Through this pointer, so that only a program with these attributes links the plan's texts.
    pub kernel_text: fn(usize) -> String,
}

pub struct IntermediateInfo {
    pub name: &'static str,
    pub line: u32,
    pub sizes: &'static [Extent],
    /// Where its floats lie in the workspace.
    pub offset: usize,
}

/// A guard that counts NaNs.
pub struct CheckInfo {
    pub guard: usize,
    /// The kernel that computes what it checks, by its place in the plan.
    pub kernel: Option<usize>,
}

impl EntryInfo {
    pub(crate) fn intermediate(&self, name: &str) -> Result<&'static IntermediateInfo> {
        let entry = self.name;
        let Some(Inspection { intermediates, .. }) = self.inspection else {
            fail!(Key, "`{entry}` does not keep `{name}` or any other intermediate; put `#[inspect]` on it")
        };
        if let Some(found) = intermediates.iter().find(|own| own.name == name) {
            return Ok(found);
        }
        let namesakes = intermediates.iter().filter(|own| variable(own.name) == variable(name));
        let namesakes: Vec<String> = namesakes.map(|own| format!("`{}` (line {})", own.name, own.line)).collect();
        if !namesakes.is_empty() {
            fail!(Key, "`{entry}` has no intermediate `{name}`; that variable holds {}", namesakes.join(", "));
        }
        let mut variables: Vec<String> = intermediates.iter().map(|own| format!("`{}`", variable(own.name))).collect();
        variables.sort();
        variables.dedup();
        let known = if variables.is_empty() { "none".into() } else { variables.join(", ") };
        fail!(
            Key,
            "`{entry}` has no intermediate `{name}`; its variables with a tensor, outside any `scan`, are {known}"
        )
    }

    #[cold]
    pub(crate) fn failure(&self, guard: usize, value: u32, dims: &[usize]) -> Error {
        let limit = (self.program.guards[guard].limit)(dims);
        let mut message =
            self.guard_messages[guard].replace("{value}", &value.to_string()).replace("{limit}", &limit.to_string());
        let check = self.inspection.and_then(|own| Some((own, own.checks.iter().find(|check| check.guard == guard)?)));
        let Some((inspection, check)) = check else { return Error::new(ErrorKind::OutOfRange, message) };
        if let Some(kernel) = check.kernel {
            message += &format!("\nit is computed in `{}` by {}", self.name, (inspection.kernel_text)(kernel));
        }
        Error::new(ErrorKind::NotFinite, message)
    }
}

/// `h`, of `h.1`.
fn variable(name: &str) -> &str {
    name.split_once('.').map_or(name, |(variable, _)| variable)
}
