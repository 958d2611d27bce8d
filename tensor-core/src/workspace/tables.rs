//! Tells whether the tables in a workspace still follow from the weights and sizes of a call.

use crate::device::Buffer;
use tensor_abi::WORDS;
use tensor_kernels::generated::Setup;
use tensor_kernels::set_bits;

/// Tables that follow from more models and dimensions than this are computed in every call.
const MOST_SOURCES: usize = 8;

/// The stamp of each model that the tables follow from, and then each such dimension.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Sources([usize; MOST_SOURCES]);

impl Sources {
    /// As a call finds them, and as it leaves them. Its own writes change nothing that its tables follow from.
    #[inline(always)]
    pub fn around(setup: &Setup, states: &[Buffer], dims: &[usize]) -> [Option<Sources>; 2] {
        if (setup.buffers.count_ones() + setup.dims.count_ones()) as usize > MOST_SOURCES {
            return [None; 2];
        }
        [0, 1].map(|moment| {
            let stamps = set_bits(setup.buffers).map(|buffer| states[buffer - WORDS - 1].stamps[moment]);
            let mut all = stamps.chain(set_bits(setup.dims).map(|dim| dims[dim]));
            Some(Sources(core::array::from_fn(|_| all.next().unwrap_or(0))))
        })
    }
}
