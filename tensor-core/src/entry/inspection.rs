//! What an entry point with `#[inspect]` or `#[check(..)]` keeps, and how a failed check is told.

use super::{EntryInfo, Extent};
use crate::error::{Error, ErrorKind, Result, fail};
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use tensor_abi::Backend;

pub struct Inspection {
    pub intermediates: &'static [IntermediateInfo],
    pub checks: &'static [CheckInfo],
    /// It is called through this pointer, so that only a program with these attributes links the plan's texts.
    #[cfg(not(target_os = "none"))]
    pub kernel_text: fn(Backend, usize) -> String,
}

pub struct IntermediateInfo {
    pub name: &'static str,
    pub line: u32,
    pub sizes: &'static [Extent],
    /// Where its floats lie in the arena.
    pub offset: usize,
}

/// A guard that counts NaNs.
pub struct CheckInfo {
    pub guard: usize,
    /// The kernel that computes what it checks, by its place in each back end's plan.
    pub kernels: &'static [Option<usize>],
}

impl EntryInfo {
    pub(crate) fn intermediate(&self, name: &str) -> Result<&'static IntermediateInfo> {
        let entry = self.name;
        let Some(Inspection { intermediates, .. }) = self.inspection else {
            fail!(Key, "`{entry}` does not keep `{name}` or any other intermediate; put `#[inspect]` on it")
        };
        if let Some(found) = intermediates.iter().find(|other| other.name == name) {
            return Ok(found);
        }
        let namesakes = intermediates.iter().filter(|other| variable(other.name) == variable(name));
        let namesakes: Vec<String> = namesakes.map(|other| format!("`{}` (line {})", other.name, other.line)).collect();
        if !namesakes.is_empty() {
            fail!(Key, "`{entry}` has no intermediate `{name}`; that variable holds {}", namesakes.join(", "));
        }
        let mut variables: Vec<String> =
            intermediates.iter().map(|other| format!("`{}`", variable(other.name))).collect();
        variables.sort();
        variables.dedup();
        let known = if variables.is_empty() { "none".into() } else { variables.join(", ") };
        fail!(
            Key,
            "`{entry}` has no intermediate `{name}`; its variables with a tensor, outside any `scan`, are {known}"
        )
    }

    #[cfg(target_os = "none")]
    pub(crate) fn failure(&self, _: Backend, guard: usize, _: u32, _: &[usize]) -> Error {
        let is_a_check = self.inspection.is_some_and(|own| own.checks.iter().any(|check| check.guard == guard));
        Error::new(if is_a_check { ErrorKind::NotFinite } else { ErrorKind::OutOfRange }, self.guard_messages[guard])
    }

    #[cfg(not(target_os = "none"))]
    #[cold]
    pub(crate) fn failure(&self, backend: Backend, guard: usize, value: u32, dims: &[usize]) -> Error {
        let limit = (self.program.guards[guard].limit)(dims);
        let mut message = self.guard_messages[guard]
            .replace("{value}", &value.to_string())
            .replace("{limit}", &limit.to_string())
            .replace("{signed}", &value.cast_signed().to_string());
        let check =
            self.inspection.and_then(|other| Some((other, other.checks.iter().find(|check| check.guard == guard)?)));
        let Some((inspection, check)) = check else { return Error::new(ErrorKind::OutOfRange, message) };
        if let Some(kernel) = check.kernels[backend as usize] {
            message += &format!("\nit is computed in `{}` by {}", self.name, (inspection.kernel_text)(backend, kernel));
        }
        Error::new(ErrorKind::NotFinite, message)
    }
}

/// `h`, of `h.1`.
fn variable(name: &str) -> &str {
    name.split_once('.').map_or(name, |(variable, _)| variable)
}
