//! What can be passed for an entry point's tensors.

use crate::device::{Buffer, Device, Host, Location};
use crate::element::Element;
use crate::error::Result;
use crate::shape::{Dynamic, MAX_RANK, Shape, check_length, for_each_rank};
use crate::{Strided, Tensor, View};
use alloc::vec::Vec;
use tensor_kernels::Gather;

/// A tensor argument of element type `E` and shape `S`, for a call on device `D`: a `&Tensor`, a
/// [`View`], a [`Strided`] view, or a borrowed slice, `Vec` or array. A slice's length may fix one bounded dimension.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not fit this tensor argument",
    label = "this needs `{E}` elements, the declared number of dimensions, and the device `{D}`",
    note = "pass a `&Tensor`, a `View`, or a borrowed slice, `Vec` or array"
)]
pub trait Input<D, E, S>: Source {}

/// Where an `_into` method can write a result: a `Tensor`, or a slice, `Vec` or array of exactly its length.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot take this result",
    label = "this needs `{E}` elements, the declared number of dimensions, and the device `{D}`",
    note = "pass a `Tensor`, or a slice, `Vec` or array, as `&mut`"
)]
pub trait Output<D, E, S>: Target {}

pub struct Argument {
    pub buffer: Buffer,
    pub(crate) given: Given,
}

pub(crate) enum Given {
    Length(usize),
    /// The types have made sure of the rank.
    Shape([usize; MAX_RANK]),
}

impl Given {
    #[inline(always)]
    fn shape(sizes: &[usize]) -> Given {
        let mut shape = [0; MAX_RANK];
        shape[..sizes.len()].copy_from_slice(sizes);
        Given::Shape(shape)
    }
}

/// # Safety
/// Only this crate implements it. The buffer holds what each `Input` that the type implements says.
#[doc(hidden)]
pub unsafe trait Source {
    fn argument(&self, name: &'static str) -> Argument;

    /// What brings its elements into row-major order, unless they are in it.
    #[inline(always)]
    fn gather(&self) -> Option<Gather> {
        None
    }
}

pub trait Target {
    /// Checks that it can hold `shape`, and takes that shape if its own is bounded.
    fn target(&mut self, name: &'static str, shape: &[usize]) -> Result<Buffer>;
}

#[diagnostic::do_not_recommend]
impl<S: Shape, E: Element, D: Device> Input<D, E, S> for &Tensor<S, E, D> {}
#[diagnostic::do_not_recommend]
impl<S: Shape, E: Element, D: Device> Output<D, E, S> for Tensor<S, E, D> {}

macro_rules! views {
    ($($view:ident on $location:ident),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<S: Shape, E: Element, D: Device> Input<D, E, S> for $view<'_, S, E, $location> {}
        #[diagnostic::do_not_recommend]
        impl<S: Shape, E: Element, D: Device> Input<D, E, S> for &$view<'_, S, E, $location> {}
    )*};
}

views!(View on D, View on Host, Strided on D, Strided on Host);

macro_rules! slices {
    ($rank:literal; $($dim:ident $dynamic:ident),*) => {
        slices!(($($dynamic,)*): [T], Vec<T>, [T; N] where N);
        #[cfg(feature = "cuda")]
        slices!(($($dynamic,)*): crate::Pinned<T>);
    };
    ($shape:ty: $($slice:ty $(where $length:ident)?),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<Dev: Device, T: Element $(, const $length: usize)?> Input<Dev, T, $shape> for &$slice {}
        #[diagnostic::do_not_recommend]
        impl<Dev: Device, T: Element $(, const $length: usize)?> Output<Dev, T, $shape> for $slice {}
    )*};
}

for_each_rank!(slices);

macro_rules! sources_and_targets {
    ($($slice:ty $(where $length:ident)?),*) => {$(
        unsafe impl<T: Element $(, const $length: usize)?> Source for $slice {
            #[inline(always)]
            fn argument(&self, name: &'static str) -> Argument {
                let buffer = Buffer::at(name, self.as_ptr().cast_mut().cast(), None);
                Argument { buffer, given: Given::Length(self.len()) }
            }
        }

        impl<T: Element $(, const $length: usize)?> Target for $slice {
            #[inline(always)]
            fn target(&mut self, name: &'static str, shape: &[usize]) -> Result<Buffer> {
                check_length(name, self.len(), shape)?;
                Ok(Buffer::at(name, self.as_mut_ptr().cast(), None))
            }
        }
    )*};
}

sources_and_targets!([T], Vec<T>, [T; N] where N);
#[cfg(feature = "cuda")]
sources_and_targets!(crate::Pinned<T>);

unsafe impl<T: Source + ?Sized> Source for &T {
    #[inline(always)]
    fn argument(&self, name: &'static str) -> Argument {
        (**self).argument(name)
    }

    #[inline(always)]
    fn gather(&self) -> Option<Gather> {
        (**self).gather()
    }
}

unsafe impl<S: Shape, E: Element, L: Location> Source for View<'_, S, E, L> {
    #[inline(always)]
    fn argument(&self, name: &'static str) -> Argument {
        Argument { buffer: self.buffer(name), given: Given::shape(self.shape().as_ref()) }
    }
}

unsafe impl<S: Shape, E: Element, L: Location> Source for Strided<'_, S, E, L> {
    fn argument(&self, name: &'static str) -> Argument {
        Argument { buffer: self.buffer(name), given: Given::shape(self.shape().as_ref()) }
    }

    fn gather(&self) -> Option<Gather> {
        self.layout.packed::<E>().filter(|gather| !gather.is_adjacent())
    }
}

unsafe impl<S: Shape, E: Element, D: Device> Source for Tensor<S, E, D> {
    #[inline(always)]
    fn argument(&self, name: &'static str) -> Argument {
        self.view().argument(name)
    }
}

impl<S: Shape, E: Element, D: Device> Target for Tensor<S, E, D> {
    #[inline(always)]
    fn target(&mut self, name: &'static str, shape: &[usize]) -> Result<Buffer> {
        self.take_shape(name, shape).map(|()| self.view().buffer(name))
    }
}
