//! The exact values of a quantised weight, and of its products.

use crate::graph::opaque::Array;
use tensor_abi::{GROUP, INTEGER_OFFSET, Lines, Quantization};

pub(super) fn element(quantization: Quantization, inputs: &[&Array], [line, k]: [usize; 2]) -> f64 {
    let word = inputs[0].at(&[line, k / quantization.codes_in_a_word()]);
    let group = if quantization.lines == Lines::Filters { 0 } else { k / GROUP };
    f64::from(quantization.code(word as u32, k)) * inputs[1].at(&[line, group])
}

pub(super) fn product(quantization: Quantization, inputs: &[&Array], [row, column]: [usize; 2]) -> f64 {
    let term = |k: usize| {
        let word = inputs[1].at(&[k / quantization.codes_in_a_word(), column]);
        let (lhs, code) = (inputs[0].at(&[row, k]), f64::from(quantization.code(word as u32, k)));
        match inputs[2..] {
            _ if quantization.lines == Lines::Filters => lhs * code,
            [scales] => lhs * code * scales.at(&[k / GROUP, column]),
            [scales, lhs_scales, corrections] => {
                let biased = f64::from(lhs as u8 as i8) * (code + f64::from(quantization.bias()));
                let share = (corrections.at(&[row, k / GROUP]) - f64::from(INTEGER_OFFSET.to_bits())) / GROUP as f64;
                (biased + share) * scales.at(&[k / GROUP, column]) * lhs_scales.at(&[row, k / GROUP])
            }
            _ => unreachable!("a quantised matmul has one table or three"),
        }
    };
    (0..inputs[0].shape[1]).map(term).sum()
}
