//! FlashAttention: `softmax(scale * q @ k.T + mask) @ v` and its gradients, with no matrix of scores in memory.

mod cached;
mod cpu;
mod cuda;
mod recognize;
mod reference;
mod tiling;

pub use cached::CachedAttention;
pub(crate) use recognize::fuse_attention;

use crate::graph::opaque::{Array, Code, Cost, Routine, View, Views};
use crate::graph::{DType, Function, Graph, Number, Op, Reduction, Type, Value};
use crate::size::Size;
use std::rc::Rc;
use tensor_abi::Backend;
use tiling::SplitKeys;

/// Its operands are the queries `[N, H, L, D]`, the keys `[N, G, S, D]`, the values `[N, G, S, E]`, perhaps an additive
/// mask `[N, H, L, S]`, and perhaps the two `u32` words of dropout's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Attention {
    pub scale: Number,
    pub has_mask: bool,
    /// Whether query `i` sees only the keys up to `i`.
    pub is_causal: bool,
    /// A weight is dropped if `Function::Uniform` of its row-major position is below this, which is below 1.
    pub dropout: Option<Number>,
}

/// The output and the gradients have each row's heads side by side, as `[N, L, H * E]`, so that merging the heads moves
/// nothing. They have the type of the queries, keys and values.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Flash {
    attention: Attention,
    pass: Pass,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Pass {
    /// Gives the output, and each softmax's log-sum-exp in two parts, as `[N, H, L, 2]`.
    Forward,
    /// Gives the gradients of the queries, keys and values. The operands go on with the output's gradient, the
    /// log-sum-exp, and the dot product of each row of the output with its gradient.
    Backward,
    /// In a call with few queries, gives what each part of the keys adds to them, in a form that only `Merge` knows.
    Split,
    /// As `Forward`, with the result of `Split` as a last operand. In a call with few queries it only merges that.
    Merge,
}

/// The operands by their names.
struct Operands<'a, T> {
    query: &'a T,
    key: &'a T,
    value: &'a T,
    mask: Option<&'a T>,
    random_key: Option<[&'a T; 2]>,
    output_gradient: Option<&'a T>,
    log_sum_exp: Option<&'a T>,
    delta: Option<&'a T>,
    parts: Option<&'a T>,
}

/// Swaps the heads and the rows, either way.
const HEADS_AND_ROWS: [usize; 4] = [0, 2, 1, 3];

impl Attention {
    /// Adds the fused kernel, and gives its output `[N, H, L, E]`. `definition` is that output, as `Graph::call` takes one.
    pub fn add_to(self, graph: &mut Graph, operands: &[Value], definition: Value) -> Value {
        let (shape, by_row) = (graph[definition].shape.clone(), graph.permute(definition, &HEADS_AND_ROWS));
        let merged = graph.reshape(by_row, &with_merged_heads(&shape));
        let call = graph.call(Rc::new(Flash { attention: self, pass: Pass::Forward }), operands, &[merged]);
        let output = graph.result(call, 0);
        by_head(graph, output, &shape[1])
    }
}

fn with_merged_heads(shape: &[Size]) -> Vec<Size> {
    vec![shape[0].clone(), shape[2].clone(), &shape[1] * &shape[3]]
}

/// `[N, L, H * E]` as `[N, H, L, E]`.
fn by_head(graph: &mut Graph, merged: Value, heads: &Size) -> Value {
    let shape = graph[merged].shape.clone();
    let split = graph.reshape(merged, &[&shape[..2], &[heads.clone(), shape[2].quotient(heads)]].concat());
    graph.permute(split, &HEADS_AND_ROWS)
}

impl Flash {
    fn is_backward(&self) -> bool {
        self.pass == Pass::Backward
    }

    fn named<'a, T>(&self, operands: &'a [T]) -> Option<Operands<'a, T>> {
        let ([query, key, value], rest) = operands.split_first_chunk()?;
        let mut rest = rest.iter();
        let mut next_if = |is_there: bool| if is_there { rest.next().map(Some) } else { Some(None) };
        let has_dropout = self.attention.dropout.is_some();
        let named = Operands {
            query,
            key,
            value,
            mask: next_if(self.attention.has_mask)?,
            random_key: next_if(has_dropout)?.zip(next_if(has_dropout)?).map(<[_; 2]>::from),
            output_gradient: next_if(self.is_backward())?,
            log_sum_exp: next_if(self.is_backward())?,
            delta: next_if(self.is_backward())?,
            parts: next_if(self.pass == Pass::Merge)?,
        };
        rest.next().is_none().then_some(named)
    }

    /// Whether that operand is one of the matrices that are multiplied: the queries, keys, values or output's gradient.
    fn is_factor(&self, operand: usize) -> bool {
        let Attention { has_mask, dropout, .. } = self.attention;
        let further = usize::from(has_mask) + 2 * usize::from(dropout.is_some());
        operand < 3 || (self.is_backward() && operand == 3 + further)
    }

    fn arguments(&self, views: &Views) -> Arguments {
        let Operands { query, key, value, mask, random_key, output_gradient, log_sum_exp, delta, .. } =
            self.named(&views.inputs).expect("the operands have been checked");
        let (heads, key_heads, keys) = (&query.shape[1], &key.shape[1], &key.shape[2]);
        let read = |view: Option<&View>| view.map(Rows::of_heads);
        let written = |result: usize, heads: &Size| Some(Rows::of_merged(views.results[result].as_ref()?, heads));
        let gradient = |result: usize, heads: &Size| self.is_backward().then(|| written(result, heads)).flatten();
        let (output, log_sum_exp) = match self.pass {
            Pass::Forward | Pass::Merge => (written(0, heads), read(views.results[1].as_ref())),
            Pass::Backward | Pass::Split => (read(output_gradient), read(log_sum_exp)),
        };
        Arguments {
            sizes: [
                ("batches", query.shape[0].clone()),
                ("heads", heads.clone()),
                ("key_heads", key_heads.clone()),
                ("queries", query.shape[2].clone()),
                ("keys", keys.clone()),
                ("width", query.shape[3].clone()),
                ("value_width", value.shape[3].clone()),
            ],
            scale: self.attention.scale.get(),
            diagonal: if self.attention.is_causal { Size::ZERO } else { keys.clone() },
            dropout: self.attention.dropout.zip(random_key).map(|(probability, key)| Dropout::new(probability, key)),
            tensors: [
                ("query", read(Some(query))),
                ("key", read(Some(key))),
                ("value", read(Some(value))),
                ("mask", read(mask)),
                ("output", output),
                ("log_sum_exp", log_sum_exp),
                ("delta", read(delta)),
                ("query_gradient", gradient(0, heads)),
                ("key_gradient", gradient(1, key_heads)),
                ("value_gradient", gradient(2, key_heads)),
            ],
        }
    }
}

/// The struct that both back ends' routines take, with its fields' names and in their order.
struct Arguments {
    sizes: [(&'static str, Size); 7],
    scale: f64,
    /// Query `i` sees the keys up to this plus `i`.
    diagonal: Size,
    dropout: Option<Dropout>,
    tensors: [(&'static str, Option<Rows>); 10],
}

struct Dropout {
    key: [View; 2],
    probability: f32,
    /// What the weights that are kept are multiplied by.
    factor: f64,
}

impl Dropout {
    fn new(probability: Number, key: [&View; 2]) -> Dropout {
        let probability = probability.get();
        Dropout { key: key.map(View::clone), probability: probability as f32, factor: 1.0 / (1.0 - probability) }
    }
}

/// A tensor by batches, heads and rows, with each row's elements side by side.
struct Rows {
    operand: usize,
    dtype: DType,
    offset: Size,
    batch_stride: Size,
    head_stride: Size,
    row_stride: Size,
}

impl Rows {
    fn of_heads(View { operand, dtype, offset, strides, .. }: &View) -> Rows {
        let [batch_stride, head_stride, row_stride] = [0, 1, 2].map(|axis| strides[axis].clone());
        Rows { operand: *operand, dtype: *dtype, offset: offset.clone(), batch_stride, head_stride, row_stride }
    }

    fn of_merged(view: &View, heads: &Size) -> Rows {
        Rows { head_stride: view.shape[2].quotient(heads), row_stride: view.strides[1].clone(), ..Rows::of_heads(view) }
    }
}

impl Routine for Flash {
    fn name(&self) -> &'static str {
        match self.pass {
            Pass::Forward | Pass::Merge => "attention",
            Pass::Backward => "attention gradient",
            Pass::Split => "split-key attention",
        }
    }

    fn results(&self, operands: &[Type]) -> Option<Vec<Type>> {
        let Operands { query, key, value, mask, random_key, output_gradient, log_sum_exp, delta, parts } =
            self.named(operands)?;
        let ([batches, _, _, width], [_, key_heads, keys, value_width]) =
            (query.shape.as_array()?, value.shape.as_array()?);
        let of_queries =
            |last: &Size, dtype| Type { shape: [&query.shape[..3], std::slice::from_ref(last)].concat(), dtype };
        let of_keys =
            |last: &Size| Type { shape: [batches, key_heads, keys, last].map(Size::clone).into(), dtype: query.dtype };
        let (output, logarithms) = (of_queries(value_width, query.dtype), of_queries(&2.into(), DType::F32));
        let word = Type { shape: Vec::new(), dtype: DType::U32 };
        let records = || SplitKeys::new(&query.shape, &value.shape, query.dtype).records();
        let expected = [
            (Some(key), &of_keys(width)),
            (Some(value), &of_keys(value_width)),
            (mask, &of_queries(keys, DType::F32)),
            (random_key.map(|words| words[0]), &word),
            (random_key.map(|words| words[1]), &word),
            (output_gradient, &output),
            (log_sum_exp, &logarithms),
            (delta, &of_queries(&Size::ONE, DType::F32)),
        ];
        let fit = matches!(query.dtype, DType::F32 | DType::Bf16)
            && expected.iter().all(|(given, wanted)| given.is_none_or(|given| given == *wanted))
            && parts.is_none_or(|parts| *parts == records());
        let merged = |result: &Type| Type { shape: with_merged_heads(&result.shape), dtype: result.dtype };
        fit.then(|| match self.pass {
            Pass::Forward | Pass::Merge => vec![merged(&output), logarithms],
            Pass::Backward => [query, key, value].map(merged).into(),
            Pass::Split => vec![records()],
        })
    }

    fn gradient(&self, graph: &mut Graph, call: Value, gradients: &[Option<Value>]) -> Option<Vec<Option<Value>>> {
        let (Op::Opaque(opaque), &[Some(gradient), None], Pass::Forward) = (&graph[call].op, gradients, self.pass)
        else {
            return None;
        };
        let mut operands = graph[call].inputs[..opaque.operands].to_vec();
        let (count, heads) = (operands.len(), [0, 1, 2].map(|operand| graph[operands[operand]].shape[1].clone()));
        let [output, log_sum_exp] = [0, 1].map(|result| graph.result(call, result));
        let [output, gradient] = [output, gradient].map(|merged| by_head(graph, merged, &heads[0]));
        let by_row = [output, gradient].map(|x| graph.permute(x, &HEADS_AND_ROWS));
        let terms = graph.apply(Function::Mul, &by_row);
        let delta = graph.reduce(Reduction::Sum, terms, &[3]);
        operands.extend([gradient, log_sum_exp, graph.permute(delta, &HEADS_AND_ROWS)]);

        let backward = graph.call(Rc::new(Flash { pass: Pass::Backward, ..*self }), &operands, &[]);
        let share = |operand: usize| {
            let heads = heads.get(operand)?;
            let merged = graph.result(backward, operand);
            Some(by_head(graph, merged, heads))
        };
        Some((0..count).map(share).collect())
    }

    fn evaluate(&self, operands: &[&Array]) -> Vec<Vec<f64>> {
        if self.pass == Pass::Split {
            // The reference for `Merge` computes everything from its other operands.
            return vec![Vec::new()];
        }
        reference::evaluate(self.attention, &self.named(operands).expect("the operands have been checked"))
    }

    fn needs_finite(&self, operand: usize) -> bool {
        // The log-sum-exp of a fully masked row is infinite, as a mask is.
        self.is_factor(operand)
    }

    fn may_round(&self, operand: usize) -> bool {
        self.is_factor(operand)
    }

    fn rewrite(&self, graph: &mut Graph, operands: &[Value], used_results: usize, backend: Backend) -> Option<Value> {
        let mut operands = operands.to_vec();
        let [query, value] = [0, 2].map(|operand| &graph[operands[operand]].shape);
        let pass = match (backend, self.pass) {
            // A warp reads the deltas of neighbouring queries, so they should lie side by side.
            (Backend::Cuda, Pass::Backward) if !query[1].is(1) => {
                let delta = operands.last_mut()?;
                *delta = graph.copy(*delta);
                Pass::Backward
            }
            // A gradient must compute each score again with the same rounding, which the split kernel does not share.
            (Backend::Cuda, Pass::Forward)
                if used_results == 1 && self.attention.dropout.is_none() && SplitKeys::suits(query, value) =>
            {
                let split = graph.call(Rc::new(Flash { pass: Pass::Split, ..*self }), &operands, &[]);
                operands.push(graph.result(split, 0));
                Pass::Merge
            }
            _ => return None,
        };
        Some(graph.call(Rc::new(Flash { pass, ..*self }), &operands, &[]))
    }

    fn cost(&self, views: &Views) -> Cost {
        let (query, value) = (&views.inputs[0].shape, &views.inputs[2].shape);
        let axes = [&query[..3], &value[2..3]].concat();
        let (scores, width, value_width) = (Size::product(&axes), &query[3], &value[3]);
        let terms = if self.is_backward() { width * 3 + value_width * 2 } else { width + value_width };
        let operations = &scores * terms * if self.attention.is_causal { 1 } else { 2 };
        Cost { axes, work: scores * (2 * widest(views)), operations: (self.pass != Pass::Split).then_some(operations) }
    }

    fn code(&self, views: &Views, backend: Backend) -> Code {
        match backend {
            Backend::Cpu => cpu::code(self, views),
            Backend::Cuda => cuda::code(self, views),
        }
    }
}

/// The most elements in a row of a query or of a value.
fn widest(views: &Views) -> i64 {
    views.inputs[0].shape[3].bound().max(views.inputs[2].shape[3].bound())
}
