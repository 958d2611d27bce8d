//! The lesser and the greater of two sizes that have no axes, as a slice that may reach past an end needs them.

use super::{Atom, Nesting, Size};
use std::rc::Rc;

/// A range considers both sides of at most this many minima, since each doubles the work.
const MAX_CASES: usize = 4;

impl Size {
    /// The terms that both sides share are moved out, so that `T - max(T - 3, 0)` has the form of `min(T, 3)`.
    pub fn minimum(&self, other: &Size) -> Size {
        let difference = self - other;
        match difference.range() {
            (0.., _) => other.clone(),
            (_, ..=0) => self.clone(),
            _ => {
                let excess = Size::from_terms(difference.all_terms().filter(|term| term.coefficient > 0).collect(), 0);
                let (common, mut sides) = (self - &excess, [&excess - difference, excess]);
                sides.sort_by(|one, other| other.cmp(one));
                common + Size::from(Atom::Nested(Nesting::Minimum, Rc::new(sides)))
            }
        }
    }

    pub fn maximum(&self, other: &Size) -> Size {
        self + other - self.minimum(other)
    }

    /// The range of a sum that has minima among its terms. Adding the terms' own ranges would miss that
    /// `T - min(T, 3)` is never negative.
    pub(super) fn range_by_cases(&self) -> Option<(i64, i64)> {
        let mut minima = self.terms.iter().enumerate().filter_map(|(position, term)| match &term.factors[..] {
            [Atom::Nested(Nesting::Minimum, sides)] => Some((position, sides)),
            _ => None,
        });
        let (position, sides) = minima.next()?;
        if self.minima() > MAX_CASES {
            return None;
        }
        let mut rest = self.clone();
        let scale = rest.terms.remove(position).coefficient;
        let [one, other] = sides.each_ref().map(|side| (&rest + side * scale).range());
        let choose = if scale > 0 { i64::min } else { i64::max };
        Some((choose(one.0, other.0), choose(one.1, other.1)))
    }

    fn minima(&self) -> usize {
        let count = |atom: &Atom| match atom {
            Atom::Nested(nesting, sides) => {
                usize::from(*nesting == Nesting::Minimum) + sides[0].minima() + sides[1].minima()
            }
            _ => 0,
        };
        self.terms.iter().flat_map(|term| &term.factors).map(count).sum()
    }
}
