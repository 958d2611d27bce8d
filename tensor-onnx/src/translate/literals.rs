//! Prints constants.

use crate::Element;
use crate::weights::Literal;

/// Exporters write a number beyond this for "to the end".
const ENDLESS: f64 = (1u64 << 62) as f64;

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(", "))
}

/// Every float is computed as an `f32`.
pub fn type_name(element: Element) -> String {
    format!("{:?}", if element.is_float() { "float" } else { element.name() })
}

pub fn float(number: f32) -> String {
    match number {
        f32::INFINITY => "f32::INFINITY".into(),
        f32::NEG_INFINITY => "f32::NEG_INFINITY".into(),
        _ if number.is_nan() => "f32::NAN".into(),
        _ => format!("{number:?}"),
    }
}

/// The nearest `i32`.
pub fn integer(number: f64) -> String {
    match number as i32 {
        i32::MAX => "i32::MAX".into(),
        i32::MIN => "i32::MIN".into(),
        whole => whole.to_string(),
    }
}

/// The first of its integers that `integer` would change the meaning of.
pub fn unfit(literal: &Literal) -> Option<f64> {
    let is_unfit = |&number: &f64| f64::from(number as i32) != number && number.abs() < ENDLESS;
    literal.numbers.iter().copied().filter(|_| literal.element == Element::Int64).find(is_unfit)
}

/// A number, or a flat list of them, for an input that sets a shape or an option.
pub fn setting(Literal { element, shape, numbers }: &Literal) -> String {
    let print = |&number: &f64| match element {
        Element::Bool => (number != 0.0).to_string(),
        _ if element.is_float() => float(number as f32),
        _ => integer(number),
    };
    if shape.is_empty() { print(&numbers[0]) } else { list(numbers.iter().map(print)) }
}

/// No tensor is empty in the language, so `None` stands for one.
pub fn tensor(literal: &Literal) -> String {
    let (numbers, element) = (setting(literal), type_name(literal.element));
    match &literal.shape[..] {
        _ if literal.numbers.is_empty() => "None".into(),
        [] if literal.element.is_float() => numbers,
        [] | [_] => format!("onnx::constant({numbers}, {element})"),
        shape => format!("onnx::constant({numbers}, {element}).reshape({shape:?})"),
    }
}
