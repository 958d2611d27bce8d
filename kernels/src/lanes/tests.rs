//! Every count of lanes, on every vector. Each allocation is exact, so that valgrind sees an overrun.

use super::*;
use crate::dispatch::{Isa, Routine};
use crate::simd::tests::on_every_vector;

#[inline(never)]
fn expect(got: [u32; MAX_LANES], count: usize, expected: &dyn Fn(u32) -> u32, what: &str, isa: &Isa) {
    let expected: Vec<u32> = (0..count as u32).map(expected).collect();
    assert_eq!(got[..count], expected, "{what} of {count} on {}", isa.name());
}

#[test]
fn loads() {
    struct Test;
    impl Routine<Isa> for Test {
        #[inline(always)]
        unsafe fn run<V: Vector>(isa: &Isa) {
            for count in 1..=V::LANES {
                let (words, bytes) = (Vec::from_iter(200..200 + count as u32), Vec::from_iter(200..200 + count as u8));
                let (source, last) = (words.as_ptr(), count as u32 - 1);
                let padded = |lane: u32| if lane <= last { 200 + lane } else { 0 };
                unsafe {
                    expect(to_bits(load::<V, _>(source, count)), V::LANES, &padded, "load", isa);
                    expect(to_bits(load::<V, _>(bytes.as_ptr(), count)), V::LANES, &padded, "load of bytes", isa);
                    expect(to_bits(broadcast::<V, _>(bytes.as_ptr())), V::LANES, &|_| 200, "broadcast", isa);
                    let reversed: V = gather(source, count, |lane| last as isize - lane);
                    expect(to_bits(reversed), count, &|lane| 200 + last - lane, "gather", isa);
                    for most in [0, last / 2, last] {
                        let clamped: V = load_clamped(source, count, |lane| lane.min(most as isize));
                        expect(to_bits(clamped), count, &|lane| 200 + lane.min(most), "load_clamped", isa);
                    }
                }
            }
        }
    }
    on_every_vector::<Test>();
}

#[test]
fn stores_touch_only_their_elements() {
    struct Test;
    impl Routine<Isa> for Test {
        #[inline(always)]
        unsafe fn run<V: Vector>(isa: &Isa) {
            let value: V = progression(1, 1);
            // One of the four starts is aligned for streaming.
            for (count, start) in (1..=V::LANES).flat_map(|count| (0..4).map(move |start| (count, start))) {
                let (mut words, mut bytes) = ([[99u32; 24]; 3], [99u8; 24]);
                unsafe {
                    store(value, bytes.as_mut_ptr().add(start), count);
                    store(value, words[0].as_mut_ptr().add(start), count);
                    stream(value, words[1].as_mut_ptr().add(start), count, true);
                    scatter(value, words[2].as_mut_ptr(), count, |lane| start as isize + lane);
                }
                finish_streaming();
                let mut expected = [99; 24];
                expected[start..][..count].iter_mut().zip(1..).for_each(|(word, number)| *word = number);
                assert_eq!((words, bytes.map(u32::from)), ([expected; 3], expected), "{}", isa.name());
            }
        }
    }
    on_every_vector::<Test>();
}

#[test]
fn a_sweep_and_a_fold_add_each_element_once() {
    struct Test;
    impl Routine<Isa> for Test {
        #[inline(always)]
        unsafe fn run<V: Vector>(isa: &Isa) {
            for end in 3..=52 {
                let mut sum = V::splat(0.0);
                sweep::<V, false>(3, end, |at, count| {
                    sum = sum.add_u32(fill_rest(progression(-5 * at, -5), count, V::splat(0.0)));
                });
                let expected = (3..end).map(|at| -5 * at).sum::<isize>() as u32;
                expect(to_bits(fold(sum, V::add_u32)), V::LANES, &|_| expected, "the sum", isa);
            }
        }
    }
    on_every_vector::<Test>();
}

#[test]
fn signed_integers_keep_their_bits() {
    struct Test;
    impl Routine<Isa> for Test {
        #[inline(always)]
        unsafe fn run<V: Vector>(isa: &Isa) {
            for count in 1..=V::LANES {
                let source = Vec::from_iter((0..count as i32).map(|lane| i32::MIN / (1 + lane) + lane));
                let (mut stored, mut scattered) = (vec![0; count], vec![0; count]);
                unsafe {
                    let value: V = load(source.as_ptr(), count);
                    expect(to_bits(value), count, &|lane| source[lane as usize] as u32, "load of i32", isa);
                    store(value, stored.as_mut_ptr(), count);
                    let gathered: V = gather(source.as_ptr(), count, |lane| lane);
                    scatter(gathered, scattered.as_mut_ptr(), count, |lane| lane);
                }
                assert_eq!([&stored, &scattered], [&source; 2], "{}", isa.name());
            }
        }
    }
    on_every_vector::<Test>();
}

#[test]
fn a_bf16_store_rounds_to_nearest_even_and_keeps_a_nan() {
    /// Each is the bits of an `f32` and of its `Bf16`.
    const CASES: [(u32, u16); 13] = [
        (0x3f80_7fff, 0x3f80),
        (0x3f80_8001, 0x3f81),
        // These are ties.
        (0x3f80_8000, 0x3f80),
        (0x3f81_8000, 0x3f82),
        (0xbf81_8000, 0xbf82),
        // These carry into the exponent, and the second overflows.
        (0x3fff_ffff, 0x4000),
        (0x7f7f_ffff, 0x7f80),
        (0x8000_0000, 0x8000),
        (0xff80_0000, 0xff80),
        // These are NaNs. Rounding would make infinity of the second, and zeros of the last two.
        (0x7fc0_0000, 0x7fc0),
        (0x7f80_0001, 0x7fc0),
        (0x7fff_ffff, 0x7fff),
        (0xffff_ffff, 0xffff),
    ];
    struct Test;
    impl Routine<Isa> for Test {
        #[inline(always)]
        unsafe fn run<V: Vector>(isa: &Isa) {
            for (count, first) in (1..=V::LANES).flat_map(|count| (0..CASES.len()).map(move |first| (count, first))) {
                let case = |lane: usize| CASES[(first + lane) % CASES.len()];
                let mut halves = vec![Bf16(0); count];
                unsafe { store(from_fn::<V>(count, |lane| case(lane as usize).0), halves.as_mut_ptr(), count) };
                let widened = to_bits(unsafe { load::<V, _>(halves.as_ptr(), count) });
                expect(widened, count, &|lane| u32::from(case(lane as usize).1) << 16, "store of bf16", isa);
            }
        }
    }
    on_every_vector::<Test>();
}
