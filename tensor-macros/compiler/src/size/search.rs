//! Searches for a point at which an address leaves its operand, by bisecting intervals.

use super::range::extremes;
use super::{Atom, Dim, Nesting, Size};

/// The search gives up after this many boxes. Most addresses are affine, and the first box decides those.
const MAX_BOXES: usize = 64;

/// The least and the greatest value.
type Interval = (i64, i64);

/// An interval for each of an expression's variables: its dimensions, axes and lookups.
type Variables<'a> = Vec<(&'a Atom, Interval)>;

impl Size {
    /// Finds a value outside `0..limit` that the expression really takes, with each dimension in
    /// the interval from `dims`.
    pub(crate) fn value_outside(&self, limit: i64, dims: &dyn Fn(&Dim) -> Interval) -> Option<i64> {
        let mut pending = vec![Variables::new()];
        for _ in 0..MAX_BOXES {
            let mut variables = pending.pop()?;
            let (low, high) = self.interval(&mut variables, dims);
            if low >= 0 && high < limit {
                continue;
            }
            // An extreme of an affine address lies at a corner, which this finds one variable at a time.
            let mut corner = variables.clone();
            for position in 0..corner.len() {
                let mut excess_at = |end: i64| {
                    corner[position].1 = (end, end);
                    let (low, high) = self.interval(&mut corner, dims);
                    (high - (limit - 1)).max(-low)
                };
                let (first, last) = variables[position].1;
                let worse = if excess_at(first) > excess_at(last) { first } else { last };
                corner[position].1 = (worse, worse);
            }
            let (value, _) = self.interval(&mut corner, dims);
            if !(0..limit).contains(&value) {
                return Some(value);
            }
            let widest =
                (0..variables.len()).max_by_key(|&position| variables[position].1.1 - variables[position].1.0)?;
            let (first, last) = variables[widest].1;
            for half in [(first, first.midpoint(last)), (first.midpoint(last) + 1, last)] {
                variables[widest].1 = half;
                pending.push(variables.clone());
            }
        }
        None
    }

    /// The interval of a size without axes.
    pub(crate) fn interval_for(&self, dims: &dyn Fn(&Dim) -> Interval) -> Interval {
        self.interval(&mut Variables::new(), dims)
    }

    /// Bounds the expression, and adds each new variable to `variables` with its whole range. The result is exact if
    /// every variable has a single value.
    fn interval<'a>(&'a self, variables: &mut Variables<'a>, dims: &dyn Fn(&Dim) -> Interval) -> Interval {
        let mut sum = (self.constant, self.constant);
        for term in &self.terms {
            let (mut a, mut b) = (term.coefficient, term.coefficient);
            for atom in &term.factors {
                let (c, d) = atom.interval(variables, dims);
                (a, b) = extremes([a.saturating_mul(c), a.saturating_mul(d), b.saturating_mul(c), b.saturating_mul(d)]);
            }
            sum = (sum.0.saturating_add(a), sum.1.saturating_add(b));
        }
        sum
    }
}

impl Atom {
    fn interval<'a>(&'a self, variables: &mut Variables<'a>, dims: &dyn Fn(&Dim) -> Interval) -> Interval {
        let mut variable = |all: &dyn Fn() -> Interval| match variables.iter().find(|known| known.0 == self) {
            Some(known) => known.1,
            None => variables.push_mut((self, all())).1,
        };
        let below = |extent: &Size| (0, extent.interval_for(dims).1 - 1);
        let (nesting, sides) = match self {
            Atom::Dim(dim) => match dims(dim) {
                (low, high) if low == high => return (low, high),
                several => return variable(&|| several),
            },
            Atom::Axis(_, extent) => return variable(&|| below(extent)),
            Atom::Nested(Nesting::Lookup(_), sides) => return variable(&|| below(&sides[1])),
            Atom::Nested(nesting, sides) => (nesting, sides),
        };
        let ((low, high), (right, greatest)) = (sides[0].interval(variables, dims), sides[1].interval(variables, dims));
        let divisor = right.max(1);
        match nesting {
            Nesting::Minimum => (low.min(right), high.min(greatest)),
            Nesting::Quotient => (low.div_euclid(divisor), high.div_euclid(divisor)),
            Nesting::Remainder if low.div_euclid(divisor) == high.div_euclid(divisor) => {
                (low.rem_euclid(divisor), high.rem_euclid(divisor))
            }
            Nesting::Remainder | Nesting::Lookup(_) => (0, divisor - 1),
            Nesting::Clamp => (low.clamp(0, divisor - 1), high.clamp(0, divisor - 1)),
        }
    }
}
