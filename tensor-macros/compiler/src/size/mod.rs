//! Integer expressions over bounded dimensions and loop axes, in a canonical polynomial form.
//!
//! One type serves for a tensor's sizes and for a kernel's indices. Equal forms are equal for all
//! values, which is how shapes are checked and how fusion proves that two accesses coincide.

mod arithmetic;
mod divide;
mod extremes;
mod index;
mod print;
mod range;
mod search;
#[cfg(test)]
mod tests;

pub use print::ShapeText;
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
    /// An operation whose right side has no axes, and is positive except in a minimum.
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
    /// The lesser of the two sides, neither of which has axes.
    Minimum,
}

/// A set of axis numbers.
pub type Axes = u64;

impl Size {
    pub const ZERO: Size = Size { terms: Vec::new(), constant: 0 };
    pub const ONE: Size = Size { terms: Vec::new(), constant: 1 };

    pub fn dim(dim: Dim) -> Size {
        if dim.bound == 1 { Size::ONE } else { Atom::Dim(Rc::new(dim)).into() }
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

    /// How many atoms the expression is written with.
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
            Atom::Dim(other) => **other == *dim,
            Atom::Axis(..) => false,
            Atom::Nested(_, sides) => sides.iter().any(|side| side.mentions(dim)),
        })
    }

    /// The value of an expression without axes, given each dimension by its index.
    pub fn evaluate(&self, dim_value: &dyn Fn(&Dim) -> i64) -> i64 {
        let constant = self.replace(&|atom| match atom {
            Atom::Dim(dim) => Some(dim_value(dim).into()),
            _ => None,
        });
        constant.as_constant().expect("a size has no axes")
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
