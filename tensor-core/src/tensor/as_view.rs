//! What tensors and both kinds of view have in common.

use crate::device::{Device, Location};
use crate::shape::Shape;
use crate::{Element, Strided, Tensor, View};

/// A `&Tensor`, a [`View`] or a [`Strided`] view, with the shape `S`, of elements `E` that lie on `L`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a view of `{E}` elements",
    note = "pass a `&Tensor`, a `View` or a `Strided`; `View::from_slice(&data, shape)?` makes one of a slice"
)]
pub trait AsView<E>: sealed::Sealed {
    /// Its shape, as far as that is known while the crate builds.
    type Shape: Shape;
    /// A device, or [`Host`](crate::Host).
    type Location: Location;

    #[doc(hidden)]
    fn as_strided(&self) -> Strided<'_, <Self::Shape as Shape>::Dynamic, E, Self::Location>;
}

mod sealed {
    pub trait Sealed {}
}

impl<S: Shape, E, D: Device> sealed::Sealed for &Tensor<S, E, D> {}
impl<S: Shape, E: Element, D: Device> AsView<E> for &Tensor<S, E, D> {
    type Shape = S;
    type Location = D;

    fn as_strided(&self) -> Strided<'_, S::Dynamic, E, D> {
        self.view().strided()
    }
}

impl<S: Shape, E, L: Location> sealed::Sealed for View<'_, S, E, L> {}
impl<S: Shape, E: Element, L: Location> AsView<E> for View<'_, S, E, L> {
    type Shape = S;
    type Location = L;

    fn as_strided(&self) -> Strided<'_, S::Dynamic, E, L> {
        self.strided()
    }
}

impl<S: Shape, E, L: Location> sealed::Sealed for Strided<'_, S, E, L> {}
impl<S: Shape, E: Element, L: Location> AsView<E> for Strided<'_, S, E, L> {
    type Shape = S;
    type Location = L;

    fn as_strided(&self) -> Strided<'_, S::Dynamic, E, L> {
        // SAFETY: only the type of the shape changes, to one of the same rank.
        unsafe { Strided::new(self.first, self.layout, self.context) }
    }
}
