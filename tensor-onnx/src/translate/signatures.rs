//! Finds the operators in the library's text, so that adding one there is all that it takes.
//!
//! An operator's parameters are its inputs in order, and then its attributes. Four more names have a meaning: `inputs`
//! gets all inputs as a list, `opset` the node's, `outputs` their number, and `element_type` that of the first.

use crate::graph::Node;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

/// The operators, in the language. Each `pub fn` is `onnx::` and its name in a model.
pub const LIBRARY: &[&str] = &[
    include_str!("../../library/arithmetic.rs"),
    include_str!("../../library/attention.rs"),
    include_str!("../../library/control.rs"),
    include_str!("../../library/indexing.rs"),
    include_str!("../../library/layers.rs"),
    include_str!("../../library/quantization.rs"),
    include_str!("../../library/recurrent.rs"),
    include_str!("../../library/reductions.rs"),
    include_str!("../../library/resizing.rs"),
    include_str!("../../library/shapes.rs"),
    include_str!("../../library/signals.rs"),
    include_str!("../../library/values.rs"),
    include_str!("../../library/windows.rs"),
];

/// The name of each operator that is supported.
pub fn operators() -> Vec<&'static str> {
    let functions =
        LIBRARY.iter().flat_map(|file| file.split("pub fn ").skip(1)).filter_map(|rest| rest.split('(').next());
    functions.filter(|name| name.starts_with(char::is_uppercase)).chain(["Constant", "Identity"]).collect()
}

pub struct Signature {
    parameters: Vec<&'static str>,
    /// Whether its result is the list of its outputs.
    pub gives_several: bool,
}

impl Signature {
    pub fn takes(&self, name: &str) -> bool {
        self.parameters.contains(&name)
    }

    fn find(operator: &str) -> Option<Signature> {
        let opening = format!("pub fn {operator}(");
        let (parameters, result) = LIBRARY.iter().find_map(|file| file.split_once(&opening))?.1.split_once(") -> ")?;
        let words = parameters.split_whitespace().filter_map(|word| word.strip_suffix(':'));
        Some(Signature { parameters: words.collect(), gives_several: result.starts_with("Outputs") })
    }
}

/// The signatures that have been looked for.
#[derive(Default)]
pub struct Signatures(RefCell<HashMap<String, Option<Rc<Signature>>>>);

impl Signatures {
    pub fn of(&self, node: &Node) -> Option<Rc<Signature>> {
        let is_a_name = |name: &&str| name.starts_with(char::is_uppercase) && name.chars().all(char::is_alphanumeric);
        let operator = Some(node.standard()).filter(is_a_name)?;
        self.0.borrow_mut().entry(operator.into()).or_insert_with(|| Signature::find(operator).map(Rc::new)).clone()
    }
}
