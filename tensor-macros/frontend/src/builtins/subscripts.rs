//! Reads the equation of an `einsum`.

use crate::diagnostic::{Result, refuse};
use crate::eval::{Definition, Evaluator, Value, define};
use std::collections::BTreeMap;
use tensor_compiler::graph::broadcast_shapes;
use tensor_compiler::size::{ShapeText, Size};

pub const FOR_THE_LIBRARY: &[Definition] = &[define("subscripts", "equation shapes", subscripts)];

/// The name of an axis. Labels sort in the order that the result has if the equation leaves it out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// One of the dimensions of a `...`, whose last is -1.
    Elided(isize),
    Letter(char),
}

/// Gives each operand's labels, the result's, and each label's size. A label is its position among those sizes.
fn subscripts(_: &mut Evaluator, arguments: &[Value]) -> Result<Value> {
    let equation = arguments[0].as_text()?.replace(' ', "");
    let shapes = arguments[1].as_list()?.iter().map(Value::as_sizes).collect::<Result<Vec<_>>>()?;
    let (terms, result) = equation.split_once("->").map_or((&*equation, None), |(terms, result)| (terms, Some(result)));
    let terms: Vec<&str> = terms.split(',').collect();
    if terms.len() != shapes.len() {
        refuse!("{equation:?} needs a list of {} operands, but it has {}", terms.len(), shapes.len());
    }
    let (mut inputs, mut sizes) = (Vec::new(), BTreeMap::new());
    for (term, shape) in terms.into_iter().zip(&shapes) {
        let term_labels = labels(term, shape.len().saturating_sub(term.replace("...", "").len()))?;
        if term_labels.len() != shape.len() {
            refuse!("{term:?} does not have one letter for each dimension of {}", ShapeText(shape));
        }
        for (&label, size) in term_labels.iter().zip(shape) {
            let known = sizes.entry(label).or_insert(Size::ONE);
            let Ok(mut common) = broadcast_shapes(&[std::slice::from_ref(known), std::slice::from_ref(size)]) else {
                refuse!("in {term:?} of shape {}, {size} should be {known} as in an earlier operand", ShapeText(shape))
            };
            *known = common.remove(0);
        }
        inputs.push(term_labels);
    }
    let is_elided = |label: &Label| matches!(label, Label::Elided(_));
    let is_single = |label: &Label| inputs.iter().filter(|operand| operand.contains(label)).count() == 1;
    let output = match result {
        Some(term) => labels(term, sizes.keys().copied().filter(is_elided).count())?,
        None => sizes.keys().copied().filter(|label| is_elided(label) || is_single(label)).collect(),
    };
    if let Some(Label::Letter(letter)) = output.iter().find(|label| !sizes.contains_key(label)) {
        refuse!("the result of {equation:?} has `{letter}`, but no operand does");
    }
    let numbered = |term_labels: &Vec<Label>| {
        Value::List(term_labels.iter().map(|label| Value::int(sizes.range(..label).count())).collect())
    };
    let (inputs, output) = (Value::List(inputs.iter().map(numbered).collect()), numbered(&output));
    Ok(Value::List([inputs, output, Value::List(sizes.into_values().map(Value::Int).collect())].into()))
}

/// A `...` in `term` stands for `elided` dimensions.
fn labels(term: &str, elided: usize) -> Result<Vec<Label>> {
    let ((before, after), elided) = term.split_once("...").map_or(((term, ""), 0), |sides| (sides, elided as isize));
    for letter in before.chars().chain(after.chars()) {
        if !letter.is_ascii_alphabetic() {
            refuse!("subscripts are letters, with at most one `...`, but these are {term:?}");
        }
        if term.matches(letter).count() > 1 {
            refuse!("{term:?} has `{letter}` twice; take the diagonal first, as in `x.diagonal()`");
        }
    }
    let middle = (-elided..0).map(Label::Elided);
    Ok(before.chars().map(Label::Letter).chain(middle).chain(after.chars().map(Label::Letter)).collect())
}
