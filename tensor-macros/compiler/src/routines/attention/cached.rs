//! Attention of tokens to the sequences of a cache that they have been appended to.

use super::tiling::SplitKeys;
use super::{Arguments, HEADS_AND_ROWS, Pass, Rows, by_head, cpu, cuda, reference, with_merged_heads};
use crate::graph::opaque::{Array, Code, Cost, Routine, Views};
use crate::graph::{DType, Graph, Number, Type, Value};
use crate::size::Size;
use std::rc::Rc;
use tensor_abi::{ATTENTION_KEYS, Backend, PANEL};

/// Its operands are the queries `[1, H, T, D]`, the keys and the values `[SLOTS, G, CAPACITY + 1, D]`, each token's place
/// as `slot * (CAPACITY + 1) + position`, and perhaps an additive mask `[1, H, T, CAPACITY]`. A token sees its slot up to
/// its position. The gradient is that of the definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CachedAttention {
    pub scale: Number,
    /// A token sees at most so many positions, with its own.
    pub window: Option<usize>,
    pub has_mask: bool,
}

impl CachedAttention {
    /// Adds the kernel, and gives its output `[1, H, T, D]`. `definition` is that output, as `Graph::call` takes one.
    pub fn add_to(self, graph: &mut Graph, operands: &[Value], definition: Value) -> Value {
        let (shape, by_row) = (graph[definition].shape.clone(), graph.permute(definition, &HEADS_AND_ROWS));
        let merged = graph.reshape(by_row, &with_merged_heads(&shape));
        let call =
            graph.call(Rc::new(Cached { attention: self, pass: Pass::Forward, records: None }), operands, &[merged]);
        let output = graph.result(call, 0);
        by_head(graph, output, &shape[1])
    }
}

/// A run is tokens with neighbouring places. The runs that lie within a call's first few tokens have few queries and may
/// have many keys, so `Split` shares their keys among threads. `Merge` joins those parts, and computes the other runs.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Cached {
    pub attention: CachedAttention,
    pub pass: Pass,
    pub records: Option<Records>,
}

/// What `Split` gives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Records {
    /// The most tokens that are split.
    pub tokens: i64,
    pub shape: Vec<Size>,
}

impl Cached {
    /// The rows of the keys and values end at the capacity, and their batches are the slots.
    pub fn arguments(&self, Views { inputs, results }: &Views) -> Arguments {
        let (query, key) = (&inputs[0].shape, &inputs[1].shape);
        let read = |operand: usize| Some(Rows::of_heads(&inputs[operand]));
        let output = results[0].as_ref().filter(|_| self.pass != Pass::Split);
        Arguments {
            sizes: [
                ("batches", key[0].clone()),
                ("heads", query[1].clone()),
                ("key_heads", key[1].clone()),
                ("queries", query[2].clone()),
                ("keys", &key[2] - 1),
                ("width", query[3].clone()),
                ("value_width", query[3].clone()),
            ],
            scale: self.attention.scale.get(),
            diagonal: Size::ZERO,
            dropout: None,
            tensors: [
                ("query", read(0)),
                ("key", read(1)),
                ("value", read(2)),
                ("mask", self.attention.has_mask.then(|| read(4)).flatten()),
                ("output", output.map(|view| Rows::of_merged(view, &query[1]))),
                ("log_sum_exp", None),
                ("delta", None),
                ("query_gradient", None),
                ("key_gradient", None),
                ("value_gradient", None),
            ],
        }
    }

    /// How CUDA splits the keys of one token, from the shapes of the queries and the keys.
    pub fn split_of_a_token(query: &[Size], key: &[Size], dtype: DType) -> SplitKeys {
        let of = |shape: &[Size], rows: &Size| [&Size::ONE, &shape[1], rows, &shape[3]].map(Size::clone);
        SplitKeys::new(&of(query, &Size::ONE), &of(key, &key[2]), dtype)
    }

    fn records_for(query: &[Size], key: &Type, backend: Backend) -> Option<Records> {
        let tokens = query[2].bound().min(key.shape[0].bound().max(SplitKeys::MOST_QUERIES));
        let shape = match backend {
            Backend::Cpu => {
                let blocks = (&key.shape[2] - 1).quotient_up(ATTENTION_KEYS as i64);
                let record = (query[3].quotient_up(PANEL as i64) + 1) * PANEL as i64;
                (!blocks.is(1)).then(|| vec![blocks, (query[1].bound() * tokens).into(), record])?
            }
            Backend::Cuda => {
                let one_query = [&query[..2], &[Size::ONE], &query[3..]].concat();
                let each = SplitKeys::suits(&one_query, &key.shape)
                    .then(|| Cached::split_of_a_token(query, &key.shape, key.dtype).records())?;
                [&[tokens.into()], &each.shape[..]].concat()
            }
        };
        Some(Records { tokens, shape })
    }
}

impl Routine for Cached {
    fn name(&self) -> &'static str {
        if self.pass == Pass::Split { "split-key attention" } else { "cached attention" }
    }

    fn results(&self, operands: &[Type]) -> Option<Vec<Type>> {
        let ([query, key, value, places], rest) = operands.split_first_chunk()?;
        let ([one, heads, queries, width], [_, _, rows, key_width]) = (query.shape.as_array()?, key.shape.as_array()?);
        let floats = |shape: Vec<Size>| Type { shape, dtype: DType::F32 };
        let records = self.records.as_ref().map(|records| floats(records.shape.clone()));
        let mask = self.attention.has_mask.then(|| floats(vec![Size::ONE, heads.clone(), queries.clone(), rows - 1]));
        let fit = one.is(1)
            && width == key_width
            && key == value
            && matches!((query.dtype, key.dtype), (DType::F32, DType::F32 | DType::Bf16) | (DType::Bf16, DType::Bf16))
            && *places == Type { shape: vec![queries.clone()], dtype: DType::U32 }
            && rest.iter().eq(mask.iter().chain(records.iter().filter(|_| self.pass == Pass::Merge)));
        let result = if self.pass == Pass::Split { records? } else { floats(with_merged_heads(&query.shape)) };
        fit.then(|| vec![result])
    }

    fn evaluate(&self, operands: &[&Array]) -> Vec<Vec<f64>> {
        // The reference for `Merge` computes everything from its other operands.
        let operands = &operands[..4 + usize::from(self.attention.has_mask)];
        vec![if self.pass == Pass::Split { Vec::new() } else { reference::evaluate_cached(self.attention, operands) }]
    }

    fn needs_finite(&self, operand: usize) -> bool {
        operand < 3
    }

    fn rewrite(&self, graph: &mut Graph, operands: &[Value], _: usize, backend: Backend) -> Option<Value> {
        let (mut operands, attention) = (operands.to_vec(), self.attention);
        if backend == Backend::Cuda {
            // Tensor cores multiply two operands of one type.
            operands[0] = graph.cast(operands[0], graph[operands[1]].dtype);
        }
        let records = Cached::records_for(&graph[operands[0]].shape, &graph[operands[1]].ty(), backend);
        if records.is_some() {
            let split =
                graph.call(Rc::new(Cached { attention, pass: Pass::Split, records: records.clone() }), &operands, &[]);
            operands.push(graph.result(split, 0));
        }
        let pass = if records.is_some() { Pass::Merge } else { Pass::Forward };
        Some(graph.call(Rc::new(Cached { attention, pass, records }), &operands, &[]))
    }

    fn cost(&self, views: &Views) -> Cost {
        let (query, key) = (&views.inputs[0].shape, &views.inputs[1].shape);
        let axes = [&query[1..3], &[&key[2] - 1]].concat();
        Cost { work: Size::product(&axes) * &query[3] * 2, axes, operations: None }
    }

    fn code(&self, views: &Views, backend: Backend) -> Code {
        match backend {
            Backend::Cpu => cpu::cached_code(self, views),
            Backend::Cuda => cuda::cached_code(self, views),
        }
    }
}
