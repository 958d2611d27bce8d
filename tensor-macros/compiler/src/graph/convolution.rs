//! The geometry of a sliding window, and the three parts of a convolution.

use crate::size::Size;

/// One axis of a sliding window. Position `t` of output `o` reads the input at `o * stride + t * dilation - padding`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WindowAxis {
    pub output_size: Size,
    pub kernel_size: i64,
    pub stride: i64,
    pub dilation: i64,
    pub padding: i64,
}

impl WindowAxis {
    /// How many input positions the windows cover, from the first that is read to the last.
    pub(crate) fn span(&self) -> Size {
        (&self.output_size - 1) * self.stride + ((self.kernel_size - 1) * self.dilation + 1)
    }
}

/// The sum of `input * weight * output` over a convolution's terms is linear in each of the three.
/// Its derivatives are the convolution, the transposed convolution and the weight's gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// `[N, C, H, W]`.
    Input,
    /// `[O, C / groups, kernel_size, kernel_size]`.
    Weight,
    /// `[N, O, output_size, output_size]`.
    Output,
}

impl Part {
    pub(crate) fn others(self) -> [Part; 2] {
        match self {
            Part::Input => [Part::Weight, Part::Output],
            Part::Weight => [Part::Input, Part::Output],
            Part::Output => [Part::Input, Part::Weight],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    pub axes: [WindowAxis; 2],
    pub groups: i64,
}
