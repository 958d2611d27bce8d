//! The buffers and scalar words that a call passes, and the guards that can fail it.

use super::{Evaluator, Value};

use std::collections::HashSet;
use std::ops::Range;
use tensor_abi::WORDS;
use tensor_compiler::graph::{self, DType, Guard, Op, Role, Storage};
use tensor_compiler::size::Size;

/// What the generated method must pass, beyond its signature. Scalar arguments and hyperparameters
/// take the first words, in the order of the parameters. A word that it does not fill is zero.
pub struct Interface {
    pub buffers: usize,
    pub words: usize,
    /// Words that get fresh random bits at each call.
    pub random_words: Vec<usize>,
    /// For each guard, a message in which `{value}`, `{signed}` (the value's bits as an `i32`) and `{limit}` are filled in.
    pub guard_messages: Vec<String>,
    pub training: Training,
}

impl Default for Interface {
    fn default() -> Self {
        Interface {
            buffers: WORDS + 1,
            words: 0,
            random_words: Vec::new(),
            guard_messages: Vec::new(),
            training: Training::default(),
        }
    }
}

/// A range of one host type's slots.
pub struct SlotRange {
    pub host_id: u64,
    pub slots: Range<usize>,
}

/// What an entry point does with parameters.
#[derive(Default)]
pub struct Training {
    /// The slots that an optimizer steps.
    pub stepped: Vec<SlotRange>,
    /// The slots that a gradient reaches.
    pub differentiated: Vec<SlotRange>,
    /// The slots that `assign` or `lerp_` writes, as in a target network.
    pub written: Vec<SlotRange>,
    /// Whether the entry point calls `backward`, or `grad` for a field.
    pub takes_gradients: bool,
}

impl Interface {
    /// Reserves `count` buffers, and gives the number of the first.
    pub fn new_buffers(&mut self, count: usize) -> usize {
        self.buffers += count;
        self.buffers - count
    }

    /// A storage in the next word.
    pub fn new_word(&mut self, name: String, role: Role, dtype: DType) -> Storage {
        self.words += 1;
        word(self.words - 1, name, role, dtype)
    }
}

/// The storage of the word at `position`. A `bool` is held as a `u32`.
pub(super) fn word(position: usize, name: String, role: Role, dtype: DType) -> Storage {
    Storage { buffer: WORDS, offset: 4 * position, ..Storage::new(name, role, Vec::new(), dtype.accumulator()) }
}

impl Evaluator<'_> {
    /// Adds a storage in the next word.
    pub fn word(&mut self, name: String, role: Role, dtype: DType) -> usize {
        self.graph.add_storage(self.interface.new_word(name, role, dtype))
    }

    /// A scalar that the call passes in the next word.
    pub fn scalar(&mut self, name: &str, dtype: DType) -> Value {
        let storage = self.word(name.into(), Role::Scalar, dtype);
        let word = self.graph.load(storage);
        Value::Tensor(self.graph.cast(word, dtype))
    }

    pub fn random_word(&mut self) -> Value {
        self.interface.random_words.push(self.interface.words);
        self.scalar(&format!("random.{}", self.interface.random_words.len() - 1), DType::U32)
    }

    /// Fails the call, before any state is written, unless the scalar `value` is below `limit`.
    pub(super) fn guard(&mut self, value: graph::Value, limit: Size, message: String) {
        let storage = self.word(format!("guard.{}", self.graph.guards.len()), Role::Output, DType::U32);
        self.write(storage, value);
        self.graph.guards.push(Guard { storage, limit });
        self.interface.guard_messages.push(message);
    }

    /// The argument that `value` was computed from, for a message.
    pub fn argument_behind(&self, value: graph::Value) -> Option<&str> {
        let (mut pending, mut seen) = (vec![value], HashSet::new());
        while let Some(value) = pending.pop() {
            match self.graph[value].op {
                Op::Load(storage) => return Some(&self.graph.storages[storage].name),
                _ => pending.extend(self.graph[value].inputs.iter().rev().filter(|input| seen.insert(**input))),
            }
        }
        None
    }
}
