//! Integer expressions over bounded dimensions and loop axes, in a canonical polynomial form.
//!
//! One type serves for a tensor's sizes and for a kernel's indices. Equal forms are equal for all
//! values, which is how shapes are checked and how fusion proves that two accesses coincide.

mod divide;
mod print;
#[cfg(test)]
mod tests;

pub use print::ShapeText;
use std::ops::{Add, Mul, Neg, Sub};
use std::rc::Rc;

const MAX_TERMS: usize = 256;

/// A size that each call chooses, from 1 to `bound`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Dim {
    pub index: usize,
    pub name: String,
    pub bound: i64,
}

/// A constant plus sorted terms with distinct factors.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Size {
    terms: Vec<Term>,
    constant: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Term {
    factors: Vec<Atom>,
    coefficient: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Atom {
    Dim(Rc<Dim>),
    /// A loop variable and its extent.
    Axis(usize, Rc<Size>),
    /// An operation with a positive right side, which has no axes.
    Nested(Nesting, Rc<[Size; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Nesting {
    Quotient,
    Remainder,
    /// The nearest value in `0..right`.
    Clamp,
    /// The element at `left` of the numbered tensor of indices, or `right - 1` if that is lower.
    Lookup(usize),
}

/// A set of axis numbers.
pub type Axes = u64;

impl Size {
    pub const ZERO: Size = Size { terms: Vec::new(), constant: 0 };
    pub const ONE: Size = Size { terms: Vec::new(), constant: 1 };

    pub fn dim(dim: Dim) -> Size {
        if dim.bound == 1 { Size::ONE } else { Atom::Dim(Rc::new(dim)).into() }
    }

    /// A loop variable over `0..extent`.
    pub fn axis(number: usize, extent: &Size) -> Size {
        if extent.is(1) { Size::ZERO } else { Atom::Axis(number, Rc::new(extent.clone())).into() }
    }

    /// One loop variable for each axis of `shape`.
    pub(crate) fn point(shape: &[Size]) -> Vec<Size> {
        shape.iter().enumerate().map(|(axis, extent)| Size::axis(axis, extent)).collect()
    }

    pub fn product<'a>(sizes: impl IntoIterator<Item = &'a Size>) -> Size {
        sizes.into_iter().fold(Size::ONE, |product, size| &product * size)
    }

    /// Refuses sizes that would take too long to multiply out, or to simplify.
    pub fn check_simple(sizes: &[Size]) -> Result<(), String> {
        let (mut terms, mut atoms) = (1usize, 0);
        for size in sizes {
            if !size.terms.is_empty() {
                terms = terms.saturating_mul(size.terms.len() + usize::from(size.constant != 0));
                atoms += size.atoms();
            }
        }
        if terms.max(atoms) > MAX_TERMS {
            return Err(format!("this arithmetic on bounded sizes has more than {MAX_TERMS} terms or factors"));
        }
        Ok(())
    }

    /// How many atoms it is written with.
    fn atoms(&self) -> usize {
        let count =
            |atom: &Atom| if let Atom::Nested(_, sides) = atom { 1 + sides[0].atoms() + sides[1].atoms() } else { 1 };
        self.terms.iter().flat_map(|term| &term.factors).map(count).sum()
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn is(&self, value: i64) -> bool {
        self.as_constant() == Some(value)
    }

    /// The dimension, scale and offset of `scale * dimension + offset`.
    pub fn as_scaled_dim(&self) -> Option<(&Dim, i64, i64)> {
        match self.only_term()? {
            (coefficient, Atom::Dim(dim)) => Some((dim, coefficient, self.constant)),
            _ => None,
        }
    }

    pub(crate) fn as_axis(&self) -> Option<usize> {
        match self.as_atom()? {
            Atom::Axis(number, _) => Some(*number),
            _ => None,
        }
    }

    fn as_atom(&self) -> Option<&Atom> {
        self.only_term().filter(|&(coefficient, _)| coefficient == 1 && self.constant == 0).map(|(_, atom)| atom)
    }

    fn only_term(&self) -> Option<(i64, &Atom)> {
        match &self.terms[..] {
            [Term { factors, coefficient }] if factors.len() == 1 => Some((*coefficient, &factors[0])),
            _ => None,
        }
    }

    pub fn mentions(&self, dim: &Dim) -> bool {
        self.terms.iter().flat_map(|term| &term.factors).any(|atom| match atom {
            Atom::Dim(own) => **own == *dim,
            Atom::Axis(..) => false,
            Atom::Nested(_, sides) => sides.iter().any(|side| side.mentions(dim)),
        })
    }

    pub(crate) fn axes(&self) -> Axes {
        self.terms.iter().fold(0, |axes, term| axes | term.axes())
    }

    /// No value is below the first or above the second.
    pub fn range(&self) -> (i64, i64) {
        self.terms.iter().fold((self.constant, self.constant), |(low, high), term| {
            let (least, most) = term.factors.iter().fold((term.coefficient, term.coefficient), |(a, b), atom| {
                let (c, d) = atom.range();
                extremes([a.saturating_mul(c), a.saturating_mul(d), b.saturating_mul(c), b.saturating_mul(d)])
            });
            (low.saturating_add(least), high.saturating_add(most))
        })
    }

    /// No value is above this.
    pub fn bound(&self) -> i64 {
        self.range().1
    }

    /// The value of an expression without axes, given each dimension by its index.
    pub fn evaluate(&self, dim_value: &dyn Fn(&Dim) -> i64) -> i64 {
        let constant = self.replace(&|atom| match atom {
            Atom::Dim(dim) => Some(dim_value(dim).into()),
            _ => None,
        });
        constant.as_constant().expect("a size has no axes")
    }

    /// Puts an expression in place of each axis for which `replacement` has one.
    pub(crate) fn substitute(&self, replacement: &dyn Fn(usize) -> Option<Size>) -> Size {
        self.replace(&|atom| match atom {
            Atom::Axis(number, _) => replacement(*number),
            _ => None,
        })
    }

    /// Gives each tensor of indices that is looked up a new number.
    pub(crate) fn renumber_lookups(&self, number: &dyn Fn(usize) -> usize) -> Size {
        self.replace(&|atom| match atom {
            Atom::Nested(Nesting::Lookup(old), sides) => {
                Some(sides[0].renumber_lookups(number).looked_up(number(*old), &sides[1]))
            }
            _ => None,
        })
    }

    fn replace(&self, replacement: &dyn Fn(&Atom) -> Option<Size>) -> Size {
        let replace_atom = |atom: &Atom| {
            replacement(atom).unwrap_or_else(|| match atom {
                Atom::Nested(nesting, sides) => {
                    sides[0].replace(replacement).nest(*nesting, &sides[1].replace(replacement))
                }
                _ => atom.clone().into(),
            })
        };
        self.terms.iter().fold(self.constant.into(), |sum: Size, term| {
            sum + term.factors.iter().fold(term.coefficient.into(), |product: Size, atom| product * replace_atom(atom))
        })
    }

    /// The change for each step along `axis`, if that depends on no axis.
    pub(crate) fn stride(&self, axis: usize) -> Option<Size> {
        let mut stride = Vec::new();
        for term in self.terms.iter().filter(|term| term.axes() & 1 << axis != 0) {
            let mut rest = term.clone();
            rest.factors.remove(term.factors.iter().position(|atom| matches!(atom, Atom::Axis(n, _) if *n == axis))?);
            if rest.axes() != 0 {
                return None;
            }
            stride.push(rest);
        }
        Some(Size::from_terms(stride, 0))
    }

    /// Whether each step along `axis` adds one, except where a clamp holds it still.
    pub(crate) fn is_clamped_run(&self, axis: usize) -> bool {
        let along = self.terms.iter().filter(|term| term.axes() & 1 << axis != 0).cloned().collect();
        matches!(Size::from_terms(along, 0).as_atom(),
            Some(Atom::Nested(Nesting::Clamp, sides)) if sides[0].stride(axis) == Some(Size::ONE))
    }

    fn from_terms(mut terms: Vec<Term>, mut constant: i64) -> Size {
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
    fn all_terms(&self) -> impl Iterator<Item = Term> {
        let constant = (self.constant != 0).then(|| Term { factors: Vec::new(), coefficient: self.constant });
        self.terms.iter().cloned().chain(constant)
    }
}

impl Term {
    fn axes(&self) -> Axes {
        self.factors.iter().fold(0, |axes, atom| axes | atom.axes())
    }
}

impl Atom {
    fn axes(&self) -> Axes {
        match self {
            Atom::Dim(_) => 0,
            Atom::Axis(number, _) => 1 << number,
            Atom::Nested(_, sides) => sides[0].axes(),
        }
    }

    fn range(&self) -> (i64, i64) {
        match self {
            Atom::Dim(dim) => (1, dim.bound),
            Atom::Axis(_, extent) => (0, extent.bound() - 1),
            Atom::Nested(Nesting::Remainder | Nesting::Clamp | Nesting::Lookup(_), sides) => (0, sides[1].bound() - 1),
            Atom::Nested(Nesting::Quotient, sides) => {
                let ((a, b), (c, d)) = (sides[0].range(), sides[1].range());
                let (c, d) = (c.max(1), d.max(1));
                extremes([a.div_euclid(c), a.div_euclid(d), b.div_euclid(c), b.div_euclid(d)])
            }
        }
    }
}

fn extremes([a, b, c, d]: [i64; 4]) -> (i64, i64) {
    (a.min(b).min(c).min(d), a.max(b).max(c).max(d))
}

impl From<i64> for Size {
    fn from(constant: i64) -> Size {
        Size { terms: Vec::new(), constant }
    }
}

impl From<Atom> for Size {
    fn from(atom: Atom) -> Size {
        Size { terms: vec![Term { factors: vec![atom], coefficient: 1 }], constant: 0 }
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
    fn as_size(&self) -> std::borrow::Cow<'_, Size>;
}

impl AsSize for Size {
    fn as_size(&self) -> std::borrow::Cow<'_, Size> {
        std::borrow::Cow::Borrowed(self)
    }
}

impl AsSize for i64 {
    fn as_size(&self) -> std::borrow::Cow<'_, Size> {
        std::borrow::Cow::Owned((*self).into())
    }
}
