//! Tensors on the host's side of a call, and the views of them.

mod as_view;
mod join;
pub(crate) mod layout;
#[cfg(feature = "ndarray")]
mod ndarray;
mod print;
mod strided;
mod view;

pub use as_view::AsView;
pub use join::{Parts, concat, stack};
pub use strided::Strided;
pub use view::View;

pub(crate) use view::zeroed_vec;

use crate::Cpu;
use crate::device::{Buffer, Device, HostReadable, Location, Memory};
use crate::element::Element;
use crate::error::{Result, fail};
use crate::shape::{Fits, Shape, UNLIMITED, describe, element_count};
use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;

/// Elements on a device, in one heap allocation. Write its type as [`Tensor![..]`](crate::Tensor!).
///
/// A tensor with bounded dimensions has room for its bounds, and takes the shape of what is written to it.
pub struct Tensor<S: Shape, E = f32, D: Device = Cpu> {
    /// It holds valid elements for the greatest sizes of `S`. A dynamic dimension never changes its size.
    memory: D::Memory,
    sizes: S::Sizes,
    element: PhantomData<E>,
}

impl<S: Shape, E: Element, D: Device> Tensor<S, E, D> {
    /// Zeros, with each bounded dimension at its bound.
    ///
    /// # Errors
    /// If the device has no memory for it, or a dimension is dynamic.
    #[inline]
    pub fn zeros(device: &D) -> Result<Self> {
        if S::LIMITS.contains(&UNLIMITED) {
            fail!(Shape, "a dynamic dimension has no size to allocate; give it a constant size or a bound");
        }
        Self::with_sizes(device, greatest_sizes::<S>(S::Sizes::default()))
    }

    #[inline(always)]
    fn with_sizes(device: &D, sizes: S::Sizes) -> Result<Self> {
        check_fits::<S>("the result", sizes.as_ref(), sizes)?;
        let room = greatest_sizes::<S>(sizes);
        let Some(bytes) = element_count(room.as_ref()).and_then(|count| count.checked_mul(size_of::<E>())) else {
            fail!(OutOfMemory, "a tensor of shape {room:?} is too large to allocate");
        };
        Ok(Tensor { memory: device.allocate(bytes)?, sizes, element: PhantomData })
    }

    /// Takes the shape of a result that is about to be written to it.
    #[inline(always)]
    pub(crate) fn take_shape(&mut self, name: &str, shape: &[usize]) -> Result<()> {
        if !allows::<S>(shape, self.sizes) {
            fail!(
                Shape,
                "`{name}` is a tensor of shape {}, but the result has shape {shape:?}",
                describe(limits::<S>(self.sizes))
            );
        }
        self.sizes.as_mut().copy_from_slice(shape);
        Ok(())
    }

    /// A copy of row-major `data`, whose length may fix one bounded dimension.
    ///
    /// # Errors
    /// If the length does not fit the shape, or the device has no memory.
    pub fn from_slice(device: &D, data: &[E]) -> Result<Self> {
        let mut tensor = Self::zeros(device)?;
        tensor.copy_from(data).map(|()| tensor)
    }

    /// Overwrites it with row-major `data`, whose length may fix one bounded dimension.
    ///
    /// # Errors
    /// If the length does not fit the shape, in which case nothing changes, or the device fails.
    pub fn copy_from(&mut self, data: &[E]) -> Result<()> {
        let (mut sizes, length) = (greatest_sizes::<S>(self.sizes), data.len());
        let mut bounded =
            limits::<S>(self.sizes).enumerate().filter(|(_, (least, most))| least != most).map(|(axis, _)| axis);
        match (bounded.next(), bounded.next()) {
            (Some(axis), None) => {
                sizes.as_mut()[axis] = 1;
                sizes.as_mut()[axis] = length.checked_div(element_count(sizes.as_ref()).unwrap_or(0)).unwrap_or(1);
            }
            // With several bounded dimensions, a length says nothing of the shape, so the present one is kept.
            (Some(_), Some(_)) => sizes = self.sizes,
            (None, _) => {}
        }
        if !allows::<S>(sizes.as_ref(), self.sizes) || element_count(sizes.as_ref()) != Some(length) {
            fail!(
                Shape,
                "`data` has {length} elements, which does not fit a tensor of shape {}",
                describe(limits::<S>(self.sizes))
            );
        }
        self.sizes = sizes;
        // SAFETY: the sizes are within the allocation's, and `self` is borrowed exclusively.
        unsafe { self.memory.upload(0, bytemuck::cast_slice(data)) }
    }

    /// Overwrites it with a view from the host or any device, in one transfer and without allocating. Its bounded
    /// dimensions take the view's sizes.
    ///
    /// # Errors
    /// If the view's shape does not fit or it is on another GPU, in which cases nothing changes, or a device fails.
    pub fn copy_from_view<V: AsView<E, Shape: Fits<S>>>(&mut self, source: V) -> Result<()> {
        let source = source.as_strided();
        let (shape, buffer) = (source.shape(), source.buffer("source"));
        check_fits::<S>("`source`", shape.as_ref(), self.sizes)?;
        let from_host = V::Location::IS_HOST;
        if !from_host && !D::IS_HOST && buffer.device != D::id(D::context_of(&self.memory)) {
            fail!(Device, "`source` and the tensor were made on different GPUs; copy through a tensor on the CPU");
        }
        self.sizes.as_mut().copy_from_slice(shape.as_ref());
        let Some(gather) = source.layout.packed::<E>() else { return Ok(()) };
        // SAFETY: the sizes are within the allocation's, and `self` is borrowed exclusively.
        unsafe {
            if D::IS_HOST && !from_host {
                V::Location::gather(source.context, buffer.pointer, &gather, self.memory.pointer())
            } else {
                self.memory.fill(0, Buffer { device: buffer.device.filter(|_| !from_host), ..buffer }, &gather)
            }
        }
    }

    /// Borrows the elements.
    #[inline]
    pub fn view(&self) -> View<'_, S, E, D> {
        // SAFETY: writing takes `&mut self`.
        unsafe { View::new(self.memory.pointer(), self.sizes, D::context_of(&self.memory)) }
    }

    /// The size of each dimension.
    pub fn shape(&self) -> S::Sizes {
        self.sizes
    }

    /// The elements in row-major order.
    ///
    /// # Errors
    /// If there is no memory for them, or the device fails.
    pub fn to_vec(&self) -> Result<Vec<E>> {
        self.view().to_vec()
    }

    /// Copies the elements in row-major order, without allocating.
    ///
    /// # Errors
    /// If `target` has another length, or the device fails.
    pub fn copy_to(&self, target: &mut [E]) -> Result<()> {
        self.view().copy_to(target)
    }
}

impl<S: Shape, E: Element, D: Device + HostReadable> Tensor<S, E, D> {
    /// The elements in row-major order, where they lie.
    pub fn as_slice(&self) -> &[E] {
        self.view().as_slice()
    }

    /// The elements in row-major order, to write where they lie.
    pub fn as_mut_slice(&mut self) -> &mut [E] {
        let length = self.as_slice().len();
        // SAFETY: it owns that many valid elements, and is borrowed exclusively.
        unsafe { core::slice::from_raw_parts_mut(self.memory.pointer().cast(), length) }
    }
}

impl<S: Shape, E: Element, D: Device> fmt::Debug for Tensor<S, E, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Tensor({:?} of {})", self.sizes, core::any::type_name::<E>())
    }
}

/// The least and greatest size of each dimension, for a tensor that has the sizes `present`.
#[inline(always)]
fn limits<S: Shape>(present: S::Sizes) -> impl Iterator<Item = (usize, usize)> {
    let fixed = move |axis: usize| (present.as_ref()[axis], present.as_ref()[axis]);
    S::LIMITS.iter().enumerate().map(move |(axis, &limits)| if limits == UNLIMITED { fixed(axis) } else { limits })
}

#[inline(always)]
fn greatest_sizes<S: Shape>(present: S::Sizes) -> S::Sizes {
    let mut sizes = present;
    sizes.as_mut().iter_mut().zip(limits::<S>(present)).for_each(|(size, (_, most))| *size = most);
    sizes
}

#[inline(always)]
fn allows<S: Shape>(sizes: &[usize], present: S::Sizes) -> bool {
    sizes.iter().zip(limits::<S>(present)).all(|(size, (least, most))| (least..=most).contains(size))
}

#[inline(always)]
fn check_fits<S: Shape>(what: &str, sizes: &[usize], present: S::Sizes) -> Result<()> {
    if !allows::<S>(sizes, present) {
        fail!(
            Shape,
            "{what} has shape {sizes:?}, which does not fit a tensor of shape {}",
            describe(limits::<S>(present))
        );
    }
    Ok(())
}
