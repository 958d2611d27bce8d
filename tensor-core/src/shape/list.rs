//! Shapes as nested pairs, `(A, (B, ()))`, so that one rule serves every rank and position.
//!
//! A position is nested too: `()` is 0, and `(P,)` is the one after `P`.

use super::arithmetic::{Agree, Plus, Times};
use super::{Axis, Dim, Shape, for_each_rank};

pub trait ToList {
    type List;
}

pub trait ToShape {
    type Shape: Shape;
}

pub trait ToPosition {
    type Position;
}

pub type List<S> = <S as ToList>::List;
pub type Position<const DIM: usize> = <Axis<DIM> as ToPosition>::Position;

macro_rules! nested {
    () => { () };
    ($head:ident $($tail:ident)*) => { ($head, nested!($($tail)*)) };
}

macro_rules! conversions {
    ($rank:literal; $($dim:ident $dynamic:ident),*) => {
        impl<$($dim),*> ToList for ($($dim,)*) {
            type List = nested!($($dim)*);
        }

        impl<$($dim: Dim),*> ToShape for nested!($($dim)*) {
            type Shape = ($($dim,)*);
        }
    };
}

for_each_rank!(conversions);

macro_rules! positions {
    ($position:ty;) => {};
    ($position:ty; $dim:literal $($rest:literal)*) => {
        impl ToPosition for Axis<$dim> {
            type Position = $position;
        }
        positions!(($position,); $($rest)*);
    };
}

positions!((); 0 1 2 3 4 5 6 7);

/// Every dimension agrees with `Other`'s.
pub trait Merge<Other> {
    type Output;
}

impl Merge<()> for () {
    type Output = ();
}

impl<A: Agree<B>, B, Tail: Merge<Rest>, Rest> Merge<(B, Rest)> for (A, Tail) {
    type Output = (A::Output, Tail::Output);
}

/// The dimensions at `P` add up, and the others agree.
pub trait Join<Other, P> {
    type Output;
}

impl<A: Plus<B>, B, Tail: Merge<Rest>, Rest> Join<(B, Rest), ()> for (A, Tail) {
    type Output = (A::Output, Tail::Output);
}

impl<A: Agree<B>, B, Tail: Join<Rest, P>, Rest, P> Join<(B, Rest), (P,)> for (A, Tail) {
    type Output = (A::Output, Tail::Output);
}

/// The dimension at `P` is multiplied.
pub trait Scale<Factor, P> {
    type Output;
}

impl<A: Times<Factor>, Factor, Tail> Scale<Factor, ()> for (A, Tail) {
    type Output = (A::Output, Tail);
}

impl<A, Factor, Tail: Scale<Factor, P>, P> Scale<Factor, (P,)> for (A, Tail) {
    type Output = (A, Tail::Output);
}

/// `New` comes to stand at `P`.
pub trait Insert<New, P> {
    type Output;
}

impl<New, L> Insert<New, ()> for L {
    type Output = (New, L);
}

impl<A, New, Tail: Insert<New, P>, P> Insert<New, (P,)> for (A, Tail) {
    type Output = (A, Tail::Output);
}

/// The dimensions from `First` to `Last` become their product.
pub trait Collapse<First, Last> {
    type Output;
}

impl Collapse<(), ()> for () {
    type Output = (super::Const<1>, ());
}

impl<A, Tail> Collapse<(), ()> for (A, Tail) {
    type Output = Self;
}

impl<A: Times<B>, B, Tail, Last> Collapse<(), (Last,)> for (A, (B, Tail))
where
    (A::Output, Tail): Collapse<(), Last>,
{
    type Output = <(A::Output, Tail) as Collapse<(), Last>>::Output;
}

impl<A, B, Tail, First, Last> Collapse<(First,), (Last,)> for (A, (B, Tail))
where
    (B, Tail): Collapse<First, Last>,
{
    type Output = (A, <(B, Tail) as Collapse<First, Last>>::Output);
}
