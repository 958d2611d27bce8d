//! Evaluates model code. Constants are computed, calls and loops are unrolled, and each operation on
//! a tensor adds nodes to the graph.

mod aliases;
mod arguments;
mod assertion;
mod assigning;
mod blame;
mod blend;
mod block;
mod builtin;
mod call;
mod conform;
mod counted;
mod custom_gradient;
mod discarding;
mod expr;
mod foreign;
mod gradients;
mod handles;
mod index;
mod inline;
mod instances;
mod integers;
mod interface;
mod known;
mod limits;
mod lookup;
mod modes;
mod operators;
mod optimizers;
mod recovery;
mod scan;
mod sizes;
mod slicing;
mod sparse;
mod state;
mod statement;
mod unknown;
mod value;

pub use arguments::Arguments;
pub use blame::{Callee, at_argument};
pub use block::BlockRef;
pub use builtin::{Builtins, Definition, define};
pub use integers::{Sum, are_wide_integers};
pub use interface::{Interface, SlotRange, Training};
pub use sizes::integer;
pub use slicing::Overhangs;
pub use value::{Range, Value};

use crate::diagnostic::{Fault, Locate, Result, refuse};
use crate::items::Items;
use crate::origin::Origin;
use limits::MAX_CALL_DEPTH;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use syn::{Expr, ItemConst};
use tensor_compiler::graph::ranges::Ranges;
use tensor_compiler::graph::{self, Graph};
use tensor_compiler::size::Size;

pub struct Evaluator<'a> {
    pub items: &'a Items,
    builtins: &'static Builtins,
    pub graph: Graph,
    pub interface: Interface,
    pub overhangs: Overhangs,
    /// Whether any code has asked for the mode, and found it to be training.
    pub has_seen_training: bool,
    ranges: Ranges,
    counted: counted::Counted,
    /// The `bool` tensors that depend only on sizes, each as a size that is 1 or 0.
    indicators: HashMap<graph::Value, Size>,
    state: state::State,
    frames: Vec<Frame>,
    constants: HashMap<(Origin, String), Value>,
    /// The constants that are being evaluated.
    unfinished: Vec<(Origin, String)>,
    assertions: BTreeMap<String, Rc<[Expr]>>,
    /// How many writes, assignments and assertions there have been.
    effects: usize,
    steps: usize,
    nesting: usize,
    /// The body of each `scan` or backward function that is being evaluated, from the outermost in.
    iterations: Vec<scan::Iteration>,
}

/// One call's variables.
struct Frame {
    origin: Origin,
    variables: Vec<Variable>,
    training: bool,
    /// The free function that the code is written in.
    function: Option<syn::Ident>,
    /// Const parameters that take their values from the types that mention them. They hide the module's constants.
    inferred: Vec<String>,
}

impl Frame {
    fn new(origin: Origin, variables: Vec<Variable>, training: bool) -> Frame {
        Frame { origin, variables, training, function: None, inferred: Vec::new() }
    }
}

/// Closures share the variables that they capture, so assignments reach both sides.
#[derive(Clone)]
pub struct Variable {
    name: String,
    value: Rc<RefCell<Value>>,
    mutable: bool,
}

/// Why an expression has no value.
pub enum Stop {
    Fault(Fault),
    Return(Value),
    Break,
    Continue,
}

type Flow<T = Value> = Result<T, Stop>;

impl<T: Into<Fault>> From<T> for Stop {
    fn from(fault: T) -> Stop {
        Stop::Fault(fault.into())
    }
}

impl Stop {
    pub fn into_fault(self) -> Fault {
        match self {
            Stop::Fault(fault) => fault,
            Stop::Return(_) => String::from("`return` belongs inside a function").into(),
            Stop::Break | Stop::Continue => String::from("`break` and `continue` belong inside a `for`").into(),
        }
    }
}

impl<T> Locate for Flow<T> {
    fn at(self, place: &dyn quote::ToTokens) -> Self {
        self.map_err(|stop| if let Stop::Fault(fault) = stop { Stop::Fault(fault.at(place)) } else { stop })
    }
}

impl<'a> Evaluator<'a> {
    /// An evaluator that first looks names up in the module `origin`.
    pub fn new(items: &'a Items, builtins: &'static Builtins, origin: Origin) -> Self {
        Evaluator {
            items,
            builtins,
            ranges: Ranges::default(),
            graph: Graph::default(),
            interface: Interface::default(),
            overhangs: Overhangs::default(),
            has_seen_training: false,
            counted: counted::Counted::default(),
            indicators: HashMap::new(),
            state: state::State::default(),
            frames: vec![Frame::new(origin, Vec::new(), false)],
            constants: HashMap::new(),
            unfinished: Vec::new(),
            assertions: BTreeMap::new(),
            effects: 0,
            steps: 0,
            nesting: 0,
            iterations: Vec::new(),
        }
    }

    /// Evaluates an expression that stands outside any function's body.
    pub fn constant(&mut self, expr: &Expr) -> Result<Value> {
        self.eval(expr).map_err(Stop::into_fault).at(expr)
    }

    pub fn module_constant(&mut self, origin: Origin, item: &ItemConst) -> Result<Value> {
        let (name, key) = (&item.ident, (origin, item.ident.to_string()));
        if let Some(value) = self.constants.get(&key) {
            return Ok(value.clone());
        }
        if self.unfinished.contains(&key) {
            refuse!("the value of `{name}` depends on itself");
        }
        self.enter(origin, Vec::new())?;
        self.unfinished.push(key.clone());
        let value = self.constant(&item.expr).and_then(|value| {
            let value = self.conform(value, &item.ty, &format!("`{name}`"))?;
            if !value.is_constant() {
                refuse!(
                    "a constant is a number, a `bool`, a string, or an array or tuple of those, not {}",
                    self.describe(&value)
                );
            }
            Ok(value)
        });
        self.unfinished.pop();
        let value = self.leave(value.at(&item.expr))?;
        self.constants.insert(key, value.clone());
        Ok(value)
    }

    /// Starts a call's frame, in the caller's mode. Each success is paired with a `leave`.
    pub fn enter(&mut self, origin: Origin, variables: Vec<Variable>) -> Result<()> {
        // The library's recursion ends, so the error waits for the user's own call.
        if self.frames.len() > MAX_CALL_DEPTH && origin != Origin::Library {
            refuse!(finally "this nests more than {MAX_CALL_DEPTH} deep; calls and blocks are inlined, so recursion must end");
        }
        self.frames.push(Frame::new(origin, variables, self.training()));
        Ok(())
    }

    /// Ends a call's frame. An error that leaves the library or imported code will point at the user's call instead.
    pub fn leave<T>(&mut self, result: Result<T>) -> Result<T> {
        let frame = self.frames.pop().expect("a frame was entered");
        result.map_err(|fault| fault.leaving(frame.origin))
    }

    pub fn origin(&self) -> Origin {
        self.frame().origin
    }

    pub fn training(&self) -> bool {
        self.frame().training
    }

    pub fn set_training(&mut self, training: bool) {
        self.frame_mut().training = training;
    }

    pub fn define(&mut self, name: &str, value: Value, mutable: bool) {
        self.frame_mut().variables.push(Variable { name: name.into(), value: Rc::new(RefCell::new(value)), mutable });
    }

    /// Whether `name` is a variable or a constant here.
    pub fn knows(&self, name: &str) -> bool {
        let is_hidden = self.frame().inferred.iter().any(|inferred| inferred == name);
        self.variable(name).is_some() || !is_hidden && self.items.constant(name, self.origin()).is_some()
    }

    fn variable(&self, name: &str) -> Option<&Variable> {
        self.frame().variables.iter().rev().find(|variable| variable.name == name)
    }

    /// Attributes the nodes that follow to the line of `span`, if that is in the user's file.
    fn mark_line(&mut self, span: proc_macro2::Span) {
        let is_in_file = match self.origin() {
            Origin::User => true,
            Origin::Library => false,
            Origin::Imported(_) => span.file() == self.items.file,
        };
        if is_in_file {
            self.graph.provenance.line = span.start().line as u32;
        }
    }

    fn frame(&self) -> &Frame {
        self.frames.last().expect("the first frame stays")
    }

    fn frame_mut(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the first frame stays")
    }
}
