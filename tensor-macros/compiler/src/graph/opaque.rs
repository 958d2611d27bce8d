//! The seam for kernels that the compiler calls without looking inside them.
//!
//! A [`Routine`] says all that the passes, the interpreter and the emitters need. `routines/` has the implementations.

use super::{DType, Graph, Op, Type, Value};
use crate::size::Size;
use std::any::Any;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;
use tensor_abi::Backend;

/// An opaque kernel. It reads its operands and writes its results through strides, with the last axis contiguous.
pub trait Routine: Debug + Comparable {
    fn name(&self) -> &'static str;

    /// The types of the results, or `None` if the routine does not take such operands.
    fn results(&self, operands: &[Type]) -> Option<Vec<Type>>;

    /// Adds the nodes that give each operand's gradient, from the `gradients` of the results of `call`. An operand
    /// that gets `None` takes its gradient from the call's definition.
    fn gradient(&self, _graph: &mut Graph, _call: Value, _gradients: &[Option<Value>]) -> Option<Vec<Option<Value>>> {
        None
    }

    /// Each result's elements in `f64`, for the interpreter.
    fn evaluate(&self, operands: &[&Array]) -> Vec<Vec<f64>>;

    /// Whether `#[check]` tests that operand. A mask, for one, is infinite on purpose.
    fn needs_finite(&self, _operand: usize) -> bool {
        true
    }

    /// Whether autocast may round that operand to a narrow float. The results' types may follow from the operands'.
    fn may_round(&self, _operand: usize) -> bool {
        false
    }

    /// Adds nodes that suit `backend` better than this call does, and gives a tuple with the same results. The `operands`
    /// are legal, and the new nodes must be too. So many of the call's results are used.
    fn rewrite(
        &self,
        _graph: &mut Graph,
        _operands: &[Value],
        _used_results: usize,
        _backend: Backend,
    ) -> Option<Value> {
        None
    }

    fn runs_on(&self, _backend: Backend) -> bool {
        true
    }

    fn cost(&self, views: &Views) -> Cost;

    /// The statements that run the routine. They may name the views' operands as `p0, p1, …`, and
    /// the dimensions in their sizes.
    fn code(&self, views: &Views, backend: Backend) -> Code;
}

/// Elements in row-major order.
pub struct Array {
    pub shape: Vec<usize>,
    pub elements: Vec<f64>,
}

/// Where a routine finds its tensors.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Views {
    pub inputs: Vec<View>,
    /// A result that nothing needs has no view.
    pub results: Vec<Option<View>>,
}

/// A tensor within one of a kernel's operands. The offset and the strides count elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub operand: usize,
    pub dtype: DType,
    pub shape: Vec<Size>,
    pub offset: Size,
    pub strides: Vec<Size>,
}

pub struct Cost {
    /// The sizes that a printed plan shows. Their product bounds every index that the routine computes.
    pub axes: Vec<Size>,
    /// The number of multiply-adds, which decides whether threads share a call.
    pub work: Size,
    /// The floating-point operations that a profile counts, unless they depend on values.
    pub operations: Option<Size>,
}

pub enum Code {
    /// Rust that each thread runs, with its `call`. `scratch_bytes` is a constant expression.
    Cpu { statements: String, scratch_bytes: String },
    /// CUDA C that each thread of `blocks` blocks runs, with `shared_bytes` at the `u8* shared`, which is aligned to 128.
    Cuda { statements: String, blocks: i64, shared_bytes: i64 },
}

/// A call of a routine. The node's inputs are the operands, and then a definition of each of its first results.
///
/// A definition computes the same from the same operands with other nodes. It is the oracle for the routine, and
/// gives the derivatives that the routine does not. Kernels never compute it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Opaque {
    pub routine: AnyRoutine,
    pub operands: usize,
    pub results: Vec<Type>,
}

impl Graph {
    /// Whether `backend` has code for every routine that the graph needs.
    pub fn runs_on(&self, backend: Backend) -> bool {
        self.values().zip(self.live()).filter(|(_, is_live)| *is_live).all(|(value, _)| match &self[value].op {
            Op::Opaque(opaque) => opaque.routine.runs_on(backend),
            Op::Scan(scan) => scan.body.runs_on(backend),
            _ => true,
        })
    }
}

/// Lets CSE and the sharing of code compare routines of any types.
pub trait Comparable: Any {
    fn equals(&self, other: &dyn Any) -> bool;
    fn hash_into(&self, state: &mut dyn Hasher);
}

impl<T: Any + Eq + Hash> Comparable for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn hash_into(&self, mut state: &mut dyn Hasher) {
        self.hash(&mut state);
    }
}

#[derive(Clone, Debug)]
pub struct AnyRoutine(pub(super) Rc<dyn Routine>);

impl Deref for AnyRoutine {
    type Target = dyn Routine;

    fn deref(&self) -> &dyn Routine {
        &*self.0
    }
}

impl PartialEq for AnyRoutine {
    fn eq(&self, other: &AnyRoutine) -> bool {
        (*self.0).equals(&*other.0)
    }
}

impl Eq for AnyRoutine {}

impl Hash for AnyRoutine {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (*self.0).hash_into(state);
    }
}
