//! Bounds on a size's values, over every choice of its dimensions and axes.
//!
//! The bounds ignore the requirements that a call is checked against, so they may be wider than what any call sees.
//! That can cost a simplification or some memory, but what they prove holds for every call.

use super::{Atom, Nesting, Size};

impl Size {
    /// A lower and an upper bound on the value, both inclusive.
    pub fn range(&self) -> (i64, i64) {
        if let Some(range) = self.range_by_cases() {
            return range;
        }
        self.terms.iter().fold((self.constant, self.constant), |(low, high), term| {
            let (least, most) = term.factors.iter().fold((term.coefficient, term.coefficient), |(a, b), atom| {
                let (c, d) = atom.range();
                extremes([a.saturating_mul(c), a.saturating_mul(d), b.saturating_mul(c), b.saturating_mul(d)])
            });
            (low.saturating_add(least), high.saturating_add(most))
        })
    }

    /// An inclusive upper bound on the value.
    pub fn bound(&self) -> i64 {
        self.range().1
    }

    /// Whether every value is provably in `0..limit`. `limit` is positive in every call that runs,
    /// even if it is `T - 2`.
    pub(super) fn lies_below(&self, limit: &Size) -> bool {
        self.is(0) || self.range().0 >= 0 && self.highest().is_some_and(|highest| (limit - highest).range().0 >= 1)
    }

    /// An expression without axes that is never below this one.
    fn highest(&self) -> Option<Size> {
        let mut sum = Size::from(self.constant);
        for term in &self.terms {
            if term.axes() != 0 && term.factors.iter().any(|atom| atom.range().0 < 0) {
                return None;
            }
            if term.axes() == 0 || term.coefficient > 0 {
                let mut product = Size::from(term.coefficient);
                for atom in &term.factors {
                    product = product * atom.highest()?;
                }
                sum = sum + product;
            }
        }
        Some(sum)
    }
}

impl Atom {
    fn range(&self) -> (i64, i64) {
        match self {
            Atom::Dim(dim) => (1, dim.bound),
            Atom::Axis(_, extent) => (0, extent.bound() - 1),
            Atom::Nested(Nesting::Remainder | Nesting::Clamp | Nesting::Lookup(_), sides) => (0, sides[1].bound() - 1),
            Atom::Nested(Nesting::Minimum, sides) => {
                let ((a, b), (c, d)) = (sides[0].range(), sides[1].range());
                (a.min(c), b.min(d))
            }
            Atom::Nested(Nesting::Quotient, sides) => {
                let ((a, b), (c, d)) = (sides[0].range(), sides[1].range());
                let (c, d) = (c.max(1), d.max(1));
                extremes([a.div_euclid(c), a.div_euclid(d), b.div_euclid(c), b.div_euclid(d)])
            }
        }
    }

    fn highest(&self) -> Option<Size> {
        Some(match self {
            Atom::Axis(_, extent) => &**extent - 1,
            Atom::Nested(Nesting::Quotient, sides) if self.axes() != 0 => sides[0].highest()?.quotient(&sides[1]),
            Atom::Nested(_, sides) if self.axes() != 0 => &sides[1] - 1,
            _ => self.clone().into(),
        })
    }
}

pub(super) fn extremes([a, b, c, d]: [i64; 4]) -> (i64, i64) {
    (a.min(b).min(c).min(d), a.max(b).max(c).max(d))
}
