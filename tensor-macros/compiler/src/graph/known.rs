//! The elements that follow from constants and sizes alone, so that arithmetic on a shape can give a shape again.

use super::Function::{self, *};
use super::number::rounded;
use super::{DType, Graph, Node, Op, Value};
use crate::size::Size;

/// The search gives up after visiting so many elements, or so deep.
const MAX_VISITS: usize = 1 << 14;
const MAX_DEPTH: usize = 48;
/// An `f32` holds every integer up to this, and its quotients of those round to the right side of each integer.
const EXACT_FLOATS: i64 = 1 << 23;
/// A float that multiplies a size is a whole number of these parts.
const PARTS: i64 = 1024;

#[derive(Clone, Debug, PartialEq)]
pub enum Known {
    /// A `bool` is 0 or 1.
    Number(f64),
    /// A size that varies, over a positive denominator. Only a float's is above 1.
    Fraction(Size, i64),
}

impl Graph {
    /// The elements of `value` in row-major order, if it has at most `most` and each is known.
    pub fn known(&self, value: Value, most: usize) -> Option<Vec<Known>> {
        let mut search = Search { graph: self, visits: 0 };
        indices(&self[value].shape, most)?.map(|index| search.element(value, index, 0)).collect()
    }

    /// A tensor of known elements, which are whole unless they are constant.
    pub fn of_known(&mut self, elements: &[Known], shape: &[Size], dtype: DType) -> Value {
        let numbers: Option<Vec<f64>> = elements.iter().map(Known::number).collect();
        match numbers {
            Some(all) if all.iter().all(|number| number.to_bits() == all[0].to_bits()) => {
                self.constant(all[0], shape, dtype)
            }
            Some(all) => self.literal(&all, shape, dtype),
            None => {
                let scalar = |element: &Known| {
                    let scalar = match element {
                        Known::Number(number) => self.constant(*number, &[], dtype.accumulator()),
                        Known::Fraction(size, _) => self.size(size, dtype.accumulator()),
                    };
                    self.reshape(scalar, &[Size::ONE])
                };
                let pieces: Vec<Value> = elements.iter().map(scalar).collect();
                let joined = self.concat(&pieces, 0);
                let joined = self.cast(joined, dtype);
                self.reshape(joined, shape)
            }
        }
    }
}

fn indices(shape: &[Size], most: usize) -> Option<impl Iterator<Item = Vec<Size>> + use<>> {
    let sizes: Vec<i64> = shape.iter().map(Size::as_constant).collect::<Option<_>>()?;
    let count = sizes
        .iter()
        .try_fold(1, |count: i64, &size| count.checked_mul(size))
        .filter(|count| (1..=most as i64).contains(count))?;
    Some((0..count).map(move |position| {
        let strides = sizes.iter().scan(count, |stride, size| {
            *stride /= size;
            Some(*stride)
        });
        strides.zip(&sizes).map(|(stride, size)| (position / stride % size).into()).collect()
    }))
}

struct Search<'a> {
    graph: &'a Graph,
    visits: usize,
}

impl Search<'_> {
    fn element(&mut self, value: Value, index: Vec<Size>, depth: usize) -> Option<Known> {
        self.visits += 1;
        if self.visits > MAX_VISITS || depth > MAX_DEPTH || matches!(self.graph[self.graph.base(value)].op, Op::Load(_))
        {
            return None;
        }
        let (graph, (value, mut index)) = (self.graph, self.graph.viewed(value, index));
        let Node { op, inputs, shape, dtype } = &graph[value];
        let mut input = |position: usize, index: &[Size]| self.element(inputs[position], index.to_vec(), depth + 1);
        match op {
            Op::Constant(number) => Some(Known::Number(rounded(number.get(), *dtype))),
            Op::Literal(numbers) => {
                let position = index.iter().zip(shape).fold(Size::ZERO, |outer, (at, size)| outer * size + at);
                Some(Known::Number(rounded(numbers.get(position.as_constant()? as usize)?.get(), *dtype)))
            }
            Op::Size(size) => Known::fraction(size.clone(), 1, *dtype),
            Op::Iota => Known::fraction(index.pop()?, 1, *dtype),
            Op::Detach | Op::CustomGradient => input(0, &index),
            Op::Apply(function) => {
                let given = (0..inputs.len()).map(|position| input(position, &index)).collect::<Option<Vec<_>>>()?;
                applied(*function, &given, *dtype)
            }
            Op::Concat(axis) => {
                for (position, &piece) in inputs.iter().enumerate() {
                    let beyond = &index[*axis] - &graph[piece].shape[*axis];
                    if beyond.as_constant()? < 0 {
                        return input(position, &index);
                    }
                    index[*axis] = beyond;
                }
                None
            }
            Op::Gather(axis) => {
                let chosen = Size::from(input(1, &index)?.number()? as i64);
                index[*axis] = chosen.minimum(&(&graph[inputs[0]].shape[*axis] - 1));
                input(0, &index)
            }
            Op::Reduce(reduction, axes) => {
                let extents = Vec::from_iter(axes.iter().map(|&axis| graph[inputs[0]].shape[axis].clone()));
                let terms = indices(&extents, MAX_VISITS)?.map(|inner| {
                    axes.iter().zip(inner).for_each(|(&axis, at)| index[axis] = at);
                    input(0, &index)
                });
                let mut terms = terms.collect::<Option<Vec<_>>>()?.into_iter();
                let first = terms.next()?;
                terms.try_fold(first, |total, term| applied(reduction.function(), &[total, term], *dtype))
            }
            _ => None,
        }
    }
}

impl Known {
    pub fn number(&self) -> Option<f64> {
        if let Known::Number(number) = self { Some(*number) } else { None }
    }

    /// The size that it equals, if it is whole.
    pub fn size(&self) -> Option<Size> {
        self.as_fraction().filter(|(_, denominator)| *denominator == 1).map(|(size, _)| size)
    }

    /// Gives `None` where a kernel could round or wrap around.
    fn fraction(numerator: Size, denominator: i64, dtype: DType) -> Option<Known> {
        Size::check_simple(std::slice::from_ref(&numerator)).ok()?;
        let ((least, greatest), (low, high)) =
            (dtype.range().unwrap_or((-EXACT_FLOATS, EXACT_FLOATS)), numerator.range());
        (least <= low && high <= greatest && denominator <= EXACT_FLOATS).then(|| {
            match numerator.remainder(&denominator.into()) {
                _ if low == high => Known::Number(rounded(low as f64 / denominator as f64, dtype)),
                rest if rest.is(0) => Known::Fraction(numerator.quotient(&denominator.into()), 1),
                _ => Known::Fraction(numerator, denominator),
            }
        })
    }

    fn as_fraction(&self) -> Option<(Size, i64)> {
        match self {
            Known::Fraction(size, denominator) => Some((size.clone(), *denominator)),
            Known::Number(number) => {
                let is_whole = |parts: &i64| (number * *parts as f64).fract() == 0.0 && number.abs() <= u32::MAX.into();
                let parts = (0..=PARTS.ilog2()).map(|power| 1 << power).find(is_whole)?;
                Some((((number * parts as f64) as i64).into(), parts))
            }
        }
    }
}

fn applied(function: Function, inputs: &[Known], dtype: DType) -> Option<Known> {
    if let Some(numbers) = inputs.iter().map(Known::number).collect::<Option<Vec<f64>>>() {
        return Some(Known::Number(rounded(function.evaluate(&numbers, dtype), dtype)));
    }
    if let (Select, [Known::Number(truth), yes, no]) = (function, inputs) {
        return Some(if *truth != 0.0 { yes } else { no }.clone());
    }
    let ((a, p), (b, q)) = (inputs[0].as_fraction()?, inputs[inputs.len() - 1].as_fraction()?);
    // These are the two sides over their common denominator.
    let (left, right, both) = (&a * q, &b * p, p * q);
    let is_positive = |size: Size| size.maximum(&Size::ZERO).minimum(&Size::ONE);
    let divides = a.range().0 >= 0 && b.range().0 > 0;
    let (numerator, denominator) = match function {
        Neg => (-&a, p),
        Abs => (a.maximum(&-&a), p),
        Add => (left + right, both),
        Sub => (left - right, both),
        Mul => (a * b, both),
        Div => (left, right.as_constant().filter(|&divisor| divisor > 0)?),
        Maximum | Or => (left.maximum(&right), both),
        Minimum | And => (left.minimum(&right), both),
        Quotient if divides => (a.quotient(&b), 1),
        Fmod if divides && both == 1 => (a.remainder(&b), 1),
        Lt => (is_positive(right - left), 1),
        Le => (is_positive(right - left + 1), 1),
        Eq => (is_positive(&right - &left + 1) - is_positive(right - left), 1),
        Not => (Size::ONE - a, 1),
        Select if q == 1 => (&b + (inputs[1].size()? - &b) * a, 1),
        Cast if dtype == DType::Bool => (is_positive(a.maximum(&-&a)), 1),
        Cast if dtype.is_float() => (a, p),
        // A ceiling is written with the floor of the negative, and gets the form that sizes have for it.
        Floor if a.bound() <= 0 => (-&(-&a).quotient_up(p), 1),
        Floor => (a.quotient(&p.into()), 1),
        Cast | Reinterpret if p == 1 || a.range().0 >= 0 => (a.quotient(&p.into()), 1),
        _ => return None,
    };
    Known::fraction(numerator, denominator, dtype)
}
