//! Sums and products, which keep the canonical form. They saturate, so an overflow is refused as too large.

use super::{Size, Term};
use std::borrow::Cow;
use std::ops::{Add, Mul, Neg, Sub};

impl Size {
    pub fn product<'a>(sizes: impl IntoIterator<Item = &'a Size>) -> Size {
        sizes.into_iter().fold(Size::ONE, |product, size| &product * size)
    }

    pub(super) fn from_terms(mut terms: Vec<Term>, mut constant: i64) -> Size {
        terms.sort();
        let mut merged: Vec<Term> = Vec::with_capacity(terms.len());
        for term in terms {
            match merged.last_mut() {
                _ if term.factors.is_empty() => constant = constant.saturating_add(term.coefficient),
                Some(last) if last.factors == term.factors => {
                    last.coefficient = last.coefficient.saturating_add(term.coefficient);
                }
                _ => merged.push(term),
            }
        }
        merged.retain(|term| term.coefficient != 0);
        Size { terms: merged, constant }
    }

    /// The terms, with the constant as one that has no factors.
    pub(super) fn all_terms(&self) -> impl Iterator<Item = Term> {
        let constant = (self.constant != 0).then(|| Term { factors: Vec::new(), coefficient: self.constant });
        self.terms.iter().cloned().chain(constant)
    }
}

impl Add for &Size {
    type Output = Size;

    fn add(self, other: &Size) -> Size {
        let constant = self.constant.saturating_add(other.constant);
        match (self.terms.is_empty(), other.terms.is_empty()) {
            (_, true) => Size { terms: self.terms.clone(), constant },
            (true, _) => Size { terms: other.terms.clone(), constant },
            _ => Size::from_terms([&self.terms[..], &other.terms[..]].concat(), constant),
        }
    }
}

impl Mul for &Size {
    type Output = Size;

    fn mul(self, other: &Size) -> Size {
        let scale = |size: &Size, factor: i64| {
            let mut scaled = if factor == 0 { Size::ZERO } else { size.clone() };
            scaled.constant = scaled.constant.saturating_mul(factor);
            scaled.terms.iter_mut().for_each(|term| term.coefficient = term.coefficient.saturating_mul(factor));
            scaled
        };
        match (self.as_constant(), other.as_constant()) {
            (_, Some(factor)) => return scale(self, factor),
            (Some(factor), _) => return scale(other, factor),
            _ => {}
        }
        let mut terms = Vec::new();
        for left in self.all_terms() {
            for mut term in other.all_terms() {
                term.factors.extend_from_slice(&left.factors);
                term.factors.sort();
                term.coefficient = term.coefficient.saturating_mul(left.coefficient);
                terms.push(term);
            }
        }
        Size::from_terms(terms, 0)
    }
}

impl Neg for &Size {
    type Output = Size;

    fn neg(self) -> Size {
        self * -1
    }
}

impl Sub for &Size {
    type Output = Size;

    fn sub(self, other: &Size) -> Size {
        self.add(&other.neg())
    }
}

/// Lets either side be owned, and the right side be a plain number.
macro_rules! forward_operators {
    ($($trait:ident $method:ident),*) => {
        $(forward_operators!($trait $method: Size, Size; Size, &Size; &Size, Size; Size, i64; &Size, i64);)*
    };
    ($trait:ident $method:ident: $($left:ty, $right:ty);*) => {
        $(impl $trait<$right> for $left {
            type Output = Size;

            fn $method(self, other: $right) -> Size {
                <&Size as $trait>::$method(&self.as_size(), &other.as_size())
            }
        })*
    };
}

forward_operators!(Add add, Sub sub, Mul mul);

trait AsSize {
    fn as_size(&self) -> Cow<'_, Size>;
}

impl AsSize for Size {
    fn as_size(&self) -> Cow<'_, Size> {
        Cow::Borrowed(self)
    }
}

impl AsSize for i64 {
    fn as_size(&self) -> Cow<'_, Size> {
        Cow::Owned((*self).into())
    }
}
