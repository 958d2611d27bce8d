//! What the macro records about a plan for people to read.
//!
//! No call refers to it, so the linker drops it from a program that asks for no plan or profile. Its long tables are
//! text, which costs rustc one token: a row on each line, with tabs between the fields. The compiler's `tables` writes them.

use super::Extent;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::ops::RangeInclusive;
use core::str::FromStr;

pub struct Description {
    /// The file that declares the entry point.
    pub file: &'static str,
    pub arena_bytes: usize,
    pub work: &'static [Work],
    /// The storage that it lies within, or itself; whether it is a scalar argument; its type, shape and name.
    pub storages: &'static str,
    /// Its phase, its position among `work` and among the module's routines, and its operands.
    pub steps: &'static str,
    /// A storage in the arena, its offset and bytes, and its first and last phase.
    pub lifetimes: &'static str,
    /// A loop's first and last phase, and its length.
    pub loops: &'static str,
    /// The number and text of a line of `file`. It is empty if the macro could not read that.
    pub source: &'static str,
    /// The generated code, with a form feed between any two routines.
    pub routines: &'static str,
}

/// What kernels have in common if they do the same for the same lines.
pub struct Work {
    pub kind: &'static str,
    pub lines: &'static [u32],
    /// This and `bytes` count one of them in one call, and are zero if that is not known.
    pub operations: Extent,
    pub bytes: Extent,
}

#[derive(Clone, Copy)]
pub(crate) struct Storage {
    pub number: usize,
    pub outermost: usize,
    pub is_scalar: bool,
    pub element: &'static str,
    pub shape: &'static str,
    pub name: &'static str,
}

pub(crate) struct Step {
    pub phase: usize,
    pub work: usize,
    pub routine: usize,
    pub operands: Vec<(Access, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Reads,
    Writes,
    Updates,
}

#[derive(Clone, Copy)]
pub(crate) struct Lifetime {
    pub storage: Storage,
    pub offset: usize,
    pub bytes: usize,
    pub first: usize,
    pub last: usize,
}

#[derive(Clone)]
pub(crate) struct Loop {
    pub phases: RangeInclusive<usize>,
    pub length: &'static str,
}

impl Description {
    pub(crate) fn storages(&self) -> Vec<Storage> {
        let storage = |(number, [outermost, is_scalar, element, shape, name]): (usize, [&'static str; 5])| Storage {
            number,
            outermost: parsed(outermost),
            is_scalar: parsed(is_scalar),
            element,
            shape,
            name,
        };
        rows(self.storages).enumerate().map(storage).collect()
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = Step> + use<> {
        let operand = |text: &str| match text.split_at(1) {
            ("r", storage) => (Access::Reads, parsed(storage)),
            ("w", storage) => (Access::Writes, parsed(storage)),
            (_, storage) => (Access::Updates, parsed(storage)),
        };
        rows(self.steps).map(move |[phase, work, routine, operands]| Step {
            phase: parsed(phase),
            work: parsed(work),
            routine: parsed(routine),
            operands: operands.split_whitespace().map(operand).collect(),
        })
    }

    pub(crate) fn lifetimes(&self, storages: &[Storage]) -> Vec<Lifetime> {
        let lifetime = |row: [&str; 5]| {
            let [storage, offset, bytes, first, last] = row.map(parsed::<usize>);
            Lifetime { storage: storages[storage], offset, bytes, first, last }
        };
        rows(self.lifetimes).map(lifetime).collect()
    }

    pub(crate) fn loops(&self) -> Vec<Loop> {
        rows(self.loops).map(|[first, last, length]| Loop { phases: parsed(first)..=parsed(last), length }).collect()
    }

    pub(crate) fn source(&self) -> BTreeMap<u32, &'static str> {
        rows(self.source).map(|[line, text]| (parsed(line), text)).collect()
    }
}

fn rows<const FIELDS: usize>(table: &'static str) -> impl Iterator<Item = [&'static str; FIELDS]> {
    table.lines().map(|row| {
        let mut fields = row.splitn(FIELDS, '\t');
        core::array::from_fn(|_| fields.next().expect("the macro writes every field"))
    })
}

fn parsed<T: FromStr>(field: &str) -> T {
    field.parse().ok().expect("the macro writes a value of this type")
}
