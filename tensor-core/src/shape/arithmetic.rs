//! Sums and products of dimensions, as types.
//!
//! Stable Rust cannot add const parameters, so a size goes through typenum and comes back by a table.

use super::{Bounded, Const, Dim, Dynamic};
use core::ops::{Add, Mul};
use typenum::{B0, B1, ToUInt, U, UInt, Unsigned};

/// The way back from typenum.
pub trait Listed {
    type Const: Dim;
    type Bounded: Dim;
}

macro_rules! listed {
    (named $($name:ident)*) => { $(listed!(typenum::$name);)* };
    // The number, and all that have up to one more binary digit for each `+`.
    (from $number:ty;) => { listed!($number); };
    (from $number:ty; + $($more:tt)*) => {
        listed!($number);
        listed!(from UInt<$number, B0>; $($more)*);
        listed!(from UInt<$number, B1>; $($more)*);
    };
    ($number:ty) => {
        impl Listed for $number {
            type Const = Const<{ <$number>::USIZE }>;
            type Bounded = Bounded<{ <$number>::USIZE }>;
        }
    };
}

listed!(from typenum::U1; + + + + + + + + +);
listed!(named U0 U1024 U2048 U4096 U8192 U16384 U32768 U65536 U131072 U262144 U524288 U1048576);
listed!(named U2097152 U4194304 U8388608 U16777216 U33554432 U67108864 U134217728 U268435456);
listed!(named U536870912 U1073741824 U2147483648);
listed!(named U10000 U100000 U1000000 U10000000 U100000000 U1000000000);

pub trait Plus<Other> {
    type Output: Dim;
}

pub trait Times<Other> {
    type Output: Dim;
}

macro_rules! operation {
    ($name:ident by $operator:ident) => {
        operation!($name, $operator: Const Const Const, Const Bounded Bounded, Bounded Const Bounded, Bounded Bounded Bounded);

        impl<Other> $name<Other> for Dynamic {
            type Output = Dynamic;
        }
        impl<const N: usize> $name<Dynamic> for Const<N> {
            type Output = Dynamic;
        }
        impl<const N: usize> $name<Dynamic> for Bounded<N> {
            type Output = Dynamic;
        }
    };
    ($name:ident, $operator:ident: $($left:ident $right:ident $result:ident),*) => {$(
        impl<const A: usize, const B: usize> $name<$right<B>> for $left<A>
        where
            typenum::Const<A>: ToUInt,
            typenum::Const<B>: ToUInt,
            U<A>: $operator<U<B>, Output: Listed>,
        {
            type Output = <<U<A> as $operator<U<B>>>::Output as Listed>::$result;
        }
    )*};
}

operation!(Plus by Add);
operation!(Times by Mul);

/// Two dimensions that must have one size. The result is a constant if either is, and otherwise the first.
pub trait Agree<Other> {
    type Output: Dim;
}

impl<const N: usize, Other: super::Is<N>> Agree<Other> for Const<N> {
    type Output = Self;
}

macro_rules! unfixed {
    ($($dim:ty $(where $bound:ident)?),*) => {$(
        impl<const N: usize $(, const $bound: usize)?> Agree<Const<N>> for $dim {
            type Output = Const<N>;
        }
        impl<const N: usize $(, const $bound: usize)?> Agree<Bounded<N>> for $dim {
            type Output = Self;
        }
        impl<$(const $bound: usize)?> Agree<Dynamic> for $dim {
            type Output = Self;
        }
    )*};
}

unfixed!(Bounded<BOUND> where BOUND, Dynamic);
