//! Rounds a matrix to signed bytes, with a scale for each group of a row, for the CPU's quantised matmuls.
//!
//! The same in ordinary nodes takes three times as long, since each group's maximum and sum would cross a vector's lanes.

use crate::emit::cpu::instruction::{pointer, unsigned};
use crate::graph::opaque::{Array, Code, Cost, Routine, Views};
use crate::graph::{DType, Type};
use crate::size::Size;
use tensor_abi::{Backend, GROUP, INTEGER_OFFSET, SMALLEST_SCALE};

/// Gives the bytes as `u8`, with zeros up to whole groups, and then the scales. The corrections for weights of four bits and
/// of eight follow: the bits of `INTEGER_OFFSET`, less each group's sum times the bias of the weight's codes.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct RoundGroups;

impl Routine for RoundGroups {
    fn name(&self) -> &'static str {
        "round to bytes"
    }

    fn results(&self, operands: &[Type]) -> Option<Vec<Type>> {
        let [Type { shape, dtype: DType::F32 }] = operands else { return None };
        let [rows, length] = shape.as_array()?;
        let groups = length.quotient_up(GROUP as i64);
        let of = |columns: Size, dtype| Type { shape: vec![rows.clone(), columns], dtype };
        let tables = [DType::F32, DType::I32, DType::I32].map(|dtype| of(groups.clone(), dtype));
        Some([&[of(&groups * GROUP as i64, DType::U8)][..], &tables].concat())
    }

    fn evaluate(&self, operands: &[&Array]) -> Vec<Vec<f64>> {
        let mut results = vec![Vec::new(); 4];
        for group in operands[0].elements.chunks(operands[0].shape[1]).flat_map(|row| row.chunks(GROUP)) {
            let scale = group.iter().fold(f64::from(SMALLEST_SCALE), |most, x| most.max(x.abs() / 127.0));
            let whole = (0..GROUP).map(|at| group.get(at).map_or(0.0, |x| (x / scale).round_ties_even()));
            results[0].extend(whole.clone().map(|whole| f64::from(whole as i8 as u8)));
            results[1].push(scale);
            let sum: f64 = whole.sum();
            results[2].push(f64::from(INTEGER_OFFSET.to_bits()) - 8.0 * sum);
            results[3].push(f64::from(INTEGER_OFFSET.to_bits()) - 128.0 * sum);
        }
        results
    }

    fn cost(&self, views: &Views) -> Cost {
        let axes = views.inputs[0].shape.clone();
        Cost { work: Size::product(&axes) * 4, operations: Some(Size::product(&axes) * 2), axes }
    }

    fn code(&self, Views { inputs, results }: &Views, backend: Backend) -> Code {
        assert_eq!(backend, Backend::Cpu, "only the CPU multiplies bytes");
        let [rows, length] = [0, 1].map(|axis| unsigned(&inputs[0].shape[axis].code()));
        let (source, row_stride) = (pointer(inputs[0].operand, &inputs[0].offset), inputs[0].strides[0].code());
        let [bytes, scales, of_four, of_eight] = [0, 1, 2, 3].map(|position| match &results[position] {
            Some(view) => pointer(view.operand, &view.offset),
            None => "::core::ptr::null_mut()".into(),
        });
        let statements = format!(
            "let rounding = RoundGroups {{\n    rows: {rows},\n    length: {length},\n    source: {source},\n    row_stride: {row_stride},\n    \
             bytes: {bytes},\n    scales: {scales},\n    corrections: [{of_four}, {of_eight}],\n}};\nrounding.run(call);\n"
        );
        Code::Cpu { statements, scratch_bytes: "0".into() }
    }
}
