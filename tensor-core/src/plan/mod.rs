//! What the compiler made of an entry point, as text and pictures.

mod graph;
mod kernel;
mod lifetimes;
mod svg;

pub use kernel::Kernel;

use crate::entry::description::{Description, Lifetime, Step, Work};
use crate::entry::{Compiled, EntryInfo};
use crate::text::{bytes, counted};
use std::fmt;
use tensor_kernels::cuda;

/// What the compiler made of an entry point, from [`Workspace::plan`](crate::Workspace::plan).
///
/// It prints the arena's size and then each [`Kernel`], in the order in which they run.
#[derive(Clone)]
pub struct Plan {
    entry: &'static EntryInfo,
    description: &'static Description,
    kernels: Vec<Kernel>,
    lifetimes: Vec<Lifetime>,
}

impl Plan {
    /// `cuda` is the entry point's own, except in a test that has no `cuda` feature.
    #[doc(hidden)]
    pub fn __new(entry: &'static EntryInfo, description: &'static Description, cuda: Option<&cuda::Program>) -> Plan {
        let (storages, source) = (description.storages(), description.source());
        let routines: Vec<&str> = description.routines.split('\x0c').collect();
        let kernel = |(number, Step { phase, work, routine, operands }): (usize, Step)| {
            let Work { kind, lines, .. } = description.work[work];
            Kernel {
                phase,
                kind,
                lines,
                number,
                texts: lines.iter().map(|line| source.get(line).copied().unwrap_or("")).collect(),
                dims: entry.dims,
                operands: operands.into_iter().map(|(access, storage)| (access, storages[storage])).collect(),
                rust: routines[routine],
                cuda: None,
            }
        };
        let mut kernels: Vec<Kernel> = description.steps().enumerate().map(kernel).collect();
        if let Some(program) = cuda {
            let starts = program.source.match_indices("\nKERNEL(").map(|(start, _)| start);
            let bounds: Vec<usize> = starts.chain([program.source.len()]).collect();
            for &cuda::Launch { step, kernel, .. } in program.launches {
                kernels[step].cuda = Some(program.source[bounds[kernel]..bounds[kernel + 1]].trim_start());
            }
        }
        Plan { entry, description, kernels, lifetimes: description.lifetimes(&storages) }
    }

    /// In the order in which they run. One inside a `scan` is listed once.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The size of the arena that all temporaries share.
    pub fn arena_bytes(&self) -> usize {
        self.description.arena_bytes
    }

    /// An SVG of the fused graph: the kernels from top to bottom, with an arrow from each to those that read its results.
    pub fn graph_svg(&self) -> String {
        graph::draw(self)
    }

    /// An SVG of the arena: each temporary is a rectangle, over the phases that need it and the bytes that it has.
    pub fn lifetimes_svg(&self) -> String {
        lifetimes::draw(self)
    }

    fn phases(&self) -> usize {
        self.kernels.last().map_or(0, |last| last.phase + 1)
    }

    /// `Mlp::train in src/main.rs, for B <= 64`.
    fn title(&self) -> String {
        let bounds: Vec<String> = self.entry.dims.iter().map(|dim| format!("{} <= {}", dim.name, dim.bound)).collect();
        let bounds = if bounds.is_empty() { String::new() } else { format!(", for {}", bounds.join(", ")) };
        format!("{} in {}{bounds}", self.entry.name, self.description.file)
    }

    fn totals(&self) -> String {
        let (kernels, phases) = (counted(self.kernels.len(), "kernel"), counted(self.phases(), "phase"));
        format!("{kernels} in {phases}, and an arena of {}", bytes(self.arena_bytes()))
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\n{}", self.title(), self.totals())?;
        self.kernels.iter().try_for_each(|kernel| write!(f, "\n\n{kernel}"))
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A kernel of `E`'s plan, as that prints it.
#[doc(hidden)]
pub fn kernel_text<E: Compiled>(kernel: usize) -> String {
    Plan::__new(E::info(), E::description(), None).kernels()[kernel].to_string()
}
