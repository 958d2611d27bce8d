//! A model's parameters and buffers, and where they lie.
//!
//! The offsets depend on the declaration alone, never on what entry points do with the model.

use super::{Format, Member};
use std::rc::Rc;
use tensor_abi::{ALIGNMENT, Lines};
use tensor_compiler::graph::DType;
use tensor_compiler::graph::Layout;
use tensor_compiler::size::Size;

/// A host type's contents, in one allocation. Trained parameters come first, so that an optimizer's
/// state can have the same offsets.
pub struct Model {
    pub root: Rc<Member>,
    pub slots: Vec<Slot>,
    /// The slots of the trained parameters, in order.
    pub trained: Vec<usize>,
    pub trained_bytes: usize,
    pub bytes: usize,
    /// Each block's `#[ignore_keys]`, under that block's key.
    pub ignored_keys: Vec<String>,
    /// The key of each block that an ONNX file has made, and the fingerprint of that file's graph.
    pub onnx_graphs: Vec<(String, String)>,
}

impl Model {
    /// Gives each of `slots` its offset.
    pub fn new(
        root: Member,
        mut slots: Vec<Slot>,
        ignored_keys: Vec<String>,
        onnx_graphs: Vec<(String, String)>,
    ) -> Model {
        let mut bytes = 0;
        let [trained_bytes, bytes] = [true, false].map(|trained| {
            for slot in slots.iter_mut().filter(|slot| slot.is_trained() == trained) {
                slot.offset = bytes;
                bytes += (slot.layout.elements(&slot.sizes()).bound() as usize * slot.dtype.bytes())
                    .next_multiple_of(ALIGNMENT);
            }
            bytes
        });
        let trained = (0..slots.len()).filter(|&slot| slots[slot].is_trained()).collect();
        Model { root: Rc::new(root), slots, trained, trained_bytes, bytes, ignored_keys, onnx_graphs }
    }

    /// How many trained parameters come before `slot`.
    pub fn trained_position(&self, slot: usize) -> usize {
        self.trained.partition_point(|&other| other < slot)
    }
}

/// A parameter or buffer.
#[derive(Clone)]
pub struct Slot {
    pub key: String,
    pub shape: Vec<i64>,
    pub dtype: DType,
    /// The format that the innermost attribute has chosen, which `dtype` and `layout` follow as far as the shape suits it.
    pub format: Option<Format>,
    /// The axis that products sum along, if the slot's own block says so.
    pub summed: Option<Lines>,
    /// A format with fewer bits stores the slot in so many.
    pub fewest_bits: usize,
    pub layout: Layout,
    pub init: Init,
    /// A row that starts at zero whatever `init` says.
    pub zero_row: Option<usize>,
    pub is_parameter: bool,
    pub is_frozen: bool,
    /// Whether it is inside a `#[trained]` field, which no attribute further out freezes.
    pub is_adapter: bool,
    /// Whether a step changes only the rows that were looked up.
    pub is_sparse: bool,
    pub transience: Option<Transience>,
    pub offset: usize,
}

/// Why a buffer is never saved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transience {
    Plain,
    /// The buffer counts a cache's rows, and the host may lower the count.
    CacheLength,
    /// Only the rows below the length matter, so the rest may be written at any time and need no clearing.
    CacheRows,
}

impl Slot {
    pub fn is_trained(&self) -> bool {
        self.is_parameter && !self.is_frozen
    }

    pub fn sizes(&self) -> Vec<Size> {
        self.shape.iter().map(|&size| size.into()).collect()
    }
}

/// The distribution of a slot's first values.
#[derive(Clone, Copy, Debug)]
pub enum Init {
    Constant(f64),
    Uniform { low: f64, high: f64 },
    Normal { mean: f64, std: f64 },
    TruncatedNormal { mean: f64, std: f64, low: f64, high: f64 },
}
