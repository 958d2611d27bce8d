//! Joins tensors and views into a new tensor.

use super::layout::Layout;
use crate::device::{Buffer, Device, Host, Memory};
use crate::error::{Result, fail};
use crate::shape::{Axis, Concat, MAX_RANK, Shape, Stack};
use crate::{AsView, Element, Tensor};
use alloc::vec::Vec;
use sealed::{Part, Reaches, Visit};

/// Joins `parts` along one of their dimensions, as `torch.cat` does, in one allocation on `device`.
///
/// Sizes along it add up in the type: to a bound if any is bounded, and to a dynamic size if any is dynamic.
///
/// # Errors
/// If there are no parts, their other sizes differ, one is from another device instance, or there is no memory.
pub fn concat<P, S: Shape, E: Element, D: Device, const DIM: usize>(
    device: &D,
    parts: P,
    _: Axis<DIM>,
) -> Result<Tensor<S, E, D>>
where
    P: Parts<D, E>,
    P::Shapes: Concat<DIM, Output = S>,
{
    join(device, &parts, DIM, Along::ExistingDim)
}

/// Joins `parts` of one shape along a new dimension, as `torch.stack` does, in one allocation on `device`.
///
/// # Errors
/// If there are no parts, their sizes differ, one is from another device instance, or there is no memory.
pub fn stack<P, E: Element, D: Device, const DIM: usize>(
    device: &D,
    parts: P,
    _: Axis<DIM>,
) -> Result<Tensor<<P::Shapes as Stack<DIM>>::Output, E, D>>
where
    P: Parts<D, E>,
    P::Shapes: Stack<DIM>,
{
    join(device, &parts, DIM, Along::NewDim)
}

/// A tuple of two to four [`AsView`]s, or an array or borrowed slice of them, each on `D` or the [`Host`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be joined on the device `{D}`",
    label = "the parts need one element type, and to be on that device or the host",
    note = "pass a tuple of two to four `&Tensor`s or views, or an array or slice of them"
)]
pub trait Parts<D, E>: Visit<E> {
    /// Their shapes, in a tuple, array or slice likewise.
    type Shapes: ?Sized;
}

enum Along {
    ExistingDim,
    NewDim,
}

fn join<S: Shape, E: Element, D: Device>(
    device: &D,
    parts: &impl Visit<E>,
    dim: usize,
    along: Along,
) -> Result<Tensor<S, E, D>> {
    let is_new = matches!(along, Along::NewDim);
    let (rank, mut first, mut length) = (S::LIMITS.len(), None, 0usize);
    let axis = MAX_RANK - rank + dim;
    let placed = |part: &Part| if is_new { part.layout.unsqueezed(axis) } else { part.layout };
    let mut index = 0;
    parts.visit(&mut |part| {
        if part.buffer.device.is_some() && part.buffer.device != D::id(device.context()) {
            fail!(Device, "part {index} was made on another device than `device`; use that one, or its clones");
        }
        let first = *first.get_or_insert(part);
        let (sizes, expected) = (placed(&part).sizes, placed(&first).sizes);
        if (0..MAX_RANK).any(|other| other != axis && sizes[other] != expected[other]) {
            let [shape, first] =
                [&part, &first].map(|part| &part.layout.sizes[MAX_RANK - rank + usize::from(is_new)..]);
            let rule = if is_new { "be equal".into() } else { format!("differ only in dimension {dim}") };
            fail!(Shape, "part {index} has shape {shape:?} and part 0 has {first:?}, but they must {rule}");
        }
        let Some(sum) = length.checked_add(sizes[axis]) else {
            fail!(Shape, "the parts' sizes in dimension {dim} add up to more than can be counted");
        };
        (length, index) = (sum, index + 1);
        Ok(())
    })?;
    let Some(first) = first else { fail!(Shape, "`parts` is empty, so the result has no shape") };

    let mut sizes = S::Sizes::default();
    sizes.as_mut().copy_from_slice(&placed(&first).sizes[MAX_RANK - rank..]);
    sizes.as_mut()[dim] = length;
    let tensor = Tensor::<S, E, D>::with_sizes(device, sizes)?;
    let (strides, mut start) = (Layout::row_major(sizes.as_ref()).strides, 0);
    parts.visit(&mut |part| {
        let layout = placed(&part);
        if let Some(gather) = layout.gather::<E>(strides) {
            // SAFETY: the parts tile the new tensor, which nothing else has seen.
            unsafe { tensor.memory.fill(start * strides[axis] * size_of::<E>(), part.buffer, &gather) }?;
        }
        start += layout.sizes[axis];
        Ok(())
    })?;
    Ok(tensor)
}

mod sealed {
    use super::{Buffer, Layout, Result};

    #[derive(Clone, Copy)]
    pub struct Part {
        pub(super) buffer: Buffer,
        pub(super) layout: Layout,
    }

    pub trait Visit<E> {
        /// Gives the same parts each time. They stay valid while `self` is borrowed.
        fn visit(&self, each: &mut dyn FnMut(Part) -> Result<()>) -> Result<()>;
    }

    /// A location that the device `D` can copy from.
    pub trait Reaches<D> {}
}

impl<D: Device> Reaches<D> for D {}
impl<D: Device> Reaches<D> for Host {}

impl Part {
    fn of<E: Element>(view: &impl AsView<E>) -> Part {
        let view = view.as_strided();
        Part { buffer: view.buffer("parts"), layout: view.layout }
    }
}

macro_rules! sequences {
    ($($parts:ty, $shapes:ty $(where $length:ident)?;)*) => {$(
        impl<E: Element, V: AsView<E> $(, const $length: usize)?> Visit<E> for $parts {
            fn visit(&self, each: &mut dyn FnMut(Part) -> Result<()>) -> Result<()> {
                self.iter().map(Part::of).try_for_each(each)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<D, E: Element, V: AsView<E, Location: Reaches<D>> $(, const $length: usize)?> Parts<D, E> for $parts {
            type Shapes = $shapes;
        }
    )*};
}

sequences! {
    [V; N], [V::Shape; N] where N;
    &[V], [V::Shape];
    &Vec<V>, [V::Shape];
}

macro_rules! tuples {
    ($($($view:ident $field:tt),+;)*) => {$(
        impl<E: Element, $($view: AsView<E>),+> Visit<E> for ($($view),+) {
            fn visit(&self, each: &mut dyn FnMut(Part) -> Result<()>) -> Result<()> {
                [$(Part::of(&self.$field)),+].into_iter().try_for_each(each)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<D, E: Element, $($view: AsView<E, Location: Reaches<D>>),+> Parts<D, E> for ($($view),+) {
            type Shapes = ($($view::Shape),+);
        }
    )*};
}

tuples! {
    V 0, W 1;
    V 0, W 1, X 2;
    V 0, W 1, X 2, Y 3;
}
