//! Each operation of each vector against scalar code, lane by lane.

use super::{MAX_LANES, Vector};
use crate::dispatch::{Dispatch, Isa, Routine};
use crate::lanes::{from_fn, to_bits};
use crate::math;
use std::array;

/// Runs a routine on every vector type that this machine has, pairs among them.
pub(crate) fn on_every_vector<R: Routine<Isa>>() {
    for isa in Isa::available() {
        for dispatch in [Dispatch::of::<R>(), Dispatch::interleaved::<R>()] {
            // SAFETY: these routines touch only their own arrays.
            unsafe { dispatch.run(isa, &isa) };
        }
    }
}

/// Their count is a prime, so that each lane meets each.
const NUMBERS: [f32; 17] = [
    0.0,
    -0.0,
    0.5,
    -0.5,
    1.0,
    1.5,
    -1.5,
    2.5,
    -2.75,
    3.0,
    8_388_607.5,
    3e9,
    5e9,
    -1e-20,
    f32::INFINITY,
    f32::NEG_INFINITY,
    f32::NAN,
];

type Lanes = [f32; MAX_LANES];

fn all_pairs() -> impl Iterator<Item = (Lanes, Lanes)> {
    let from = |start: usize| array::from_fn(|lane| NUMBERS[(start + lane) % NUMBERS.len()]);
    (0..NUMBERS.len().pow(2)).map(move |number| (from(number / NUMBERS.len()), from(number)))
}

/// Zeros of either sign are equal, as are all NaNs.
fn same_number(got: u32, expected: u32) -> bool {
    let [got, expected] = [got, expected].map(f32::from_bits);
    got == expected || (got.is_nan() && expected.is_nan())
}

fn same_bits(got: u32, expected: u32) -> bool {
    got == expected
}

#[inline(never)]
fn first_wrong(got: &[u32], expected: &dyn Fn(usize) -> u32, same: fn(u32, u32) -> bool) -> Option<usize> {
    (0..got.len()).find(|&lane| !same(got[lane], expected(lane)))
}

/// Checks each vector expression of `x` and `y` against a scalar one of `a` and `b`, which have the type given.
macro_rules! lanewise {
    ($test:ident, $same:ident, $x:ident $y:ident $a:ident $b:ident: $type:ty; $($vector:expr => $scalar:expr;)*) => {
        #[test]
        fn $test() {
            struct Test;
            impl Routine<Isa> for Test {
                #[inline(always)]
                unsafe fn run<V: Vector>(isa: &Isa) {
                    for (first, second) in all_pairs() {
                        let ($x, $y) = unsafe { (V::load(first.as_ptr()), V::load(second.as_ptr())) };
                        $(let expected = |lane: usize| {
                            let [$a, $b] = [first, second].map(|lanes| <$type>::from_ne_bytes(lanes[lane].to_ne_bytes()));
                            let _ = $b;
                            u32::from_ne_bytes(<$type>::to_ne_bytes($scalar))
                        };
                        let (got, name) = (to_bits::<V>($vector), stringify!($vector));
                        let wrong = first_wrong(&got[..V::LANES], &expected, $same);
                        assert_eq!(wrong, None, "{name} of {first:?} and {second:?} on {}", isa.name());)*
                    }
                }
            }
            on_every_vector::<Test>();
        }
    };
}

#[inline(always)]
fn ones<V: Vector>(mask: V::Mask) -> V {
    V::select(mask, math::splat_u32(1), V::splat(0.0))
}

lanewise! { floats, same_number, x y a b: f32;
    x + y => a + b;
    x - y => a - b;
    x * y => a * b;
    x / y => a / b;
    x.mul_add(V::splat(2.0), y) => a * 2.0 + b;
    x.sqrt() => a.sqrt();
    x.floor() => a.floor();
    x.round() => a.round_ties_even();
    x.at_least(V::splat(1.0)) => a.clamp(1.0, f32::INFINITY);
    x.at_most(V::splat(1.0)) => a.clamp(f32::NEG_INFINITY, 1.0);
    math::maximum(x, y) => if a.is_nan() || b.is_nan() { f32::NAN } else { a.max(b) };
    math::minimum(x, y) => if a.is_nan() || b.is_nan() { f32::NAN } else { a.min(b) };
    x.signed_to_f32() => a.to_bits() as i32 as f32;
    math::u32_to_f32(x) => a.to_bits() as f32;
}

lanewise! { masks, same_bits, x y a b: f32;
    V::select(x.lt(y), x, y) => if a < b { a } else { b };
    ones(x.eq(y)) => f32::from_bits((a == b).into());
    ones(x.le(y)) => f32::from_bits((a <= b).into());
    ones(V::not(x.eq(x))) => f32::from_bits(a.is_nan().into());
    ones(V::both(x.le(y), y.le(x))) => f32::from_bits((a == b).into());
    ones(V::either(x.lt(y), x.eq(y))) => f32::from_bits((a <= b).into());
    math::f32_to_u32(x) => f32::from_bits(a as u32);
    x.truncate() => f32::from_bits(a as i32 as u32);
}

lanewise! { integers, same_bits, x y a b: u32;
    x.and_bits(y) => a & b;
    x.xor_bits(y) => a ^ b;
    x.shift_left(3) => a << 3;
    x.shift_right(23) => a >> 23;
    x.add_u32(y) => a.wrapping_add(b);
    x.sub_u32(y) => a.wrapping_sub(b);
    x.mul_u32(y.shift_right(20)) => a.wrapping_mul(b >> 20);
    x.max_u32(y) => a.max(b);
    x.min_u32(y) => a.min(b);
    ones(x.eq_u32(y)) => (a == b).into();
    ones(math::lt_u32(x, y)) => (a < b).into();
}

#[test]
fn operations_across_lanes() {
    struct Test;
    impl Routine<Isa> for Test {
        #[inline(always)]
        unsafe fn run<V: Vector>(isa: &Isa) {
            let lanes: V = from_fn(V::LANES, |lane| lane as u32);
            for lane in 0..=V::LANES {
                assert_eq!(V::any(lanes.eq_u32(math::splat_u32(lane as u32))), lane < V::LANES, "{}", isa.name());
            }
            for distance in [1, 2, 4, 8].into_iter().filter(|&distance| distance < V::LANES) {
                let expected: Vec<u32> = (0..V::LANES).map(|lane| (lane ^ distance) as u32).collect();
                assert_eq!(to_bits(lanes.exchange(distance))[..V::LANES], expected, "{}", isa.name());
            }
            let (source, mut target): ([f32; 72], _) = (array::from_fn(|at| at as f32), [-1.0; 80]);
            unsafe { V::transpose_8x8(source.as_ptr(), 9, target.as_mut_ptr(), 10) };
            let expected = array::from_fn(|at| if at % 10 < 8 { source[at % 10 * 9 + at / 10] } else { -1.0 });
            assert_eq!(target, expected, "{}", isa.name());
        }
    }
    on_every_vector::<Test>();
}

#[test]
#[cfg(debug_assertions)]
fn the_emulated_vectors_have_the_shapes_of_the_real_vectors() {
    #[cfg(target_arch = "x86_64")]
    assert_eq!(shape::<super::EmulatedAvx512>(), shape::<<super::Avx512 as Vector>::Interleaved>());
    #[cfg(target_arch = "aarch64")]
    assert_eq!(shape::<super::Pair<super::EmulatedNeon>>(), shape::<<super::Neon as Vector>::Interleaved>());
    assert!(!Isa::best().name().contains("shaped"));
}

#[cfg(debug_assertions)]
fn shape<V: Vector>() -> [usize; 2] {
    [V::LANES, V::ACCUMULATORS]
}
