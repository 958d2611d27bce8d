//! Conversions to and from `ndarray`'s views, which copy nothing.

use super::layout::Layout;
use crate::device::{Device, Host, HostReadable};
use crate::error::{Result, fail};
use crate::shape::{MAX_RANK, Shape, Sizes};
use crate::{Element, Strided, Tensor, View};
use ndarray::{ArrayView, Dim, Dimension, ShapeBuilder};

impl<'a, S: Shape, E: Element> Strided<'a, S, E, Host> {
    /// Borrows the elements of an `ndarray` view, which may be transposed, sliced with steps or broadcast.
    ///
    /// # Errors
    /// If a dimension runs backwards.
    pub fn from_ndarray<A>(array: ArrayView<'a, E, Dim<A>>) -> Result<Self>
    where
        S: Shape<Sizes = A>,
        A: Sizes<Shape = S>,
        Dim<A>: Dimension,
    {
        let mut layout = Layout::row_major(array.shape());
        for (dim, &stride) in array.strides().iter().enumerate() {
            if stride < 0 && array.shape()[dim] > 1 && !array.is_empty() {
                fail!(
                    Shape,
                    "dimension {dim} of `array` has the negative stride {stride}; pass `array.as_standard_layout().view()`"
                );
            }
            layout.strides[MAX_RANK - array.ndim() + dim] = stride.unsigned_abs();
        }
        // SAFETY: an `ArrayView` borrows just these elements, and has the rank of `A`.
        Ok(unsafe { Strided::new(array.as_ptr(), layout, &()) })
    }
}

impl<'a, S: Shape, E: Element, L: HostReadable> Strided<'a, S, E, L> {
    /// As [`View::as_ndarray`].
    ///
    /// # Errors
    /// If it is empty, with other sizes too large for `ndarray`.
    pub fn as_ndarray(&self) -> Result<ArrayView<'a, E, Dim<S::Sizes>>>
    where
        Dim<S::Sizes>: Dimension,
    {
        let [sizes, strides] = [self.layout.sizes, self.layout.strides].map(|numbers| {
            let mut dim = Dim::<S::Sizes>::zeros(S::LIMITS.len());
            numbers[MAX_RANK - S::LIMITS.len()..].iter().enumerate().for_each(|(axis, &number)| dim[axis] = number);
            dim
        });
        if self.layout.is_empty() {
            return ArrayView::from_shape(sizes, &[])
                .or_else(|error| fail!(Shape, "ndarray refuses the shape {:?}: {error}", self.shape()));
        }
        // SAFETY: these elements are borrowed for `'a`, within one allocation, and no stride is negative.
        Ok(unsafe { ArrayView::from_shape_ptr(sizes.strides(strides), self.first) })
    }
}

impl<'a, S: Shape, E: Element, L: HostReadable> View<'a, S, E, L> {
    /// The same elements as an `ndarray` view, for up to six dimensions.
    ///
    /// # Errors
    /// If it is empty, with other sizes too large for `ndarray`.
    pub fn as_ndarray(&self) -> Result<ArrayView<'a, E, Dim<S::Sizes>>>
    where
        Dim<S::Sizes>: Dimension,
    {
        self.strided().as_ndarray()
    }
}

impl<S: Shape, E: Element, D: Device + HostReadable> Tensor<S, E, D> {
    /// As [`View::as_ndarray`].
    ///
    /// # Errors
    /// If it is empty, with other sizes too large for `ndarray`.
    pub fn as_ndarray(&self) -> Result<ArrayView<'_, E, Dim<S::Sizes>>>
    where
        Dim<S::Sizes>: Dimension,
    {
        self.view().as_ndarray()
    }
}
