//! Views whose elements are in row-major order.

use crate::Cpu;
use crate::device::{Buffer, Host, HostReadable, Location};
use crate::element::Element;
use crate::error::{Result, fail};
use crate::shape::{Axis, Flatten, Shape, Sizes, check_length, element_count};
use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;

/// Borrowed elements with a shape: of a [`Tensor`](struct@crate::Tensor), of a result in a
/// [`Workspace`](crate::Workspace), or of an ordinary slice. `L` is a device, or [`Host`].
pub struct View<'a, S: Shape, E = f32, L: Location = Host> {
    /// Row-major, initialised, and not written for as long as `'a`.
    data: *const E,
    sizes: S::Sizes,
    context: &'a L::Context,
    borrow: PhantomData<&'a [E]>,
}

// SAFETY: it is a shared borrow of plain numbers.
unsafe impl<S: Shape, E: Element, L: Location> Send for View<'_, S, E, L> {}
unsafe impl<S: Shape, E: Element, L: Location> Sync for View<'_, S, E, L> {}

impl<'a, S: Shape, E: Element> View<'a, S, E, Host> {
    /// Gives a slice a shape, which an entry point checks when it is called.
    ///
    /// # Errors
    /// If the shape does not have as many elements as the slice.
    pub fn from_slice<A>(data: &'a [E], shape: A) -> Result<Self>
    where
        S: Shape<Sizes = A>,
        A: Sizes<Shape = S> + AsRef<[usize]>,
    {
        check_length("data", data.len(), shape.as_ref())?;
        Ok(View { data: data.as_ptr(), sizes: shape, context: &(), borrow: PhantomData })
    }
}

impl<'a, S: Shape, E: Element, L: Location> View<'a, S, E, L> {
    /// # Safety
    /// `data` holds valid elements for `sizes` in `context`'s memory, and is not written during `'a`.
    #[inline]
    pub(crate) unsafe fn new(data: *const u8, sizes: S::Sizes, context: &'a L::Context) -> Self {
        View { data: data.cast(), sizes, context, borrow: PhantomData }
    }

    /// The size of each dimension.
    #[inline]
    pub fn shape(&self) -> S::Sizes {
        self.sizes
    }

    /// The same elements, with every size checked at the call instead of while the crate builds.
    pub fn dynamic(self) -> View<'a, S::Dynamic, E, L> {
        View { data: self.data, sizes: self.sizes, context: self.context, borrow: PhantomData }
    }

    /// Merges the dimensions from `FIRST` to `LAST`, both included, as `torch.flatten` does, without copying.
    ///
    /// Their sizes multiply in the type: to a bound if any is bounded, and to a dynamic size if any is dynamic.
    ///
    /// # Errors
    /// If it is empty, and those sizes multiply to more than can be counted.
    pub fn flatten<const FIRST: usize, const LAST: usize>(
        self,
        _: Axis<FIRST>,
        _: Axis<LAST>,
    ) -> Result<View<'a, <S as Flatten<FIRST, LAST>>::Output, E, L>>
    where
        S: Flatten<FIRST, LAST>,
    {
        let (before, rest) = self.sizes.as_ref().split_at(FIRST);
        // A scalar has no dimension 0, and becomes a vector.
        let (merged, after) = rest.split_at(rest.len().min(LAST + 1 - FIRST));
        let Some(product) = element_count(merged) else {
            fail!(Shape, "dimensions {FIRST} to {LAST} of {:?} have more positions than can be counted", self.sizes);
        };
        let mut sizes = <S::Output as Shape>::Sizes::default();
        sizes
            .as_mut()
            .iter_mut()
            .zip([before, &[product], after].into_iter().flatten())
            .for_each(|(to, from)| *to = *from);
        Ok(View { data: self.data, sizes, context: self.context, borrow: PhantomData })
    }

    /// The elements in row-major order.
    ///
    /// # Errors
    /// If there is no memory for them, or the device fails.
    pub fn to_vec(&self) -> Result<Vec<E>> {
        let mut elements = zeroed_vec(self.sizes.as_ref())?;
        self.copy_to(&mut elements).map(|()| elements)
    }

    /// Copies the elements in row-major order, without allocating.
    ///
    /// # Errors
    /// If `target` has another length, or the device fails.
    #[inline]
    pub fn copy_to(&self, target: &mut [E]) -> Result<()> {
        check_length("target", target.len(), self.sizes.as_ref())?;
        // SAFETY: both sides have this many valid elements, and `target` is borrowed exclusively.
        unsafe { L::download(self.context, self.data.cast(), target.as_mut_ptr().cast(), size_of_val(target)) }
    }

    #[inline]
    pub(crate) fn buffer(&self, name: &'static str) -> Buffer {
        Buffer::at(name, self.data.cast_mut().cast(), L::id(self.context))
    }

    pub(crate) fn parts(&self) -> (*const E, &'a L::Context) {
        (self.data, self.context)
    }
}

/// `shape` is a view's, so its elements can be counted.
pub(crate) fn zeroed_vec<E: Element>(shape: &[usize]) -> Result<Vec<E>> {
    let length = element_count(shape).unwrap_or(0);
    bytemuck::allocation::try_zeroed_vec(length)
        .or_else(|()| fail!(OutOfMemory, "cannot allocate {} bytes", length.saturating_mul(size_of::<E>())))
}

impl<'a, S: Shape, E: Element, L: HostReadable> View<'a, S, E, L> {
    /// The elements in row-major order, where they lie.
    #[inline]
    pub fn as_slice(&self) -> &'a [E] {
        // SAFETY: by the contract of `data`.
        unsafe { core::slice::from_raw_parts(self.data, element_count(self.sizes.as_ref()).unwrap_or(0)) }
    }
}

impl<'a, S: Shape, E: Element> View<'a, S, E, Cpu> {
    /// The same elements as plain host memory, which a call on any device accepts.
    #[inline]
    pub fn host(self) -> View<'a, S, E, Host> {
        View { data: self.data, sizes: self.sizes, context: &(), borrow: PhantomData }
    }
}

impl<S: Shape, E, L: Location> Clone for View<'_, S, E, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: Shape, E, L: Location> Copy for View<'_, S, E, L> {}

impl<S: Shape, E: Element, L: Location> fmt::Debug for View<'_, S, E, L> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "View({:?} of {})", self.sizes, core::any::type_name::<E>())
    }
}
