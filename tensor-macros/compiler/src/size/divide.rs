//! Floor division, remainders and clamps, which vanish wherever ranges prove that they can.

use super::{Atom, Nesting, Size, Term};
use std::rc::Rc;

/// Long division takes at most this many rounds, since a tensor's elements are a product of no more sizes.
const MAX_ROUNDS: usize = 8;

impl Size {
    /// Divides and rounds down. `divisor` is positive and has no axes, here and below.
    pub fn quotient(&self, divisor: &Size) -> Size {
        let (whole, rest) = self.split(divisor);
        if rest.lies_below(divisor) {
            return whole;
        }
        if (&rest + divisor).lies_below(divisor) {
            return whole - 1;
        }
        if let Some((factor, coarse, _)) = rest.split_common_factor(divisor) {
            return whole + coarse.quotient(&divisor.quotient(&factor));
        }
        match rest.as_atom() {
            Some(Atom::Nested(Nesting::Quotient, sides)) => whole + sides[0].quotient(&(&sides[1] * divisor)),
            _ => whole + rest.nested(Nesting::Quotient, divisor),
        }
    }

    /// The result is never negative.
    pub fn remainder(&self, divisor: &Size) -> Size {
        let (_, rest) = self.split(divisor);
        if rest.lies_below(divisor) {
            return rest;
        }
        match rest.split_common_factor(divisor) {
            Some((factor, coarse, fine)) => coarse.remainder(&divisor.quotient(&factor)) * factor + fine,
            None => rest.nested(Nesting::Remainder, divisor),
        }
    }

    /// Divides and rounds up.
    pub fn quotient_up(&self, divisor: i64) -> Size {
        (self + (divisor - 1)).quotient(&divisor.into())
    }

    /// The nearest value in `0..extent`.
    pub(crate) fn clamped(&self, extent: &Size) -> Size {
        match (self.as_constant(), extent.as_constant()) {
            (Some(value), Some(extent)) => value.min(extent - 1).max(0).into(),
            (_, Some(1)) => Size::ZERO,
            _ if self.lies_below(extent) => self.clone(),
            _ => self.nested(Nesting::Clamp, extent),
        }
    }

    /// The element at this address in the index tensor numbered `tensor`, clamped below `extent`.
    pub(crate) fn looked_up(&self, tensor: usize, extent: &Size) -> Size {
        self.nested(Nesting::Lookup(tensor), extent)
    }

    /// Joins `x / d * d + x % d` back into `x`, as flattening what was unflattened needs.
    pub(crate) fn recombined(mut self) -> Size {
        loop {
            let remainders = self.terms.iter().flat_map(|term| &term.factors).filter_map(|atom| match atom {
                Atom::Nested(Nesting::Remainder, sides) => Some((atom, sides)),
                _ => None,
            });
            let mut attempts = remainders.map(|(remainder, sides)| {
                let expanded = &sides[0] - sides[0].quotient(&sides[1]) * &sides[1];
                self.replace(&|atom| (atom == remainder).then(|| expanded.clone()))
            });
            match attempts.find(|attempt| attempt.nestings() < self.nestings()) {
                Some(simpler) => self = simpler,
                None => return self,
            }
        }
    }

    fn nestings(&self) -> usize {
        let count = |atom: &Atom| if let Atom::Nested(_, sides) = atom { 1 + sides[0].nestings() } else { 0 };
        self.terms.iter().flat_map(|term| &term.factors).map(count).sum()
    }

    pub(super) fn nest(&self, nesting: Nesting, right: &Size) -> Size {
        // A divisor that is not positive is refused before any call, so the value is never used.
        let right = if nesting != Nesting::Minimum && right.bound() < 1 { &Size::ONE } else { right };
        match nesting {
            Nesting::Quotient => self.quotient(right),
            Nesting::Remainder => self.remainder(right),
            Nesting::Clamp => self.clamped(right),
            Nesting::Lookup(tensor) => self.looked_up(tensor, right),
            Nesting::Minimum => self.minimum(right),
        }
    }

    fn nested(&self, nesting: Nesting, right: &Size) -> Size {
        Atom::Nested(nesting, Rc::new([self.clone(), right.clone()])).into()
    }

    /// Finds a pair `(whole, rest)` with `self = whole * divisor + rest`.
    fn split(&self, divisor: &Size) -> (Size, Size) {
        let first = self.split_once(divisor);
        if self.axes() != 0 || divisor.all_terms().nth(1).is_none() {
            return first;
        }
        // Long division, for a divisor such as `T + 2`. Each round lowers the rest's power of the leading term.
        let rounds = std::iter::successors(Some(first.clone()), |(whole, rest)| {
            let (more, rest) = rest.split_once(divisor);
            (!more.is(0)).then(|| (whole + more, rest))
        });
        rounds.take(MAX_ROUNDS).find(|(_, rest)| rest.is(0)).unwrap_or(first)
    }

    /// Splits as `split` does, but by the divisor's leading term alone.
    fn split_once(&self, divisor: &Size) -> (Size, Size) {
        let leading = divisor.all_terms().max_by_key(|term| term.factors.len()).expect("a divisor is not zero");
        let constant = if leading.factors.is_empty() { self.constant.div_euclid(leading.coefficient) } else { 0 };
        let whole =
            Size::from_terms(self.terms.iter().filter_map(|term| term.divided_by(&leading)).collect(), constant);
        let rest = self - &whole * divisor;
        (whole, rest)
    }

    /// Finds `(factor, coarse, fine)` with `self = coarse * factor + fine`, where `factor` divides
    /// `divisor` and `fine` lies below `factor`.
    fn split_common_factor(&self, divisor: &Size) -> Option<(Size, Size, Size)> {
        let content = divisor.all_terms().fold(0, |common, term| gcd(common, term.coefficient));
        let factors = self.terms.iter().map(|term| gcd(content, term.coefficient)).filter(|&factor| factor > 1);
        factors.map(Size::from).find_map(|factor| {
            let (coarse, fine) = self.split(&factor);
            fine.lies_below(&factor).then_some((factor, coarse, fine))
        })
    }
}

impl Term {
    fn divided_by(&self, divisor: &Term) -> Option<Term> {
        if self.coefficient.checked_rem(divisor.coefficient)? != 0 {
            return None;
        }
        let mut factors = self.factors.clone();
        for factor in &divisor.factors {
            factors.remove(factors.iter().position(|other| other == factor)?);
        }
        Some(Term { factors, coefficient: self.coefficient / divisor.coefficient })
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.saturating_abs() } else { gcd(b, a.wrapping_rem(b)) }
}
