//! What only a kernel's indices have: loop axes, strides along them, and lookups.

use super::{Atom, Axes, Nesting, Size, Term};
use std::rc::Rc;

impl Size {
    /// A loop variable over `0..extent`.
    pub(crate) fn axis(number: usize, extent: &Size) -> Size {
        if extent.is(1) { Size::ZERO } else { Atom::Axis(number, Rc::new(extent.clone())).into() }
    }

    /// One loop variable for each axis of `shape`.
    pub(crate) fn point(shape: &[Size]) -> Vec<Size> {
        shape.iter().enumerate().map(|(axis, extent)| Size::axis(axis, extent)).collect()
    }

    pub(crate) fn as_axis(&self) -> Option<usize> {
        match self.as_atom()? {
            Atom::Axis(number, _) => Some(*number),
            _ => None,
        }
    }

    pub(crate) fn axes(&self) -> Axes {
        self.terms.iter().fold(0, |axes, term| axes | term.axes())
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

    /// Calls `visit` with the tensor's number and the address of each lookup in the expression.
    pub(crate) fn for_each_lookup(&self, visit: &mut dyn FnMut(usize, &Size)) {
        self.for_each_atom(&mut |atom| {
            if let Atom::Nested(Nesting::Lookup(number), sides) = atom {
                visit(*number, &sides[0]);
            }
        });
    }

    /// Calls `visit` with the index of each dimension that the expression's code names.
    pub(crate) fn for_each_dim(&self, visit: &mut dyn FnMut(usize)) {
        self.for_each_atom(&mut |atom| {
            if let Atom::Dim(dim) = atom {
                visit(dim.index);
            }
        });
    }

    /// Whether its code can be evaluated in signed integers of 32 bits.
    pub fn fits_32_bits(&self) -> bool {
        let fits = |size: &Size| <[i64; 2]>::from(size.range()).into_iter().all(|end| i32::try_from(end).is_ok());
        let mut all_fit = fits(self);
        self.for_each_atom(&mut |atom| all_fit &= !matches!(atom, Atom::Nested(_, sides) if !sides.iter().all(fits)));
        all_fit
    }

    fn for_each_atom(&self, visit: &mut dyn FnMut(&Atom)) {
        for atom in self.terms.iter().flat_map(|term| &term.factors) {
            visit(atom);
            if let Atom::Nested(_, sides) = atom {
                sides.iter().for_each(|side| side.for_each_atom(visit));
            }
        }
    }

    pub(crate) fn constant_term(&self) -> i64 {
        self.constant
    }

    /// The expression without its clamps of `index`, which is valid where `index` is in `0..limit`.
    pub(crate) fn unclamped(&self, index: &Size, limit: &Size) -> Size {
        self.replace(&|atom| match atom {
            Atom::Nested(Nesting::Clamp, sides) if sides[0] == *index && sides[1] == *limit => Some(index.clone()),
            _ => None,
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

    /// Whether each step along `axis` adds one, except where a clamp holds the value still.
    pub(crate) fn is_clamped_run(&self, axis: usize) -> bool {
        let along = self.terms.iter().filter(|term| term.axes() & 1 << axis != 0).cloned().collect();
        matches!(Size::from_terms(along, 0).as_atom(),
            Some(Atom::Nested(Nesting::Clamp, sides)) if sides[0].stride(axis) == Some(Size::ONE))
    }
}

impl Term {
    pub(super) fn axes(&self) -> Axes {
        self.factors.iter().fold(0, |axes, atom| axes | atom.axes())
    }
}

impl Atom {
    pub(super) fn axes(&self) -> Axes {
        match self {
            Atom::Dim(_) => 0,
            Atom::Axis(number, _) => 1 << number,
            Atom::Nested(_, sides) => sides[0].axes(),
        }
    }
}
