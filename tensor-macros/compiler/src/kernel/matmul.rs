//! A matmul's operands, as strided views.

use crate::graph::WindowAxis;
use crate::graph::layout::PANEL;
use crate::size::Size;
use tensor_abi::Quantization;

/// The kernel's operands give the types of the factors. The epilogue's first expression gives the accumulator's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Matmul {
    pub k: Size,
    /// With split-K, the length of the range of K that each position of the first axis sums.
    pub piece: Option<i64>,
    pub lhs: Lhs,
    pub rhs: Matrix,
    /// Whether `#[autocast]` allows the kernel to round operands that are still `f32`.
    pub may_round: bool,
    /// With this, `rhs` has words of codes, and `tables` are the further inputs of `Op::QuantizedMatmul`.
    pub quantization: Option<Quantization>,
    pub tables: Vec<Table>,
}

/// A matrix of scales or sums.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Table {
    pub matrix: Matrix,
    pub shape: Vec<Size>,
}

impl Matmul {
    /// The rows of `rhs`.
    pub(crate) fn rhs_rows(&self) -> Size {
        self.k.quotient(&self.quantization.map_or(1, |quantization| quantization.codes_in_a_word() as i64).into())
    }

    /// The operands that are multiplied.
    pub(crate) fn factors(&self) -> impl Iterator<Item = usize> {
        [self.lhs.operand(), self.rhs.operand].into_iter().chain(self.tables.iter().map(|table| table.matrix.operand))
    }

    /// The most terms that one batch sums.
    pub(crate) fn k_of_a_batch(&self) -> Size {
        self.piece.map_or(self.k.clone(), Size::from)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lhs {
    Matrix(Matrix),
    Im2col(Box<Im2col>),
}

impl Lhs {
    pub(crate) fn operand(&self) -> usize {
        match self {
            Lhs::Matrix(matrix) => matrix.operand,
            Lhs::Im2col(image) => image.operand,
        }
    }

    pub(crate) fn offset(&self) -> &Size {
        match self {
            Lhs::Matrix(matrix) => &matrix.offset,
            Lhs::Im2col(image) => &image.offset,
        }
    }
}

/// The windows of a strided image, as `Op::Im2col` defines them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Im2col {
    pub operand: usize,
    /// The first element, in terms of the batch axes.
    pub offset: Size,
    pub images: Extent,
    pub rows: Extent,
    pub columns: Extent,
    pub channels: Extent,
    pub down: WindowAxis,
    pub across: WindowAxis,
    pub is_transposed: bool,
    pub is_channels_last: bool,
}

/// One axis of an image in memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Extent {
    pub size: Size,
    pub stride: Size,
}

impl Im2col {
    pub(crate) fn extents(&self) -> [&Extent; 4] {
        [&self.images, &self.rows, &self.columns, &self.channels]
    }

    pub(crate) fn kernel_area(&self) -> i64 {
        self.down.kernel_size * self.across.kernel_size
    }
}

/// A strided view of an operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Matrix {
    pub operand: usize,
    /// The first element, in terms of the batch axes.
    pub offset: Size,
    pub rows: Stride,
    pub columns: Stride,
    /// Whether the columns can be read up to a whole panel.
    pub is_padded: bool,
}

/// Element `i` of an axis lies at `i / PANEL * panel + i % PANEL * element`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stride {
    pub panel: Size,
    pub element: Size,
}

impl Stride {
    /// Whether element `i` simply lies at `i * element`.
    pub(crate) fn is_even(&self) -> bool {
        self.panel == &self.element * PANEL
    }
}
