//! Where the elements of a strided view lie.

use crate::shape::MAX_RANK;
use tensor_kernels::Gather;

/// Sizes and strides count elements. Unused leading dimensions have size 1.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub sizes: [usize; MAX_RANK],
    pub strides: [usize; MAX_RANK],
}

impl Layout {
    #[inline]
    pub fn row_major(shape: &[usize]) -> Layout {
        let mut layout = Layout { sizes: [1; MAX_RANK], strides: [1; MAX_RANK] };
        layout.sizes[MAX_RANK - shape.len()..].copy_from_slice(shape);
        for axis in (0..MAX_RANK - 1).rev() {
            // Only an empty view can overflow, and it reads nothing.
            layout.strides[axis] = layout.strides[axis + 1].wrapping_mul(layout.sizes[axis + 1]);
        }
        layout
    }

    /// Inserts a dimension of size 1 at `axis`. The first dimension must be unused.
    pub fn unsqueezed(mut self, axis: usize) -> Layout {
        self.sizes[..=axis].rotate_left(1);
        self.strides[..=axis].rotate_left(1);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.sizes.contains(&0)
    }

    pub fn is_contiguous(&self) -> bool {
        let dense = Layout::row_major(&self.sizes).strides;
        self.is_empty() || (0..MAX_RANK).all(|axis| self.sizes[axis] == 1 || self.strides[axis] == dense[axis])
    }

    /// The copy of its elements to places with these strides, unless it has none.
    pub fn gather<E>(&self, target_strides: [usize; MAX_RANK]) -> Option<Gather> {
        let Layout { sizes, strides } = *self;
        (!self.is_empty()).then(|| Gather { element_bytes: size_of::<E>(), sizes, strides, target_strides }.merged())
    }

    /// As `gather`, to row-major order.
    pub fn packed<E>(&self) -> Option<Gather> {
        self.gather::<E>(Layout::row_major(&self.sizes).strides)
    }
}
