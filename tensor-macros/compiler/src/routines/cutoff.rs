//! A weighted quantile of each row, which top-k and top-p sampling cut at. It takes a tenth of the time of a sort.

use crate::emit::cpu::instruction::{pointer, unsigned};
use crate::graph::opaque::{Array, Code, Cost, Routine, View, Views};
use crate::graph::{DType, Type};
use crate::size::Size;
use tensor_abi::Backend;

/// Takes budgets `[rows, 1]`, keys `[rows, length]`, and perhaps as many weights, which are otherwise 1. Gives each row's
/// greatest key from which on the weights are above zero and reach the budget, or else minus infinity, as `[rows, 1]`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Cutoff;

impl Routine for Cutoff {
    fn name(&self) -> &'static str {
        "cutoff"
    }

    fn results(&self, operands: &[Type]) -> Option<Vec<Type>> {
        let ([budgets, keys], weights) = operands.split_first_chunk()?;
        let [rows, _] = keys.shape.as_array()?;
        let column = Type { shape: vec![rows.clone(), Size::ONE], dtype: DType::F32 };
        let fit = *budgets == column && keys.dtype == DType::F32 && (weights.is_empty() || weights == [keys.clone()]);
        fit.then(|| vec![column])
    }

    fn evaluate(&self, operands: &[&Array]) -> Vec<Vec<f64>> {
        let (budgets, keys, length) = (&operands[0].elements, &operands[1].elements, operands[1].shape[1]);
        let cutoff = |(row, &budget): (usize, &f64)| {
            let mut order: Vec<usize> = (row * length..(row + 1) * length).filter(|&at| !keys[at].is_nan()).collect();
            order.sort_by(|&one, &other| keys[other].total_cmp(&keys[one]));
            let mut total = 0.0;
            let reaches = |&at: &usize| {
                total += operands.get(2).map_or(1.0, |weights| weights.elements[at]);
                total >= budget && total > 0.0
            };
            order.into_iter().find(reaches).map_or(f64::NEG_INFINITY, |at| keys[at])
        };
        vec![budgets.iter().enumerate().map(cutoff).collect()]
    }

    fn needs_finite(&self, _: usize) -> bool {
        false
    }

    fn cost(&self, views: &Views) -> Cost {
        let axes = views.inputs[1].shape.clone();
        // A search takes about a dozen passes.
        Cost { work: Size::product(&axes) * 48, axes, operations: None }
    }

    fn code(&self, Views { inputs, results }: &Views, backend: Backend) -> Code {
        let (rows, length) = (&inputs[1].shape[0], inputs[1].shape[1].code());
        let views = [inputs.first(), inputs.get(1), inputs.get(2), results[0].as_ref()];
        if backend == Backend::Cuda {
            let row = |view: &View| {
                format!(
                    "p{} + ({} + Index(blockIdx.x) * ({}))",
                    view.operand,
                    view.offset.code(),
                    view.strides[0].code()
                )
            };
            let [budget, keys, weights, target] = views.map(|view| view.map_or("nullptr".into(), row));
            let statements = format!(
                "if (Index(blockIdx.x) >= {}) return;\n\
                 const float found = cutoff::find<{}>(shared, {keys}, {weights}, Index({length}), *({budget}));\n\
                 if (threadIdx.x == 0) *({target}) = found;\n",
                rows.code(),
                inputs.len() == 3
            );
            return Code::Cuda { statements, blocks: rows.bound(), shared_bytes: 4 * tensor_abi::cuda::THREADS as i64 };
        }
        let strided = |view: &View| format!("({}, {})", pointer(view.operand, &view.offset), view.strides[0].code());
        let [budgets, keys, weights, targets] =
            views.map(|view| view.map_or("(::core::ptr::null_mut(), 0)".into(), strided));
        let statements = format!(
            "let cutoff = Cutoff {{\n    rows: {},\n    length: {},\n    budgets: {budgets},\n    keys: {keys},\n    \
             weights: {weights},\n    targets: {targets},\n}};\ncutoff.run(call);\n",
            unsigned(&rows.code()),
            unsigned(&length)
        );
        Code::Cpu { statements, scratch_bytes: "0".into() }
    }
}
