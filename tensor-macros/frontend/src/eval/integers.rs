//! Integer arithmetic that gives the answer of PyTorch's `int64`, or else fails the call.
//!
//! Kernels compute in 32 bits, and wrap around. Where intervals do not prove that a result fits, a guard compares it
//! with the same operation in floats: a result that has wrapped around is off by at least 2^32, far beyond their rounding.
//! `u8` arithmetic wraps around, as it does in PyTorch.

use super::Evaluator;
use crate::diagnostic::Result;
use tensor_compiler::graph::DType::{self, F32, I32, U32};
use tensor_compiler::graph::Function::{self, *};
use tensor_compiler::graph::ranges::fits;
use tensor_compiler::graph::{Graph, Reduction, Value};
use tensor_compiler::size::Size;

/// The least `u32` that an `i32` cannot hold.
const SIGN_BIT: i64 = 1 << 31;

/// Whether both are among the types that stand for `int64`, so that a value of one serves as the other if it fits.
pub fn are_wide_integers(one: DType, other: DType) -> bool {
    matches!((one, other), (U32 | I32, U32 | I32))
}

/// The value `sum` of the operation `name`.
pub struct Sum<'a> {
    pub name: &'a str,
    pub sum: Value,
    pub base: Option<Value>,
    pub terms: Value,
    pub count: i64,
}

impl Evaluator<'_> {
    /// Applies `function` to tensors, with broadcasting and type promotion.
    pub(super) fn apply_exactly(&mut self, function: Function, inputs: &[Value]) -> Result<Value> {
        let (condition, numbers) = inputs.split_at(usize::from(function == Select));
        let types = || numbers.iter().map(|&number| self.graph[number].dtype);
        let promoted = types().reduce(DType::promote).expect("a function has an input");
        let is_mixed = promoted == I32 && types().any(|dtype| dtype == U32);
        let result_type = match function {
            _ if !matches!(promoted, U32 | I32) => return Ok(self.graph.broadcast(function, inputs)?),
            Neg => {
                let zero = self.graph.constant(0.0, &[], promoted);
                return self.apply_exactly(Sub, &[zero, inputs[0]]);
            }
            Abs if promoted == I32 => {
                let negated = self.apply_exactly(Neg, inputs)?;
                return self.apply_exactly(Maximum, &[inputs[0], negated]);
            }
            Eq | Lt | Le if is_mixed => return self.compare_across_signs(function, inputs[0], inputs[1]),
            // These results fit an `i32`, even if the unsigned side does not.
            Minimum if is_mixed => {
                let is_first = self.compare_across_signs(Le, inputs[0], inputs[1])?;
                if inputs.iter().any(|&input| !self.is_proved_to_fit(input, I32)) {
                    return Ok(self.graph.broadcast(Select, &[is_first, inputs[0], inputs[1]])?);
                }
                I32
            }
            Fmod if is_mixed && !self.is_proved_to_fit(inputs[0], I32) => {
                let magnitude = self.graph.broadcast(Abs, &[inputs[1]])?;
                let magnitude = self.graph.cast(magnitude, U32);
                let rest = self.graph.broadcast(Fmod, &[inputs[0], magnitude])?;
                return Ok(self.graph.cast(rest, I32));
            }
            ShiftLeft | ShiftRight if is_mixed => self.graph[inputs[0]].dtype,
            Sub => I32,
            // The result has no bit that the unsigned side lacks.
            BitAnd if is_mixed => U32,
            Add | Mul | Select | BitAnd | BitOr | BitXor | ShiftLeft | ShiftRight | Quotient | Fmod | Maximum
            | Minimum => promoted,
            _ => return Ok(self.graph.broadcast(function, inputs)?),
        };

        // The low bits of these functions follow from the low bits of their inputs, so only their results need to fit.
        let is_modular = matches!(function, Add | Sub | Mul | Select | BitAnd);
        let (mut operands, mut are_exact) = (condition.to_vec(), true);
        for &number in numbers {
            are_exact &= !is_modular || self.is_proved_to_fit(number, result_type);
            // An amount that changes its sign is beyond the width either way.
            operands.push(if is_modular || matches!(function, ShiftLeft | ShiftRight) {
                self.graph.cast(number, result_type)
            } else {
                self.converted(number, result_type)
            });
        }
        let result = self.graph.broadcast(function, &operands)?;
        let may_overflow =
            matches!(function, Add | Sub | Mul | ShiftLeft | Quotient) && !self.ranges.is_exact(&self.graph, result);
        if may_overflow || (!are_exact && function != BitAnd) {
            let estimate = self.estimate(function, condition, numbers)?;
            let advice = match function {
                Add | Sub | Mul => {
                    format!("write `wrapping_{}` to wrap around, or convert with `as f32` first", function.name())
                }
                ShiftLeft => "write `wrapping_shl` to drop the high bits".into(),
                _ => "convert with `as f32` first".into(),
            };
            self.guard_overflow(result, estimate, function.name(), &advice)?;
        }
        Ok(result)
    }

    /// Computes `function` of the same numbers as floats.
    fn estimate(&mut self, function: Function, condition: &[Value], numbers: &[Value]) -> Result<Value> {
        let mut floats = condition.to_vec();
        floats.extend(numbers.iter().map(|&number| self.graph.cast(number, F32)));
        if function == ShiftLeft {
            let two = self.graph.constant(2.0, &[], F32);
            floats[1] = self.graph.broadcast(Pow, &[two, floats[1]])?;
        }
        let function = match function {
            ShiftLeft => Mul,
            Quotient => Div,
            other => other,
        };
        Ok(self.graph.broadcast(function, &floats)?)
    }

    /// Fails the call if the integer `sum` has wrapped around. It adds up to `count` of `terms` to `base`, and `add_up`
    /// adds other terms in the same way, to zero.
    ///
    /// A long sum of floats would stall. So the terms are cut into limbs, whose sums cannot overflow. The lowest limb adds
    /// less than 2^30, and is left out.
    pub fn check_sum(
        &mut self,
        Sum { name, sum, base, terms, count }: Sum,
        add_up: impl Fn(&mut Graph, Value) -> Value,
    ) -> Result<()> {
        if self.graph[sum].dtype.is_float() || self.ranges.is_exact(&self.graph, sum) {
            return Ok(());
        }
        let (least, greatest) = self.ranges.of(&self.graph, terms);
        let (graph, bits) = (&mut self.graph, (-least).max(greatest).max(1).ilog2() + 1);
        let (dtype, width) = (graph[sum].dtype, 30u32.saturating_sub(count.max(1).ilog2() + 1).max(1));
        let mut estimate = base.map(|base| graph.cast(base, F32)).unwrap_or_else(|| graph.constant(0.0, &[], F32));
        // Limbs of the magnitudes are zero for small negative terms, so their sums do not cancel in floats.
        let (terms, zero) = (graph.cast(terms, dtype), graph.constant(0.0, &[], dtype));
        let (magnitudes, is_negative) = (graph.broadcast(Abs, &[terms])?, graph.broadcast(Lt, &[terms, zero])?);
        let magnitudes = graph.cast(magnitudes, U32);
        for first in (width..bits).step_by(width as usize).rev() {
            let [amount, mask] = [first, (1 << width) - 1].map(|number| graph.constant(number.into(), &[], U32));
            let shifted = graph.broadcast(ShiftRight, &[magnitudes, amount])?;
            let mut limb = graph.broadcast(BitAnd, &[shifted, mask])?;
            if dtype == I32 {
                let positive = graph.cast(limb, I32);
                let negative = graph.broadcast(Neg, &[positive])?;
                limb = graph.broadcast(Select, &[is_negative, negative, positive])?;
            }
            let factors = [add_up(graph, limb), graph.constant(2f64.powi(first as i32), &[], F32)];
            let part = graph.broadcast(Mul, &factors)?;
            estimate = graph.broadcast(Add, &[estimate, part])?;
        }
        self.guard_overflow(sum, estimate, name, "convert with `as f32` first")
    }

    fn guard_overflow(&mut self, result: Value, estimate: Value, name: &str, advice: &str) -> Result<()> {
        let (dtype, line) = (self.graph[result].dtype, self.graph.provenance.line);
        let gap = self.graph.broadcast(Sub, &[estimate, result])?;
        let sides = [self.graph.constant(SIGN_BIT as f64, &[], F32), self.graph.broadcast(Abs, &[gap])?];
        let has_wrapped = self.graph.broadcast(Lt, &sides)?;
        self.guard_all(has_wrapped, 1, format!("the result of `{name}` on line {line} does not fit {dtype}; {advice}"));
        Ok(())
    }

    /// Converts as `as` does, except that a `u32` or an `i32` that the other cannot hold fails the call.
    pub fn converted(&mut self, tensor: Value, dtype: DType) -> Value {
        if are_wide_integers(self.graph[tensor].dtype, dtype) && !self.is_proved_to_fit(tensor, dtype) {
            let line = self.graph.provenance.line;
            let message = match dtype {
                U32 => format!("line {line} needs a u32, but a value is {{signed}}; an i32 can be negative"),
                _ => format!("line {line} needs an i32, but a value is {{value}}"),
            };
            self.guard_all(tensor, SIGN_BIT, message);
        }
        self.graph.cast(tensor, dtype)
    }

    fn is_proved_to_fit(&mut self, tensor: Value, dtype: DType) -> bool {
        self.graph[tensor].dtype == dtype || fits(self.ranges.of(&self.graph, tensor), dtype)
    }

    /// Compares a `u32` with an `i32`, in either order.
    fn compare_across_signs(&mut self, comparison: Function, left: Value, right: Value) -> Result<Value> {
        let (signed, unsigned) = if self.graph[left].dtype == I32 { (left, right) } else { (right, left) };
        if self.is_proved_to_fit(unsigned, I32) {
            return Ok(self.graph.broadcast(comparison, &[left, right])?);
        }
        let (sides, zero) = ([left, right].map(|side| self.graph.cast(side, U32)), self.graph.constant(0.0, &[], I32));
        let by_bits = self.graph.broadcast(comparison, &sides)?;
        // A negative number is below every `u32`.
        let (join, by_sign) = match signed == left && comparison != Eq {
            true => (Or, self.graph.broadcast(Lt, &[signed, zero])?),
            false => (And, self.graph.broadcast(Le, &[zero, signed])?),
        };
        Ok(self.graph.broadcast(join, &[by_bits, by_sign])?)
    }

    /// Fails the call unless the bits of every element are below `limit`. The guard does not count
    /// as the user's effect.
    fn guard_all(&mut self, tensor: Value, limit: i64, message: String) {
        let (effects, largest) = (self.effects, self.largest_bits(tensor));
        self.guard_each_iteration(largest, Size::from(limit), message);
        self.effects = effects;
    }

    /// The largest element's bits as a `u32` scalar, so that a negative element counts as above every other.
    pub fn largest_bits(&mut self, tensor: Value) -> Value {
        let (bits, axes) = (self.graph.cast(tensor, U32), Vec::from_iter(0..self.graph[tensor].shape.len()));
        let largest = self.graph.reduce(Reduction::Max, bits, &axes);
        self.graph.reshape(largest, &[])
    }
}
