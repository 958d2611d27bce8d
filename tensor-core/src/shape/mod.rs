//! Shapes as types. [`Tensor![..]`](crate::Tensor!) writes these for you; they appear in signatures,
//! in error messages, and in code that is generic over shapes.

mod arithmetic;
mod list;
mod results;

pub use results::{Concat, Flatten, Stack};

pub(crate) use tensor_abi::MAX_RANK;

use crate::error::{Result, fail};
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::Debug;
use typenum::{IsLessOrEqual, ToUInt, True, U};

/// The limits of a [`Dynamic`] dimension.
pub(crate) const UNLIMITED: (usize, usize) = (0, usize::MAX);

/// Names the dimension `DIM`, counting from 0, where a result's type depends on it: `Axis::<1>`.
#[derive(Clone, Copy, Debug)]
pub struct Axis<const DIM: usize>;

/// A dimension whose size is `N`.
#[derive(Clone, Copy, Debug)]
pub struct Const<const N: usize>;

/// A dimension whose size is from 1 to `N`.
#[derive(Clone, Copy, Debug)]
pub struct Bounded<const N: usize>;

/// A dimension whose size is checked only when it is used. In a tensor, it keeps the size that it was made with.
#[derive(Clone, Copy, Debug)]
pub struct Dynamic;

/// [`Const`], [`Bounded`] or [`Dynamic`].
pub trait Dim: sealed::Dim + 'static {}

/// A tuple of up to eight [`Dim`]s.
pub trait Shape: sealed::Shape + Sized + 'static {
    /// `[usize; RANK]`.
    type Sizes: Copy + Debug + Default + PartialEq + AsRef<[usize]> + AsMut<[usize]> + Send + Sync;
    /// The same rank, with every dimension [`Dynamic`].
    type Dynamic: Shape<Sizes = Self::Sizes> + Fits<Self>;
}

/// `[usize; RANK]`, as the sizes of a [`Dynamic`] shape.
pub trait Sizes: Sized {
    /// That shape.
    type Shape: Shape<Sizes = Self>;
}

/// A shape that can be copied into a tensor of the shape `Target`. Every `S::Dynamic` fits `S`.
#[diagnostic::on_unimplemented(
    message = "shape `{Self}` does not fit a tensor of shape `{Target}`",
    label = "this has the wrong shape"
)]
pub trait Fits<Target: Shape>: Shape {}

/// A dimension that can have the size `N`.
#[diagnostic::on_unimplemented(message = "dimension `{Self}` should be {N}", label = "this has the wrong shape")]
pub trait Is<const N: usize>: Dim {}

/// A dimension that can be at most `N`. `LISTED` stands in for `N` where typenum's table lacks it.
#[diagnostic::on_unimplemented(
    message = "dimension `{Self}` should be at most {N}",
    label = "this has the wrong shape",
    note = "a constant size above 1024 cannot always be compared while the crate builds; if it fits, pass `.view().dynamic()`"
)]
pub trait AtMost<const N: usize, const LISTED: usize>: Dim {}

/// A dimension that can have the same size as `Other`.
#[diagnostic::on_unimplemented(
    message = "dimension `{Self}` should equal `{Other}`, since the signature gives both one name",
    label = "this has the wrong shape"
)]
pub trait SameAs<Other>: Dim {}

#[diagnostic::do_not_recommend]
impl<const N: usize> Is<N> for Const<N> {}
#[diagnostic::do_not_recommend]
impl<D: sealed::Unfixed, const N: usize> Is<N> for D {}

#[diagnostic::do_not_recommend]
impl<const SIZE: usize, const N: usize, const LISTED: usize> AtMost<N, LISTED> for Const<SIZE>
where
    typenum::Const<SIZE>: ToUInt,
    typenum::Const<LISTED>: ToUInt,
    U<SIZE>: IsLessOrEqual<U<LISTED>>,
    typenum::LeEq<U<SIZE>, U<LISTED>>: sealed::Holds,
{
}
#[diagnostic::do_not_recommend]
impl<D: sealed::Unfixed, const N: usize, const LISTED: usize> AtMost<N, LISTED> for D {}

#[diagnostic::do_not_recommend]
impl<const N: usize, Other: Is<N>> SameAs<Other> for Const<N> {}
#[diagnostic::do_not_recommend]
impl<D: sealed::Unfixed, Other> SameAs<Other> for D {}

pub(crate) mod sealed {
    pub trait Dim {
        /// The least and the greatest size.
        const LIMITS: (usize, usize);
    }

    pub trait Shape {
        const LIMITS: &'static [(usize, usize)];
    }

    pub trait Shapes {}

    pub trait Unfixed: super::Dim {}

    /// A bound on typenum's answer, rather than an equality, keeps its types out of error messages.
    pub trait Holds {}
}

impl sealed::Holds for True {}

impl<const N: usize> Dim for Const<N> {}
impl<const N: usize> sealed::Dim for Const<N> {
    const LIMITS: (usize, usize) = (N, N);
}

impl<const N: usize> Dim for Bounded<N> {}
impl<const N: usize> sealed::Unfixed for Bounded<N> {}
impl<const N: usize> sealed::Dim for Bounded<N> {
    const LIMITS: (usize, usize) = (1, N);
}

impl Dim for Dynamic {}
impl sealed::Unfixed for Dynamic {}
impl sealed::Dim for Dynamic {
    const LIMITS: (usize, usize) = UNLIMITED;
}

/// Calls a macro with each rank, and a name and `Dynamic` for each of its dimensions.
macro_rules! for_each_rank {
    ($each:ident) => {
        $each!(0;);
        $each!(1; A Dynamic);
        $each!(2; A Dynamic, B Dynamic);
        $each!(3; A Dynamic, B Dynamic, C Dynamic);
        $each!(4; A Dynamic, B Dynamic, C Dynamic, D Dynamic);
        $each!(5; A Dynamic, B Dynamic, C Dynamic, D Dynamic, E Dynamic);
        $each!(6; A Dynamic, B Dynamic, C Dynamic, D Dynamic, E Dynamic, F Dynamic);
        $each!(7; A Dynamic, B Dynamic, C Dynamic, D Dynamic, E Dynamic, F Dynamic, G Dynamic);
        $each!(8; A Dynamic, B Dynamic, C Dynamic, D Dynamic, E Dynamic, F Dynamic, G Dynamic, H Dynamic);
    };
}
pub(crate) use for_each_rank;

macro_rules! shape {
    ($rank:literal; $($dim:ident $dynamic:ident),*) => {
        impl<$($dim: Dim),*> Shape for ($($dim,)*) {
            type Sizes = [usize; $rank];
            type Dynamic = ($($dynamic,)*);
        }

        impl<$($dim: Dim),*> sealed::Shape for ($($dim,)*) {
            const LIMITS: &'static [(usize, usize)] = &[$($dim::LIMITS),*];
        }

        impl Sizes for [usize; $rank] {
            type Shape = ($($dynamic,)*);
        }
    };
}

for_each_rank!(shape);

macro_rules! fits {
    () => {
        #[diagnostic::do_not_recommend]
        impl Fits<()> for () {}
    };
    ($first:ident $first_target:ident $(, $dim:ident $target:ident)*) => {
        #[diagnostic::do_not_recommend]
        impl<$first: SameAs<$first_target>, $first_target: Dim, $($dim: SameAs<$target>, $target: Dim),*>
            Fits<($first_target, $($target,)*)> for ($first, $($dim,)*) {}
        fits!($($dim $target),*);
    };
}

fits!(A S, B T, C U, D V, E W, F X, G Y, H Z);

/// `None` if it overflows.
#[inline]
pub(crate) fn element_count(sizes: &[usize]) -> Option<usize> {
    sizes.iter().try_fold(1usize, |count, &size| count.checked_mul(size)).or_else(|| sizes.contains(&0).then_some(0))
}

#[inline(always)]
pub(crate) fn check_length(name: &str, length: usize, shape: &[usize]) -> Result<()> {
    match element_count(shape) {
        Some(needed) if needed == length => Ok(()),
        Some(needed) => fail!(Shape, "`{name}` has {length} elements, but the shape {shape:?} has {needed}"),
        None => fail!(Shape, "`{name}` has {length} elements, but the shape {shape:?} has more than can be counted"),
    }
}

/// `[1..=64, 784]`, for a message.
pub(crate) fn describe(limits: impl Iterator<Item = (usize, usize)>) -> String {
    let dim =
        |(least, most): (usize, usize)| if least == most { most.to_string() } else { format!("{least}..={most}") };
    format!("[{}]", limits.map(dim).collect::<Vec<_>>().join(", "))
}
