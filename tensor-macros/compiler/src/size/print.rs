//! Sizes as text, for people and as code.

use super::{Atom, Nesting, Size};
use std::fmt;

impl Size {
    /// An expression that Rust and C read alike, over signed `d0, d1, …` and `i0, i1, …`. It calls
    /// `quotient` and `remainder` on values that are not negative, and otherwise `floor_quotient`,
    /// `floor_remainder` and `clamp`. It reads tensors of indices `p0, p1, …` through `lookup`.
    pub fn code(&self) -> String {
        self.code_with(&|number| number.to_string())
    }

    /// As `code`, but `number_text` prints all numbers except those of divisors, which are much quicker as constants.
    pub fn code_with(&self, number_text: &dyn Fn(u64) -> String) -> String {
        let code = |size: &Size| size.code_with(number_text);
        self.render(number_text, &|atom| match atom {
            Atom::Dim(dim) => format!("d{}", dim.index),
            Atom::Axis(number, _) => format!("i{number}"),
            Atom::Nested(nesting, sides) => {
                let function = match (nesting, sides[0].range().0 >= 0) {
                    (Nesting::Quotient, true) => "quotient",
                    (Nesting::Quotient, false) => "floor_quotient",
                    (Nesting::Remainder, true) => "remainder",
                    (Nesting::Remainder, false) => "floor_remainder",
                    (Nesting::Clamp, _) => return format!("clamp({}, {})", code(&sides[0]), code(&sides[1])),
                    (Nesting::Minimum, _) => {
                        let excess = &sides[0] - &sides[1];
                        return format!("({} - clamp({}, {}))", sides[0].code(), excess.code(), excess.bound() + 1);
                    }
                    (Nesting::Lookup(tensor), _) => {
                        return format!("lookup(p{tensor}, {}, {})", code(&sides[0]), code(&sides[1]));
                    }
                };
                format!("{function}({}, {})", code(&sides[0]), sides[1].code())
            }
        })
    }

    fn render(&self, number_text: &dyn Fn(u64) -> String, atom_text: &dyn Fn(&Atom) -> String) -> String {
        let mut text = String::new();
        for term in self.all_terms() {
            let magnitude = term.coefficient.unsigned_abs();
            let number = (magnitude != 1 || term.factors.is_empty()).then(|| number_text(magnitude));
            text += match (text.is_empty(), term.coefficient < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            text += &number.into_iter().chain(term.factors.iter().map(atom_text)).collect::<Vec<_>>().join(" * ");
        }
        if text.is_empty() { "0".into() } else { text }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let grouped = |size: &Size| match size.as_atom().is_some() || size.terms.is_empty() {
            true => size.to_string(),
            false => format!("({size})"),
        };
        f.write_str(&self.render(&|number| number.to_string(), &|atom| match atom {
            Atom::Dim(dim) => dim.name.clone(),
            Atom::Axis(number, _) => format!("i{number}"),
            Atom::Nested(Nesting::Quotient, sides) => format!("({} / {})", grouped(&sides[0]), grouped(&sides[1])),
            Atom::Nested(Nesting::Remainder, sides) => format!("({} % {})", grouped(&sides[0]), grouped(&sides[1])),
            Atom::Nested(Nesting::Clamp, sides) => format!("clamp({}, {})", sides[0], sides[1]),
            Atom::Nested(Nesting::Minimum, sides) => format!("{}.min({})", grouped(&sides[0]), sides[1]),
            Atom::Nested(Nesting::Lookup(tensor), sides) => format!("p{tensor}[{}]", sides[0]),
        }))
    }
}

/// Prints as `[B, 784]`.
pub struct ShapeText<'a>(pub &'a [Size]);

impl fmt::Display for ShapeText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "[{}]", self.0.iter().map(Size::to_string).collect::<Vec<_>>().join(", "))
    }
}
