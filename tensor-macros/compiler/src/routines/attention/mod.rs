//! FlashAttention: `softmax(scale * q @ k.T + mask) @ v` and its gradients, with no matrix of scores in memory.

mod cpu;
mod cuda;
mod reference;

use crate::graph::opaque::{Array, Code, Cost, Routine, View, Views};
use crate::graph::{DType, Function, Graph, Number, Op, Reduction, Type, Value};
use crate::size::Size;
use std::rc::Rc;
use tensor_abi::Backend;

/// Its operands are the queries `[N, H, L, D]`, the keys `[N, G, S, D]`, the values `[N, G, S, E]`,
/// perhaps an additive mask `[N, H, L, S]`, and perhaps a `u32` scalar that moves the diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Attention {
    pub scale: Number,
    pub has_mask: bool,
    /// Whether query `i` sees only the keys up to `i` plus the diagonal, which is zero if it is no operand.
    pub is_causal: bool,
    pub has_diagonal: bool,
}

/// The results have each row's heads side by side, as `[N, L, H * E]`, so that merging the heads moves nothing.
///
/// Forward, they are the output and each softmax's log-sum-exp, in two parts. Backward, they are the gradients of the
/// queries, keys and values, and the operands go on with the output's gradient, the log-sum-exp, and the dot product
/// of each row of the output with its gradient.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Flash {
    attention: Attention,
    is_backward: bool,
}

/// The operands by their names.
struct Operands<'a, T> {
    query: &'a T,
    key: &'a T,
    value: &'a T,
    mask: Option<&'a T>,
    diagonal: Option<&'a T>,
    output_gradient: Option<&'a T>,
    log_sum_exp: Option<&'a T>,
    delta: Option<&'a T>,
}

/// Swaps the heads and the rows, either way.
const HEADS_AND_ROWS: [usize; 4] = [0, 2, 1, 3];

impl Attention {
    /// Adds the fused kernel, and gives its output `[N, H, L, E]`. `definition` is that output, as `Graph::call` takes one.
    pub fn add_to(self, graph: &mut Graph, operands: &[Value], definition: Value) -> Value {
        let (shape, by_row) = (graph[definition].shape.clone(), graph.permute(definition, &HEADS_AND_ROWS));
        let merged = graph.reshape(by_row, &with_merged_heads(&shape));
        let call = graph.call(Rc::new(Flash { attention: self, is_backward: false }), operands, &[merged]);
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
    fn named<'a, T>(&self, operands: &'a [T]) -> Option<Operands<'a, T>> {
        let ([query, key, value], rest) = operands.split_first_chunk()?;
        let mut rest = rest.iter();
        let mut next_if = |is_there: bool| if is_there { rest.next().map(Some) } else { Some(None) };
        let (mask, diagonal) = (next_if(self.attention.has_mask)?, next_if(self.attention.has_diagonal)?);
        let (output_gradient, log_sum_exp, delta) =
            (next_if(self.is_backward)?, next_if(self.is_backward)?, next_if(self.is_backward)?);
        rest.next().is_none().then_some(Operands {
            query,
            key,
            value,
            mask,
            diagonal,
            output_gradient,
            log_sum_exp,
            delta,
        })
    }

    fn arguments(&self, views: &Views) -> Arguments {
        let Operands { query, key, value, mask, diagonal, output_gradient, log_sum_exp, delta } =
            self.named(&views.inputs).expect("the operands have been checked");
        let (heads, key_heads, keys) = (&query.shape[1], &key.shape[1], &key.shape[2]);
        let read = |view: Option<&View>| view.map(Rows::of_input);
        let written = |result: usize, heads: &Size| Some(Rows::of_result(views.results[result].as_ref()?, heads));
        let gradient = |result: usize, heads: &Size| self.is_backward.then(|| written(result, heads)).flatten();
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
            diagonal: match diagonal {
                Some(scalar) => scalar.offset.looked_up(scalar.operand, &(keys + 1)),
                None if self.attention.is_causal => Size::ZERO,
                // Every query sees the keys up to there.
                None => keys.clone(),
            },
            tensors: [
                ("query", read(Some(query))),
                ("key", read(Some(key))),
                ("value", read(Some(value))),
                ("mask", read(mask)),
                ("output", if self.is_backward { read(output_gradient) } else { written(0, heads) }),
                ("log_sum_exp", if self.is_backward { read(log_sum_exp) } else { written(1, heads) }),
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
    diagonal: Size,
    tensors: [(&'static str, Option<Rows>); 10],
}

/// A tensor by batches, heads and rows, with each row's elements side by side.
struct Rows {
    operand: usize,
    offset: Size,
    batch_stride: Size,
    head_stride: Size,
    row_stride: Size,
}

impl Rows {
    fn of_input(View { operand, offset, strides, .. }: &View) -> Rows {
        let [batch_stride, head_stride, row_stride] = [0, 1, 2].map(|axis| strides[axis].clone());
        Rows { operand: *operand, offset: offset.clone(), batch_stride, head_stride, row_stride }
    }

    fn of_result(view: &View, heads: &Size) -> Rows {
        Rows { head_stride: view.shape[2].quotient(heads), row_stride: view.strides[1].clone(), ..Rows::of_input(view) }
    }
}

impl Routine for Flash {
    fn name(&self) -> &'static str {
        if self.is_backward { "attention gradient" } else { "attention" }
    }

    fn results(&self, operands: &[Type]) -> Option<Vec<Type>> {
        let Operands { query, key, value, mask, diagonal, output_gradient, log_sum_exp, delta } =
            self.named(operands)?;
        let ([batches, _, queries, width], [_, key_heads, keys, value_width]) =
            (query.shape.as_array()?, value.shape.as_array()?);
        let floats = |shape: Vec<Size>| Type { shape, dtype: DType::F32 };
        let of_queries = |last: &Size| floats([&query.shape[..3], std::slice::from_ref(last)].concat());
        let of_keys = |last: &Size| floats([batches, key_heads, keys, last].map(Size::clone).into());
        let (output, parts) = (of_queries(value_width), of_queries(&2.into()));
        let expected = [
            (Some(query), &floats([batches, &query.shape[1], queries, width].map(Size::clone).into())),
            (Some(key), &of_keys(width)),
            (Some(value), &of_keys(value_width)),
            (mask, &of_queries(keys)),
            (diagonal, &Type { shape: Vec::new(), dtype: DType::U32 }),
            (output_gradient, &output),
            (log_sum_exp, &parts),
            (delta, &of_queries(&Size::ONE)),
        ];
        let results = if self.is_backward { vec![query, key, value] } else { vec![&output, &parts] };
        let fit = expected.iter().all(|(given, wanted)| given.is_none_or(|given| given == *wanted));
        fit.then(|| results.iter().map(|result| floats(with_merged_heads(&result.shape))).collect())
    }

    fn gradient(&self, graph: &mut Graph, call: Value, gradients: &[Option<Value>]) -> Option<Vec<Option<Value>>> {
        let (Op::Opaque(opaque), &[Some(gradient), None], false) = (&graph[call].op, gradients, self.is_backward)
        else {
            return None;
        };
        let mut operands = graph[call].inputs[..opaque.operands].to_vec();
        let (count, heads) = (operands.len(), [0, 1, 2].map(|operand| graph[operands[operand]].shape[1].clone()));
        let merged = [graph.result(call, 0), gradient, graph.result(call, 1)];
        let [output, gradient, log_sum_exp] = merged.map(|merged| by_head(graph, merged, &heads[0]));
        let by_row = [output, gradient].map(|x| graph.permute(x, &HEADS_AND_ROWS));
        let terms = graph.apply(Function::Mul, &by_row);
        let delta = graph.reduce(Reduction::Sum, terms, &[3]);
        operands.extend([gradient, log_sum_exp, graph.permute(delta, &HEADS_AND_ROWS)]);

        let backward = graph.call(Rc::new(Flash { is_backward: true, ..*self }), &operands, &[]);
        let share = |operand: usize| {
            let heads = heads.get(operand)?;
            let merged = graph.result(backward, operand);
            Some(by_head(graph, merged, heads))
        };
        Some((0..count).map(share).collect())
    }

    fn evaluate(&self, operands: &[&Array]) -> Vec<Vec<f64>> {
        reference::evaluate(self.attention, &self.named(operands).expect("the operands have been checked"))
    }

    fn needs_finite(&self, operand: usize) -> bool {
        // The log-sum-exp of a fully masked row is infinite too.
        let first_saved = 3 + usize::from(self.attention.has_mask) + usize::from(self.attention.has_diagonal);
        operand < 3 || operand == first_saved
    }

    fn cost(&self, views: &Views) -> Cost {
        let (query, value) = (&views.inputs[0].shape, &views.inputs[2].shape);
        let axes = [&query[..3], &value[2..3]].concat();
        let (scores, width, value_width) = (Size::product(&axes), &query[3], &value[3]);
        let terms = if self.is_backward { width * 3 + value_width * 2 } else { width + value_width };
        let operations = &scores * terms * if self.attention.is_causal { 1 } else { 2 };
        Cost {
            axes,
            work: scores * (2 * widest(views)),
            operations: (!self.attention.has_diagonal).then_some(operations),
        }
    }

    fn code(&self, views: &Views, backend: Backend) -> Code {
        match backend {
            Backend::Cpu => cpu::code(&self.arguments(views), self.is_backward, widest(views)),
            Backend::Cuda => cuda::code(&self.arguments(views), self.is_backward, widest(views)),
        }
    }
}

/// The most elements in a row of a query or of a value.
fn widest(views: &Views) -> i64 {
    views.inputs[0].shape[3].bound().max(views.inputs[2].shape[3].bound())
}
