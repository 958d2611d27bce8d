//! AVX-512 BF16 in portable code, as Intel's manual defines it.

use super::{Unit, multiply_in_vectors};
use crate::lanes::{Bf16, Stored, from_fn, to_bits};
use crate::simd::Portable;
use tensor_abi::PANEL;

type V = Portable<PANEL>;

pub(crate) struct Model;

impl Unit for Model {
    type V = V;
    const SHORTEST_SIDE: usize = 1;

    unsafe fn start() -> Model {
        Model
    }

    fn pairs(low: V, high: V) -> V {
        let [low, high] =
            [low, high].map(|half| to_bits(half).map(|bits| Bf16::from_lane(flushed(bits).to_bits()).to_lane()));
        from_fn(PANEL, |lane| low[lane as usize] >> 16 | high[lane as usize])
    }

    unsafe fn multiply(&mut self, operands: [*const f32; 2], steps: usize, sums: *mut f32, adds: bool) {
        let dot = |sums: V, lhs: V, rhs: V| {
            let [sums, lhs, rhs] = [sums, lhs, rhs].map(to_bits);
            from_fn(PANEL, |lane| {
                let half = |words: &[u32], shift: u32| flushed(words[lane as usize] >> shift << 16);
                let add = |sum: u32, shift: u32| half(&lhs, shift).mul_add(half(&rhs, shift), flushed(sum)).to_bits();
                flushed([16, 0].into_iter().fold(sums[lane as usize], add)).to_bits()
            })
        };
        unsafe { multiply_in_vectors(operands, steps, (sums, adds), dot) }
    }

    fn apart(work: impl FnOnce()) {
        work();
    }
}

fn flushed(bits: u32) -> f32 {
    f32::from_bits(if f32::from_bits(bits).is_subnormal() { bits & 1 << 31 } else { bits })
}
