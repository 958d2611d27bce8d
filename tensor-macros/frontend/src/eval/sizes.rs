//! Elementwise functions of sizes. They give a size wherever they would give an integer for constants.

use super::{Evaluator, Value};
use crate::diagnostic::{Result, refuse};
use tensor_compiler::graph::Function::{self, *};
use tensor_compiler::size::Size;

/// Far beyond any tensor, and far from overflow.
const MAX_INTEGER: i64 = 1 << 52;

pub fn integer(size: Size) -> Result<Value> {
    let (low, high) = size.range();
    if low < -MAX_INTEGER || high > MAX_INTEGER {
        refuse!("this integer is too large: the limit is 2^52");
    }
    Size::check_simple(std::slice::from_ref(&size))?;
    Ok(Value::Int(size))
}

impl Evaluator<'_> {
    /// A `bool` as a size that is 1 or 0, if it depends only on sizes.
    pub(super) fn indicator(&self, condition: &Value) -> Option<Size> {
        match condition {
            Value::Bool(truth) => Some(i64::from(*truth).into()),
            Value::Tensor(tensor) => self.indicators.get(tensor).cloned(),
            _ => None,
        }
    }

    /// The `indicator` of the result of a comparison or a logical function.
    pub(super) fn indicator_of(&self, function: Function, inputs: &[Value]) -> Option<Size> {
        let indicator = match (function, inputs) {
            (Lt, [Value::Int(a), Value::Int(b)]) => is_positive(b - a),
            (Le, [Value::Int(a), Value::Int(b)]) => is_positive(b - a + 1),
            (Eq, [Value::Int(a), Value::Int(b)]) => is_positive(b - a + 1) - is_positive(b - a),
            (Not, [a]) => Size::ONE - self.indicator(a)?,
            (And, [a, b]) => self.indicator(a)?.minimum(&self.indicator(b)?),
            (Or, [a, b]) => self.indicator(a)?.maximum(&self.indicator(b)?),
            _ => return None,
        };
        Size::check_simple(std::slice::from_ref(&indicator)).ok().map(|()| indicator)
    }

    /// `if_else` between two sizes, by a condition on sizes.
    pub(super) fn choose_size(&self, inputs: &[Value]) -> Option<Value> {
        let [condition @ Value::Tensor(_), Value::Int(yes), Value::Int(no)] = inputs else { return None };
        let indicator = self.indicator(condition)?;
        let compares = |gap: Size| indicator == is_positive(&gap + 1) || indicator == is_positive(gap);
        if compares(yes - no) || compares(no - yes) {
            return integer(if compares(yes - no) { yes.maximum(no) } else { yes.minimum(no) }).ok();
        }
        let chosen = no + (yes - no) * indicator;
        // The clamps change no value. They keep the range, and so the type as a tensor, within that of the two sizes.
        let (least, most) = (yes.range().0.min(no.range().0), yes.bound().max(no.bound()));
        integer(chosen.maximum(&least.into()).minimum(&most.into())).ok()
    }
}

/// 1 where `size` is above zero, and otherwise 0.
pub(super) fn is_positive(size: Size) -> Size {
    size.maximum(&Size::ZERO).minimum(&Size::ONE)
}

/// Integer arithmetic, and comparisons that hold or fail for all sizes.
pub(super) fn on_sizes(function: Function, inputs: &[Value]) -> Option<Result<Value>> {
    let (a, b) = match inputs {
        [Value::Int(a)] => (a, a),
        [Value::Int(a), Value::Int(b)] => (a, b),
        _ => return None,
    };
    let (low, high) = (a - b).range();
    let decided = |holds: bool, fails: bool| (holds || fails).then_some(Ok(Value::Bool(holds)));
    Some(integer(match function {
        Neg => -a,
        Abs => a.maximum(&-a),
        Add => a + b,
        Sub => a - b,
        Mul => a * b,
        Pow => power(a, u32::try_from(b.as_constant()?).ok()?)?,
        BitAnd => (a.as_constant()? & b.as_constant()?).into(),
        BitOr => (a.as_constant()? | b.as_constant()?).into(),
        BitXor => (a.as_constant()? ^ b.as_constant()?).into(),
        ShiftLeft => a * 2i64.saturating_pow(u32::try_from(b.as_constant()?).ok()?),
        ShiftRight => a.quotient(&(1 << u32::try_from(b.as_constant()?).ok()?.min(62)).into()),
        Maximum => a.maximum(b),
        Minimum => a.minimum(b),
        Eq => return decided(low == 0 && high == 0, low > 0 || high < 0),
        Lt => return decided(high < 0, low >= 0),
        Le => return decided(high <= 0, low > 0),
        _ => return None,
    }))
}

/// Gives `None` where the power of a bounded size is too large for a size, and so becomes a float.
fn power(base: &Size, exponent: u32) -> Option<Size> {
    if let Some(constant) = base.as_constant() {
        return Some(constant.saturating_pow(exponent).into());
    }
    (0..exponent).try_fold(Size::ONE, |product, _| integer(product * base).ok()?.as_size().ok())
}
