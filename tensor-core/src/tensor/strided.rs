//! Views whose elements need not be in row-major order.

use super::layout::Layout;
use super::zeroed_vec;
use crate::device::{Buffer, Host, HostReadable, Location};
use crate::element::Element;
use crate::error::{Result, fail};
use crate::shape::{MAX_RANK, Shape, check_length};
use crate::{Cpu, View};
use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;

/// A transposed, permuted or narrowed [`View`]. Its sizes are known only at run time, and `S` gives its rank.
///
/// An entry point takes one as it takes a `View`. Unless it is contiguous, the workspace gathers it first.
pub struct Strided<'a, S: Shape, E = f32, L: Location = Host> {
    /// Aligned. From here, each element of `layout` is initialised, and not written for as long as `'a`.
    /// The gaps between them may be anyone's.
    pub(crate) first: *const E,
    pub(crate) layout: Layout,
    pub(crate) context: &'a L::Context,
    borrow: PhantomData<(&'a [E], S)>,
}

// SAFETY: it is a shared borrow of plain numbers.
unsafe impl<S: Shape, E: Element, L: Location> Send for Strided<'_, S, E, L> {}
unsafe impl<S: Shape, E: Element, L: Location> Sync for Strided<'_, S, E, L> {}

impl<'a, S: Shape, E: Element, L: Location> View<'a, S, E, L> {
    /// Swaps two dimensions, without copying.
    ///
    /// # Errors
    /// If there is no such dimension.
    pub fn transpose(self, dim0: usize, dim1: usize) -> Result<Strided<'a, S::Dynamic, E, L>> {
        self.strided().transpose(dim0, dim1)
    }

    /// Reorders the dimensions, without copying: the result's dimension `i` is this view's `dims[i]`.
    ///
    /// # Errors
    /// If `dims` does not name each dimension once.
    pub fn permute(self, dims: S::Sizes) -> Result<Strided<'a, S::Dynamic, E, L>> {
        self.strided().permute(dims)
    }

    /// Keeps `length` positions of one dimension, from `start` on, without copying.
    ///
    /// # Errors
    /// If there is no such dimension, or the positions are outside it.
    pub fn narrow(self, dim: usize, start: usize, length: usize) -> Result<Strided<'a, S::Dynamic, E, L>> {
        self.strided().narrow(dim, start, length)
    }

    pub(crate) fn strided(self) -> Strided<'a, S::Dynamic, E, L> {
        let (data, context) = self.parts();
        // SAFETY: those are this view's elements.
        unsafe { Strided::new(data, Layout::row_major(self.shape().as_ref()), context) }
    }
}

impl<'a, S: Shape, E: Element, L: Location> Strided<'a, S, E, L> {
    /// # Safety
    /// `first` is as its field says, in `context`'s memory, and `layout` has the rank of `S`.
    pub(crate) unsafe fn new(first: *const E, layout: Layout, context: &'a L::Context) -> Self {
        Strided { first, layout, context, borrow: PhantomData }
    }

    /// As [`View::transpose`].
    ///
    /// # Errors
    /// If there is no such dimension.
    pub fn transpose(mut self, dim0: usize, dim1: usize) -> Result<Self> {
        let (first, second) = (self.axis(dim0)?, self.axis(dim1)?);
        self.layout.sizes.swap(first, second);
        self.layout.strides.swap(first, second);
        Ok(self)
    }

    /// As [`View::permute`].
    ///
    /// # Errors
    /// If `dims` does not name each dimension once.
    pub fn permute(mut self, dims: S::Sizes) -> Result<Self> {
        let before = self.layout;
        for (position, &dim) in dims.as_ref().iter().enumerate() {
            let (to, from) = (self.axis(position)?, self.axis(dim)?);
            if dims.as_ref()[..position].contains(&dim) {
                fail!(Shape, "`dims` is {dims:?}, which names dimension {dim} twice");
            }
            (self.layout.sizes[to], self.layout.strides[to]) = (before.sizes[from], before.strides[from]);
        }
        Ok(self)
    }

    /// As [`View::narrow`].
    ///
    /// # Errors
    /// If there is no such dimension, or the positions are outside it.
    pub fn narrow(mut self, dim: usize, start: usize, length: usize) -> Result<Self> {
        let axis = self.axis(dim)?;
        if start.checked_add(length).is_none_or(|end| end > self.layout.sizes[axis]) {
            fail!(Shape, "{length} positions from {start} on do not fit dimension {dim} of {:?}", self.shape());
        }
        self.layout.sizes[axis] = length;
        if !self.layout.is_empty() {
            self.first = self.first.wrapping_add(start * self.layout.strides[axis]);
        }
        Ok(self)
    }

    /// The size of each dimension.
    pub fn shape(&self) -> S::Sizes {
        let mut shape = S::Sizes::default();
        shape.as_mut().copy_from_slice(&self.layout.sizes[MAX_RANK - S::LIMITS.len()..]);
        shape
    }

    /// The same elements as a [`View`], if they lie in row-major order without gaps.
    pub fn as_view(&self) -> Option<View<'a, S, E, L>> {
        // SAFETY: contiguous elements are what a view needs.
        self.layout.is_contiguous().then(|| unsafe { View::new(self.first.cast(), self.shape(), self.context) })
    }

    /// The elements in row-major order.
    ///
    /// # Errors
    /// If there is no memory for them, or the device fails.
    pub fn to_vec(&self) -> Result<Vec<E>> {
        let mut elements = zeroed_vec(self.shape().as_ref())?;
        self.copy_to(&mut elements).map(|()| elements)
    }

    /// Copies the elements in row-major order, without allocating.
    ///
    /// # Errors
    /// If `target` has another length, or the device fails.
    pub fn copy_to(&self, target: &mut [E]) -> Result<()> {
        check_length("target", target.len(), self.shape().as_ref())?;
        let Some(gather) = self.layout.packed::<E>() else { return Ok(()) };
        // SAFETY: `target` has as many elements, and is borrowed exclusively.
        unsafe { L::gather(self.context, self.first.cast(), &gather, target.as_mut_ptr().cast()) }
    }

    pub(crate) fn buffer(&self, name: &'static str) -> Buffer {
        Buffer::at(name, self.first.cast_mut().cast(), L::id(self.context))
    }

    fn axis(&self, dim: usize) -> Result<usize> {
        if dim >= S::LIMITS.len() {
            fail!(Shape, "there is no dimension {dim} in a view of shape {:?}", self.shape());
        }
        Ok(MAX_RANK - S::LIMITS.len() + dim)
    }
}

impl<'a, S: Shape, E: Element, L: HostReadable> Strided<'a, S, E, L> {
    /// The elements where they lie, if that is in row-major order without gaps.
    pub fn as_slice(&self) -> Option<&'a [E]> {
        self.as_view().map(|view| view.as_slice())
    }
}

impl<'a, S: Shape, E: Element> Strided<'a, S, E, Cpu> {
    /// As [`View::host`].
    pub fn host(self) -> Strided<'a, S, E, Host> {
        // SAFETY: the CPU's memory is the host's.
        unsafe { Strided::new(self.first, self.layout, &()) }
    }
}

impl<S: Shape, E, L: Location> Clone for Strided<'_, S, E, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: Shape, E, L: Location> Copy for Strided<'_, S, E, L> {}

impl<S: Shape, E: Element, L: Location> fmt::Debug for Strided<'_, S, E, L> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Strided({:?} of {})", self.shape(), core::any::type_name::<E>())
    }
}
