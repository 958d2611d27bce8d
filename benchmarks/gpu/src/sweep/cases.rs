//! The matmuls and convolutions that the sweep times. Each is one matmul kernel, and a sum if its K is split.

use crate::workloads::Precision::{self, Bf16, F32, Tf32};

pub struct Setting {
    pub cases: &'static [Case],
    /// Of the tiles, it takes the first and then one in so many.
    pub tile_step: usize,
    /// A call runs the kernels so many times, so that its own cost does not count.
    pub repeats: usize,
    /// The fastest of so many calls counts.
    pub calls: usize,
}

pub struct Case {
    pub operation: Operation,
    pub precision: Precision,
    /// The numbers of ranges into which K is split. The compiler's own choice is timed too.
    pub splits: &'static [i64],
}

#[derive(Clone, Copy)]
pub enum Operation {
    /// Both operands are read along K.
    Linear { rows: usize, inputs: usize, outputs: usize },
    /// The gradient of a linear layer's weight, which reads both across K.
    LinearGradient { rows: usize, inputs: usize, outputs: usize },
    /// It has a window of 3 by 3, and keeps the image's size and channels.
    Convolution { images: usize, side: usize, channels: usize },
    /// The gradient of such a convolution's weight.
    ConvolutionGradient { images: usize, side: usize, channels: usize },
}
use Operation::{Convolution, ConvolutionGradient, Linear, LinearGradient};

const fn case(precision: Precision, operation: Operation, splits: &'static [i64]) -> Case {
    Case { operation, precision, splits }
}

/// These are layers of the workloads, from those that fill a GPU many times to those that cannot fill it once.
pub const FULL: Setting = Setting {
    cases: &[
        case(Bf16, Linear { rows: 8192, inputs: 768, outputs: 3072 }, &[1]),
        case(Bf16, Linear { rows: 512, inputs: 3072, outputs: 768 }, &[1, 3, 6]),
        case(Bf16, LinearGradient { rows: 8192, inputs: 768, outputs: 768 }, &[1, 4, 14]),
        case(Bf16, Convolution { images: 32, side: 128, channels: 32 }, &[1]),
        case(Bf16, Convolution { images: 64, side: 7, channels: 512 }, &[1, 3]),
        case(Bf16, ConvolutionGradient { images: 32, side: 128, channels: 32 }, &[32, 256]),
        case(Tf32, Linear { rows: 4096, inputs: 1024, outputs: 1024 }, &[1]),
        case(Tf32, LinearGradient { rows: 8192, inputs: 784, outputs: 128 }, &[8, 64]),
        case(F32, Linear { rows: 64, inputs: 784, outputs: 128 }, &[1, 4, 12]),
        case(F32, Convolution { images: 64, side: 28, channels: 128 }, &[1]),
    ],
    tile_step: 1,
    repeats: 10,
    calls: 4,
};

pub const SMALL: Setting = Setting {
    cases: &[
        case(Bf16, Linear { rows: 20, inputs: 128, outputs: 24 }, &[1, 2]),
        case(F32, ConvolutionGradient { images: 1, side: 7, channels: 4 }, &[1]),
    ],
    tile_step: 9,
    repeats: 2,
    calls: 1,
};

impl Case {
    pub fn name(&self) -> String {
        let operation = match self.operation {
            Linear { rows, inputs, outputs } => format!("linear {rows} x {inputs} x {outputs}"),
            LinearGradient { rows, inputs, outputs } => format!("linear gradient {rows} x {inputs} x {outputs}"),
            Convolution { images, side, channels } => format!("conv {images} x {side}² x {channels}"),
            ConvolutionGradient { images, side, channels } => format!("conv gradient {images} x {side}² x {channels}"),
        };
        format!("{operation} in {}", self.precision.name())
    }

    /// A module with the entry point `Case::run`. Its operands are parameters, which can be in bf16 already, and its images
    /// have their channels last. So no other kernel has to prepare them.
    pub fn source(&self) -> String {
        let [first, second, result, body] = match self.operation {
            Linear { rows, inputs, outputs } => [
                format!("{rows}, {inputs}"),
                format!("{outputs}, {inputs}"),
                format!("{rows}, {outputs}"),
                "linear(self.first, self.second)".into(),
            ],
            LinearGradient { rows, inputs, outputs } => [
                format!("{rows}, {outputs}"),
                format!("{rows}, {inputs}"),
                format!("{outputs}, {inputs}"),
                "self.first.t().matmul(self.second)".into(),
            ],
            Convolution { images, side, channels } => [
                format!("{images}, {side}, {side}, {channels}"),
                format!("{channels}, 3, 3, {channels}"),
                format!("{images}, {side}, {side}, {channels}"),
                "convolve(self.first, self.second)".into(),
            ],
            ConvolutionGradient { images, side, channels } => [
                format!("{images}, {side}, {side}, {channels}"),
                format!("{images}, {side}, {side}, {channels}"),
                format!("{channels}, 3, 3, {channels}"),
                format!(
                    "let weight = self.first.flatten()[..{}].reshape([{channels}, 3, 3, {channels}]);
                    grad((convolve(self.first, weight) * self.second).sum(), weight)",
                    9 * channels * channels
                ),
            ],
        };
        let (format, autocast) =
            if matches!(self.precision, Bf16) { ("#[bf16]", "#[autocast(bf16)]") } else { ("", "") };
        format!(
            "mod case {{
                fn convolve(x: Tensor, weight: Tensor) -> Tensor {{
                    conv2d(x.permute([0, 3, 1, 2]), weight.permute([0, 3, 1, 2]), padding = 1).permute([0, 2, 3, 1])
                }}
                {format} pub struct Case {{ first: Param![{first}], second: Param![{second}] }}
                impl Case {{ {autocast} pub fn run(&self) -> Tensor![{result}] {{ {body} }} }}
            }}"
        )
    }
}
