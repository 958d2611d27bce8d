//! One kernel of a plan, and its texts.

use crate::entry::DimInfo;
use crate::entry::description::{Access, Description, Step, Storage, Work};
use std::cmp::Reverse;
use std::fmt;
use tensor_abi::Backend;

/// A list of tensors goes on in a new line before it passes this column.
const LINE_WIDTH: usize = 110;
/// This fits `  line 1234` and a space.
const LABEL_WIDTH: usize = 12;

/// One step of a [`Plan`](crate::Plan): loops or a matmul, with all that was fused into them.
///
/// It prints what it computes, the source lines that it comes from, and the tensors that it touches.
/// Those texts and the generated code are for reading, and may differ between releases.
#[derive(Clone)]
pub struct Kernel {
    /// Kernels of one phase are independent, and may run at the same time.
    pub phase: usize,
    /// What it computes, such as `matmul [B, 128] over 784`.
    pub kind: &'static str,
    /// The lines of the source that were fused into it.
    pub lines: &'static [u32],
    pub(super) number: usize,
    /// The text of each of `lines`.
    pub(super) texts: Vec<&'static str>,
    dims: &'static [DimInfo],
    pub(super) operands: Vec<(Access, Storage)>,
    code: &'static str,
    backend: Backend,
    descriptions: &'static [Description],
}

impl Kernel {
    /// The kernels of `backend`'s plan.
    pub(super) fn all(dims: &'static [DimInfo], descriptions: &'static [Description], backend: Backend) -> Vec<Kernel> {
        let Some(description) = descriptions.get(backend as usize) else { return Vec::new() };
        let (storages, source) = (description.storages(), description.source());
        let routines: Vec<&str> = description.routines.split('\x0c').collect();
        let kernel = |(number, Step { phase, work, routine, operands }): (usize, Step)| {
            let Work { kind, lines, .. } = description.work[work];
            let texts = lines.iter().map(|line| source.get(line).copied().unwrap_or("")).collect();
            let operands = operands.into_iter().map(|(access, storage)| (access, storages[storage])).collect();
            let code = routines[routine].trim_start();
            Kernel { phase, kind, lines, number, texts, dims, operands, code, backend, descriptions }
        };
        description.steps().enumerate().map(kernel).collect()
    }

    /// The Rust that runs on the CPU, after a comment that says what its variables stand for.
    ///
    /// Each device has a plan of its found. For a kernel of a GPU's, this shows the most similar kernel of the CPU's.
    pub fn rust(&self) -> String {
        self.code_for(Backend::Cpu).unwrap_or_default()
    }

    /// As [`rust`](Self::rust), for the CUDA C that runs on a GPU. It is `None` without the cargo feature `cuda`.
    pub fn cuda(&self) -> Option<String> {
        self.code_for(Backend::Cuda)
    }

    fn code_for(&self, backend: Backend) -> Option<String> {
        if backend == self.backend {
            return Some(self.legend() + self.code);
        }
        let similarity = |other: &Kernel| {
            let shared_lines = other.lines.iter().filter(|line| self.lines.contains(line)).count();
            (shared_lines, other.kind == self.kind, Reverse(other.number.abs_diff(self.number)))
        };
        Kernel::all(self.dims, self.descriptions, backend).into_iter().max_by_key(similarity)?.code_for(backend)
    }

    /// Without the scalar arguments, which cost no memory traffic.
    pub(super) fn tensors(&self, wanted: impl Fn(Access) -> bool) -> impl Iterator<Item = &Storage> {
        self.operands
            .iter()
            .filter(move |(access, storage)| wanted(*access) && !storage.is_scalar)
            .map(|found| &found.1)
    }

    fn heading(&self) -> String {
        let lines = self.lines.iter().zip(&self.texts);
        let lines = lines.map(|(line, text)| format!("\n{:LABEL_WIDTH$}{text}", format!("  line {line} ")));
        let lines: String = lines.map(|line| line.trim_end().to_string()).collect();
        format!("kernel {}, phase {}: {}{lines}", self.number, self.phase, self.kind)
    }

    fn legend(&self) -> String {
        let dims = self
            .dims
            .iter()
            .enumerate()
            .map(|(at, dim)| (format!("  d{at}"), format!("{} <= {}", dim.name, dim.bound)));
        let operands = self.operands.iter().enumerate();
        let operands = operands.map(|(at, (access, storage))| (format!("  p{at}"), format!("{access} {storage}")));
        let variables: String =
            dims.chain(operands).map(|(name, meaning)| format!("\n{name:LABEL_WIDTH$}{meaning}")).collect();
        (self.heading() + &variables).lines().flat_map(|line| ["// ", line, "\n"]).collect()
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.heading())?;
        for access in [Access::Reads, Access::Writes, Access::Updates] {
            let mut column = None;
            for tensor in self.tensors(|found| found == access).map(Storage::to_string) {
                let start = match column {
                    None => write!(f, "\n{:LABEL_WIDTH$}", format!("  {access}")).map(|()| LABEL_WIDTH),
                    Some(end) if end + tensor.len() + 2 < LINE_WIDTH => f.write_str(", ").map(|()| end + 2),
                    Some(_) => write!(f, ",\n{:LABEL_WIDTH$}", "").map(|()| LABEL_WIDTH),
                };
                column = Some(start? + tensor.len());
                f.write_str(&tensor)?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Access::Reads => "reads",
            Access::Writes => "writes",
            Access::Updates => "updates",
        })
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.name, self.shape)?;
        if self.element == "f32" { Ok(()) } else { write!(f, " {}", self.element) }
    }
}
