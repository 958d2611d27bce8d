//! What the compiler made of an entry point, as text and pictures.

mod graph;
mod kernel;
mod lifetimes;
mod svg;

pub use kernel::Kernel;

use crate::entry::description::{Description, Lifetime};
use crate::entry::{Compiled, EntryInfo};
use crate::text::{bytes, counted};
use std::fmt;
use tensor_abi::Backend;

/// What the compiler made of an entry point for one kind of device, from [`Workspace::plan`](crate::Workspace::plan).
///
/// It prints the arena's size and then each [`Kernel`], in the order in which they run.
#[derive(Clone)]
pub struct Plan {
    entry: &'static EntryInfo,
    descriptions: &'static [Description],
    description: &'static Description,
    kernels: Vec<Kernel>,
    lifetimes: Vec<Lifetime>,
}

impl Plan {
    #[doc(hidden)]
    pub fn __new(entry: &'static EntryInfo, descriptions: &'static [Description], backend: Backend) -> Plan {
        let (description, kernels) = (&descriptions[backend as usize], Kernel::all(entry.dims, descriptions, backend));
        Plan { entry, descriptions, description, kernels, lifetimes: description.lifetimes(&description.storages()) }
    }

    /// The plan that a GPU runs for the same entry point. It is `None` without the cargo feature `cuda`, and needs no GPU.
    pub fn for_cuda(&self) -> Option<Plan> {
        self.descriptions.get(Backend::Cuda as usize).map(|_| Plan::__new(self.entry, self.descriptions, Backend::Cuda))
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
pub fn kernel_text<E: Compiled>(backend: Backend, kernel: usize) -> String {
    Plan::__new(E::info(), E::descriptions(), backend).kernels()[kernel].to_string()
}
