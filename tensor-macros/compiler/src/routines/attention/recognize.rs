//! Finds attention that is spelt out as `softmax(q @ k.T * scale + mask) @ v`, as exported models have it, and calls the
//! fused kernel instead. Weights that anything else reads, such as a gradient, stay as they are.

use super::{Attention, Flash, Pass, by_head};
use crate::HashMap;
use crate::graph::Function::{self, Add, Div, Eq, Exp, Mul, Not, Select, Sub};
use crate::graph::{DType, Graph, Movement, Op, Reduction, Value};
use crate::size::Size;
use std::rc::Rc;

/// The operands of one attention. `keys` is transposed, and the others have any batch dimensions.
struct Found {
    queries: Value,
    keys: Value,
    values: Value,
    mask: Option<Value>,
    scale: f64,
    /// The shape of the scores where they are masked.
    shape: Vec<Size>,
    /// Whether a NaN among the weights is made zero, as PyTorch's exporters do for a query that sees no key.
    is_guarded: bool,
}

/// Gives `None` if the simplified graph has no such attention.
pub(crate) fn fuse_attention(old: &Graph) -> Option<Graph> {
    let mut uses = vec![0; old.node_count()];
    old.values()
        .flat_map(|value| &old[value].inputs)
        .chain(old.writes.iter().map(|write| &write.1))
        .for_each(|input| uses[input.0] += 1);
    let matcher = Matcher { graph: old, uses };
    let found: HashMap<Value, Found> =
        old.values().filter_map(|value| Some((value, matcher.attention(value)?))).collect();
    let mut renamed = HashMap::default();
    (!found.is_empty()).then(|| {
        old.rebuild_from(|graph, node, value| {
            let new = match found.get(&value) {
                Some(found) => call(graph, found, &|old| renamed[&old], &node.shape),
                None => graph.push(node),
            };
            renamed.insert(value, new);
            new
        })
    })
}

fn call(graph: &mut Graph, found: &Found, renamed: &dyn Fn(Value) -> Value, result: &[Size]) -> Value {
    let (heads, batches) = found.shape[..found.shape.len() - 2].split_last().expect("the scores have a batch");
    let with_heads = |graph: &mut Graph, operand: Value| {
        let matrix = &graph[operand].shape[graph[operand].shape.len() - 2..];
        graph.reshape(operand, &[&[Size::product(batches), heads.clone()], matrix].concat())
    };
    let mut operands =
        Vec::from([found.queries, found.keys, found.values].map(|operand| with_heads(graph, renamed(operand))));
    operands[1] = graph.transpose(operands[1]);
    if let Some(mask) = found.mask.map(renamed) {
        let mask = if found.is_guarded { mask } else { with_nan_rows(graph, mask) };
        operands.push(with_heads(graph, mask));
    }
    let attention =
        Attention { scale: found.scale.into(), has_mask: found.mask.is_some(), is_causal: false, dropout: None };
    let call = graph.call(Rc::new(Flash { attention, pass: Pass::Forward }), &operands, &[]);
    let output = graph.result(call, 0);
    let output = by_head(graph, output, heads);
    graph.reshape(output, result)
}

/// The kernel gives zeros to a query that sees no key, and a softmax gives NaN. A NaN in the mask makes both do that.
fn with_nan_rows(graph: &mut Graph, mask: Value) -> Value {
    let small = if graph[mask].op == Op::Move(Movement::Expand) { graph[mask].inputs[0] } else { mask };
    let (whole, shape) = (graph[mask].shape.clone(), graph[small].shape.clone());
    let largest = graph.reduce(Reduction::Max, small, &[shape.len() - 1]);
    let sides = [graph.expand(largest, &shape), graph.constant_like(f64::NEG_INFINITY, small)];
    let choices = [graph.apply(Eq, &sides), graph.constant_like(f64::NAN, small), small];
    let marked = graph.apply(Select, &choices);
    graph.expand(marked, &whole)
}

struct Matcher<'a> {
    graph: &'a Graph,
    uses: Vec<usize>,
}

impl Matcher<'_> {
    fn attention(&self, output: Value) -> Option<Found> {
        let [weights, values] = self.product(output)?;
        let mut weights = self.rebatched(weights);
        let unguarded = self.unguarded(weights);
        weights = unguarded.or((self.uses[weights.0] == 1).then_some(weights))?;
        let masked = self.softmax(weights)?;
        let (shape, sum) = (self.graph[masked].shape.clone(), self.rebatched_once(masked));
        let ways = match self.applied(sum, Add) {
            Some([one, other]) => vec![(one, Some(other)), (other, Some(one))],
            None => vec![(masked, None)],
        };
        ways.into_iter().find_map(|(scores, mask)| {
            (mask.is_none() || (self.uses[scores.0] == 1 && (sum == masked || self.uses[sum.0] == 1))).then_some(())?;
            let (product, scale) = self.unscaled(scores, &|factor| self.uses[factor.0] == 1);
            let [(queries, first), (keys, second)] =
                self.product(product)?.map(|operand| self.unscaled(operand, &|_| true));
            let (scale, is_guarded) = (scale * first * second, unguarded.is_some());
            let shape = mask.map_or(shape.clone(), |mask| self.graph[mask].shape.clone());
            (scale as f32).is_normal().then_some(Found { queries, keys, values, mask, scale, shape, is_guarded })
        })
    }

    /// The operands of a batch of products. One with a single matrix is a layer's, which has better kernels.
    fn product(&self, value: Value) -> Option<[Value; 2]> {
        let node = &self.graph[value];
        (node.op == Op::Matmul && node.shape.len() > 2 && node.dtype == DType::F32)
            .then(|| [node.inputs[0], node.inputs[1]])
    }

    fn applied<const N: usize>(&self, value: Value, function: Function) -> Option<[Value; N]> {
        self.graph[value].inputs[..].try_into().ok().filter(|_| self.graph[value].op == Op::Apply(function))
    }

    fn constant(&self, value: Value) -> Option<f64> {
        if let Op::Constant(number) = self.graph[value].op { Some(f64::from(number.get() as f32)) } else { None }
    }

    /// What `value` is a reshape of, if that changes only the batch dimensions.
    fn rebatched_once(&self, value: Value) -> Value {
        let node = &self.graph[value];
        let is_alike = |input: &Value| {
            self.graph[*input].shape.len() > 2 && self.graph[*input].shape.last_chunk::<2>() == node.shape.last_chunk()
        };
        node.inputs
            .first()
            .copied()
            .filter(|input| node.op == Op::Move(Movement::Reshape) && is_alike(input))
            .unwrap_or(value)
    }

    /// As `rebatched_once`, if nothing else reads the reshape.
    fn rebatched(&self, value: Value) -> Value {
        if self.uses[value.0] == 1 { self.rebatched_once(value) } else { value }
    }

    /// The `x` of `if_else(x != x, 0, x)`, which nothing else reads.
    fn unguarded(&self, value: Value) -> Option<Value> {
        let [is_nan, zero, x] = self.applied(value, Select)?;
        let [is_number] = self.applied(is_nan, Not)?;
        let fits = self.applied(is_number, Eq)? == [x, x] && self.constant(zero)? == 0.0;
        (fits && self.uses[value.0] == 1 && self.uses[x.0] == 3).then_some(x)
    }

    /// The input of a softmax over the last dimension, as the library writes it.
    fn softmax(&self, weights: Value) -> Option<Value> {
        let [powers, sums] = self.applied(weights, Div)?;
        let [shifted] = self.applied(powers, Exp)?;
        let [scores, largest] = self.applied(shifted, Sub)?;
        let is_row_total = |total: Value, reduction: Reduction, of: Value| {
            let (last, reduced) = (self.graph[of].shape.len() - 1, self.graph[total].inputs.first());
            let is_it = |reduced: &Value| {
                self.graph[*reduced].op == Op::Reduce(reduction, vec![last]) && self.graph[*reduced].inputs == [of]
            };
            self.graph[total].op == Op::Move(Movement::Expand) && reduced.is_some_and(is_it)
        };
        let are_private = self.uses[powers.0] == 2 && self.uses[scores.0] == 2;
        (are_private && is_row_total(sums, Reduction::Sum, powers) && is_row_total(largest, Reduction::Max, scores))
            .then_some(scores)
    }

    /// What `value` is a constant multiple of, and that factor. It goes back only to values that `may_take` accepts.
    fn unscaled(&self, mut value: Value, may_take: &dyn Fn(Value) -> bool) -> (Value, f64) {
        let mut scale = 1.0;
        loop {
            let step = match (self.applied(value, Mul), self.applied(value, Div)) {
                (Some([a, b]), _) => {
                    self.constant(b).map(|factor| (a, factor)).or(self.constant(a).map(|factor| (b, factor)))
                }
                (_, Some([a, b])) => self.constant(b).map(|divisor| (a, 1.0 / divisor)),
                _ => Some((self.rebatched_once(value), 1.0)).filter(|(inner, _)| *inner != value),
            };
            let Some((inner, factor)) = step.filter(|(inner, _)| may_take(*inner)) else { return (value, scale) };
            (value, scale) = (inner, scale * factor);
        }
    }
}
