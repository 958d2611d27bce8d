//! Interval analysis of integer values, which proves that most arithmetic on positions cannot overflow.

use super::{DType, Function, Graph, Op, Reduction, ScatterMode, Value};

/// The least and the greatest possible element. An `i128` holds any product of two elements.
pub type Interval = (i128, i128);

/// The intervals of a growing graph's values.
#[derive(Default)]
pub struct Ranges(Vec<Interval>);

impl Ranges {
    /// An interval that holds every element of an integer or `bool` value.
    pub fn of(&mut self, graph: &Graph, value: Value) -> Interval {
        for next in (self.0.len()..=value.0).map(Value) {
            let dtype = graph[next].dtype;
            let exact = if dtype.is_float() { None } else { self.exact(graph, next) };
            self.0.push(exact.filter(|&exact| fits(exact, dtype)).unwrap_or(whole(dtype)));
        }
        self.0[value.0]
    }

    /// Whether the operation that gives `value` is sure not to wrap around.
    pub fn is_exact(&mut self, graph: &Graph, value: Value) -> bool {
        self.of(graph, value);
        self.exact(graph, value).is_some_and(|exact| fits(exact, graph[value].dtype))
    }

    /// The interval that the node would have if nothing wrapped around, or `None` if that is unknown.
    fn exact(&self, graph: &Graph, value: Value) -> Option<Interval> {
        let node = &graph[value];
        let input = |position: usize| self.0[node.inputs[position].0];
        let point = |number: f64| (number as i128, number as i128);
        Some(match &node.op {
            Op::Constant(number) => point(number.get()),
            Op::Literal(numbers) => numbers.iter().map(|number| point(number.get())).reduce(union)?,
            Op::Size(size) => (size.range().0.into(), size.bound().into()),
            Op::Iota => (0, (node.shape[0].bound() - 1).into()),
            Op::Apply(Function::Cast) if graph[node.inputs[0]].dtype.is_float() => return None,
            Op::Apply(function) => return applied(*function, &input),
            Op::Reduce(Reduction::Sum, axes) => {
                let count = axes.iter().map(|&axis| i128::from(graph[node.inputs[0]].shape[axis].bound())).product();
                corners(input(0), (1, count), |x, y| x * y)
            }
            Op::Scatter(axis, ScatterMode::Add) => {
                let count = graph[node.inputs[2]].shape[*axis].bound().into();
                corners(input(0), corners(input(2), (0, count), |x, y| x * y), |x, y| x + y)
            }
            Op::Scatter(..) => union(input(0), input(2)),
            Op::Pad(_, filler) => union(input(0), point(filler.get())),
            Op::Concat(_) => (0..node.inputs.len()).map(input).reduce(union)?,
            Op::Placeholder if node.inputs.is_empty() => return None,
            Op::Placeholder | Op::Reduce(..) | Op::Move(_) | Op::Gather(_) | Op::Detach | Op::CustomGradient => {
                input(0)
            }
            _ => return None,
        })
    }
}

fn applied(function: Function, input: &dyn Fn(usize) -> Interval) -> Option<Interval> {
    let both = |combine: fn(i128, i128) -> i128| corners(input(0), input(1), combine);
    let are_natural = || input(0).0 >= 0 && input(1).0 >= 0;
    let magnitude = |(low, high): Interval| low.abs().max(high.abs());
    Some(match function {
        Function::Cast | Function::Reinterpret => input(0),
        Function::Select => union(input(1), input(2)),
        Function::Add => both(|x, y| x + y),
        Function::Sub => both(|x, y| x - y),
        Function::Mul => both(|x, y| x * y),
        Function::Maximum => both(i128::max),
        Function::Minimum => both(i128::min),
        Function::Quotient if input(1).0 > 0 => both(|x, y| x / y),
        Function::Quotient if input(1).0 == 0 => union(input(0), (0, 0)),
        Function::Quotient => (-magnitude(input(0)), magnitude(input(0))),
        Function::Fmod => {
            let most = (magnitude(input(1)) - 1).max(0);
            (input(0).0.clamp(-most, 0), input(0).1.clamp(0, most))
        }
        Function::MulDiv => (0, input(0).1 * input(1).1 / input(2).0.max(1)),
        Function::BitAnd => (0, [input(0), input(1)].iter().filter(|side| side.0 >= 0).map(|side| side.1).min()?),
        Function::BitOr | Function::BitXor if are_natural() => {
            (0, (input(0).1.max(input(1).1) as u128 + 1).next_power_of_two() as i128 - 1)
        }
        Function::ShiftLeft if input(1).0 >= 0 => both(|x, y| x << y.min(64)),
        Function::ShiftRight if input(1).0 >= 0 => both(|x, y| x >> y.min(64)),
        _ => return None,
    })
}

/// The interval of a function that is monotonic in each argument.
fn corners((a, b): Interval, (c, d): Interval, combine: fn(i128, i128) -> i128) -> Interval {
    let values = [combine(a, c), combine(a, d), combine(b, c), combine(b, d)];
    values.into_iter().fold((i128::MAX, i128::MIN), |interval, value| union(interval, (value, value)))
}

fn union(one: Interval, other: Interval) -> Interval {
    (one.0.min(other.0), one.1.max(other.1))
}

fn whole(dtype: DType) -> Interval {
    dtype.range().map_or((0, 0), |(low, high)| (low.into(), high.into()))
}

/// Whether `dtype` holds every integer in the interval.
pub fn fits(interval: Interval, dtype: DType) -> bool {
    union(interval, whole(dtype)) == whole(dtype)
}
