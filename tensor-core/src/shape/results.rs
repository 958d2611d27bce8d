//! The shapes that `concat`, `stack` and `flatten` give.

use super::list::{Collapse, Insert, Join, List, Merge, Position, Scale, ToList, ToPosition, ToShape};
use super::{Axis, Const, Dynamic, Shape, sealed};

/// A tuple, array or slice of shapes that [`concat`](crate::concat()) can join along `DIM`.
#[diagnostic::on_unimplemented(
    message = "cannot concatenate the shapes `{Self}` along dimension {DIM}",
    label = "each needs that dimension, and the same sizes in all others",
    note = "a size above 1024 cannot always be computed while the crate builds; for one, pass `.view().dynamic()`"
)]
pub trait Concat<const DIM: usize>: sealed::Shapes {
    /// The result's shape.
    type Output: Shape;
}

/// A tuple, array or slice of shapes that [`stack`](crate::stack()) can join along a new dimension `DIM`.
#[diagnostic::on_unimplemented(
    message = "cannot stack the shapes `{Self}`",
    label = "they must be equal, with at most 7 dimensions, and the new one must be among or just after those"
)]
pub trait Stack<const DIM: usize>: sealed::Shapes {
    /// The result's shape.
    type Output: Shape;
}

/// A shape in which [`flatten`](crate::View::flatten) can merge the dimensions from `FIRST` to `LAST`.
#[diagnostic::on_unimplemented(
    message = "cannot flatten dimensions {FIRST} to {LAST} of the shape `{Self}`",
    label = "it needs both dimensions, in that order, and a product that typenum lists",
    note = "a size above 1024 cannot always be computed while the crate builds; for one, flatten `.dynamic()`"
)]
pub trait Flatten<const FIRST: usize, const LAST: usize>: Shape {
    /// The result's shape.
    type Output: Shape;
}

#[diagnostic::do_not_recommend]
impl<S: Shape + ToList, const FIRST: usize, const LAST: usize> Flatten<FIRST, LAST> for S
where
    Axis<FIRST>: ToPosition,
    Axis<LAST>: ToPosition,
    List<S>: Collapse<Position<FIRST>, Position<LAST>, Output: ToShape>,
{
    type Output = <<List<S> as Collapse<Position<FIRST>, Position<LAST>>>::Output as ToShape>::Shape;
}

impl<S, const N: usize> sealed::Shapes for [S; N] {}
impl<S> sealed::Shapes for [S] {}
impl<A, B> sealed::Shapes for (A, B) {}
impl<A, B, C> sealed::Shapes for (A, B, C) {}
impl<A, B, C, D> sealed::Shapes for (A, B, C, D) {}

/// Implements both for any number of one shape.
macro_rules! repeated {
    ($($shapes:ty, $count:ty $(where $length:ident)?;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<S: ToList, const DIM: usize $(, const $length: usize)?> Concat<DIM> for $shapes
        where
            Axis<DIM>: ToPosition,
            List<S>: Scale<$count, Position<DIM>, Output: ToShape>,
        {
            type Output = <<List<S> as Scale<$count, Position<DIM>>>::Output as ToShape>::Shape;
        }

        #[diagnostic::do_not_recommend]
        impl<S: ToList, const DIM: usize $(, const $length: usize)?> Stack<DIM> for $shapes
        where
            Axis<DIM>: ToPosition,
            List<S>: Insert<$count, Position<DIM>, Output: ToShape>,
        {
            type Output = <<List<S> as Insert<$count, Position<DIM>>>::Output as ToShape>::Shape;
        }
    )*};
}

repeated! {
    [S; N], Const<N> where N;
    [S], Dynamic;
}

#[diagnostic::do_not_recommend]
impl<A: ToList, B: ToList, const DIM: usize> Concat<DIM> for (A, B)
where
    Axis<DIM>: ToPosition,
    List<A>: Join<List<B>, Position<DIM>, Output: ToShape>,
{
    type Output = <<List<A> as Join<List<B>, Position<DIM>>>::Output as ToShape>::Shape;
}

/// The one shape that all of a tuple's have.
pub trait Common {
    type Shape: Shape;
}

impl<A: ToList, B: ToList> Common for (A, B)
where
    List<A>: Merge<List<B>, Output: ToShape>,
{
    type Shape = <<List<A> as Merge<List<B>>>::Output as ToShape>::Shape;
}

/// A longer tuple is its first two shapes, joined, and then the rest.
macro_rules! folded {
    ($($($rest:ident)+;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<A, B, $($rest,)+ const DIM: usize> Concat<DIM> for (A, B, $($rest),+)
        where
            (A, B): Concat<DIM>,
            (<(A, B) as Concat<DIM>>::Output, $($rest),+): Concat<DIM>,
        {
            type Output = <(<(A, B) as Concat<DIM>>::Output, $($rest),+) as Concat<DIM>>::Output;
        }

        impl<A, B, $($rest),+> Common for (A, B, $($rest),+)
        where
            (A, B): Common,
            (<(A, B) as Common>::Shape, $($rest),+): Common,
        {
            type Shape = <(<(A, B) as Common>::Shape, $($rest),+) as Common>::Shape;
        }
    )*};
}

folded!(C; C D;);

macro_rules! stacked {
    ($($count:literal: $($shape:ident)+;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($shape,)+ const DIM: usize> Stack<DIM> for ($($shape),+)
        where
            Self: Common,
            [<Self as Common>::Shape; $count]: Stack<DIM>,
        {
            type Output = <[<Self as Common>::Shape; $count] as Stack<DIM>>::Output;
        }
    )*};
}

stacked!(2: A B; 3: A B C; 4: A B C D;);
