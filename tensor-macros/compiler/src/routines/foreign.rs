//! A call of the user's own Rust function, over slices.

use crate::emit::cpu::instruction::{pointer, unsigned};
use crate::graph::opaque::{Array, Code, Cost, Routine, View, Views};
use crate::graph::{DType, Type};
use crate::size::Size;
use tensor_abi::Backend;

/// Takes vectors. Gives the vector that the function fills, and one `u32` that is 1 if the function panicked.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Foreign {
    /// The function's path from the module of the kernels.
    pub path: String,
    /// For each operand, whether the function gets its one element as a `usize`.
    pub are_sizes: Vec<bool>,
    pub result: Type,
}

impl Routine for Foreign {
    fn name(&self) -> &'static str {
        "rust"
    }

    fn results(&self, operands: &[Type]) -> Option<Vec<Type>> {
        let fit = operands.len() == self.are_sizes.len() && operands.iter().all(|operand| operand.shape.len() == 1);
        fit.then(|| vec![self.result.clone(), Type { shape: vec![Size::ONE], dtype: DType::U32 }])
    }

    fn evaluate(&self, _: &[&Array]) -> Vec<Vec<f64>> {
        panic!("`{}` exists only in the compiled program", self.path)
    }

    fn needs_finite(&self, _: usize) -> bool {
        false
    }

    fn runs_on(&self, backend: Backend) -> bool {
        backend == Backend::Cpu
    }

    fn cost(&self, views: &Views) -> Cost {
        let elements = views.inputs.iter().fold(self.result.shape[0].clone(), |sum, view| sum + &view.shape[0]);
        Cost { axes: vec![elements], work: Size::ONE, operations: None }
    }

    fn code(&self, Views { inputs, results }: &Views, _: Backend) -> Code {
        let start = |view: &View| pointer(view.operand, &view.offset);
        let slice = |view: &View| format!("{}.cast(), {}", start(view), unsigned(&view.shape[0].code()));
        let argument = |(view, &is_size): (&View, &bool)| match is_size {
            true => ("usize".into(), format!("*{} as usize", start(view))),
            false => (format!("&[{}]", view.dtype), format!("::core::slice::from_raw_parts({})", slice(view))),
        };
        let (mut types, mut arguments): (Vec<String>, Vec<String>) =
            inputs.iter().zip(&self.are_sizes).map(argument).collect();
        types.push(format!("&mut [{}]", self.result.dtype));
        // The constant lies outside the `unsafe` block, and its type admits only a safe function that cannot keep the slices.
        let mut statements = format!(
            "let Some(_) = call.share(1, 1) else {{ return }};\nconst FUNCTION: fn({}) = {};\n",
            types.join(", "),
            self.path
        );
        let panics = results[0].as_ref().map_or("false".into(), |result| {
            arguments.push(format!("foreign::zeroed({})", slice(result)));
            format!("foreign::panics(&mut || FUNCTION({}))", arguments.join(", "))
        });
        statements += &format!("let has_panicked = {panics};\n");
        statements.extend(results[1].iter().map(|flag| format!("*{} = has_panicked as u32;\n", start(flag))));
        Code::Cpu { statements, scratch_bytes: "0".into() }
    }
}
