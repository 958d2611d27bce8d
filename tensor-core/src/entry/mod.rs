//! What the macro records about an entry point.

pub(crate) mod description;
pub(crate) mod inspection;

use description::Description;
use inspection::Inspection;
use tensor_kernels::Program;

/// # Safety
/// Only `#[model]` implements this. The table describes the program truthfully.
pub unsafe trait Compiled {
    /// The size of a workspace on one thread of the CPU.
    const BYTES: usize;

    fn info() -> &'static EntryInfo;

    /// The plan of each back end that was built, in the order of `Backend::ALL`.
    fn descriptions() -> &'static [Description];
}

pub struct EntryInfo {
    pub name: &'static str,
    pub program: Program,
    /// Present when the macro was built with its `cuda` feature.
    pub cuda: Option<&'static tensor_kernels::cuda::Program>,
    pub buffers: usize,
    pub words: usize,
    /// Whether it has scalar results or guards.
    pub writes_words: bool,
    /// The results come first in a workspace, so they lie in the same place on every device.
    pub result_bytes: usize,
    /// The arena of the CPU's plan. A GPU's program has its own.
    pub arena_bytes: usize,
    pub dims: &'static [DimInfo],
    pub requirements: &'static [Requirement],
    pub inputs: &'static [TensorInfo],
    pub outputs: &'static [TensorInfo],
    pub random_words: &'static [usize],
    pub guard_messages: &'static [&'static str],
    /// Present with `#[inspect]` or `#[check(..)]`.
    pub inspection: Option<&'static Inspection>,
}

impl EntryInfo {
    /// For tests that describe a program themselves.
    pub const EMPTY: EntryInfo = EntryInfo {
        name: "",
        program: Program::EMPTY,
        cuda: None,
        buffers: 0,
        words: 0,
        writes_words: false,
        result_bytes: 0,
        arena_bytes: 0,
        dims: &[],
        requirements: &[],
        inputs: &[],
        outputs: &[],
        random_words: &[],
        guard_messages: &[],
        inspection: None,
    };
}

pub struct DimInfo {
    pub name: &'static str,
    pub bound: usize,
}

/// An inequality of sizes, which holds when `excess` gives zero.
pub struct Requirement {
    pub excess: fn(&[usize]) -> usize,
    pub rule: &'static str,
}

pub struct TensorInfo {
    pub name: &'static str,
    pub declared: &'static str,
    pub sizes: &'static [Extent],
    /// The set of bounded dimensions that its sizes depend on.
    pub dims: u64,
    pub element_bytes: usize,
    /// Its size at the bounds.
    pub most_bytes: usize,
    /// Where a result lies in the workspace.
    pub offset: usize,
}

pub enum Extent {
    Fixed(usize),
    Scaled { dim: usize, scale: isize, offset: isize },
    Derived(fn(&[usize]) -> usize),
}

impl Extent {
    #[inline(always)]
    pub(crate) fn size(&self, dims: &[usize]) -> usize {
        match *self {
            Extent::Fixed(size) => size,
            Extent::Scaled { dim, scale, offset } => (dims[dim] as isize * scale + offset).max(0) as usize,
            Extent::Derived(size) => size(dims),
        }
    }
}

impl TensorInfo {
    /// For dimensions within their bounds, where the macro has shown that it cannot overflow.
    #[inline(always)]
    pub(crate) fn elements(&self, dims: &[usize]) -> usize {
        self.sizes.iter().map(|extent| extent.size(dims)).product()
    }

    #[cfg(feature = "cuda")]
    pub(crate) fn bytes(&self, dims: &[usize]) -> usize {
        self.elements(dims) * self.element_bytes
    }

    #[inline(always)]
    pub(crate) fn shape<Sizes: Default + AsMut<[usize]>>(&self, dims: &[usize]) -> Sizes {
        let mut sizes = Sizes::default();
        sizes.as_mut().iter_mut().zip(self.sizes).for_each(|(size, extent)| *size = extent.size(dims));
        sizes
    }
}
