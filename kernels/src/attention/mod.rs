//! FlashAttention and its gradients: a block of keys at a time, so that no matrix of scores is ever whole.

mod backward;
mod blocks;
mod cached;
mod cached_block;
mod forward;
mod operands;
mod runs;
#[cfg(test)]
mod tests;

use crate::call::Call;
use crate::dispatch::Dispatch;
use crate::ranges::larger;
use blocks::Task;
pub use cached::{CachedAttention, cached_attention_scratch_bytes};
pub use operands::{Attention, Dropout, Rows};

/// What one thread needs for heads of at most this width, in either direction.
pub const fn attention_scratch_bytes(width: usize) -> usize {
    larger(forward::scratch_bytes(width), backward::scratch_bytes(width))
}

impl Attention {
    /// Writes this thread's share of `output`, and of `log_sum_exp` if that is there.
    ///
    /// # Safety
    /// The sizes are as `Attention` says, and `query`, `key`, `value` and `output` are there. In each tensor that is there,
    /// every element that the sizes and strides name is valid, and results overlap nothing. The scratch of `call` has
    /// `attention_scratch_bytes` for the larger of the two widths.
    #[inline(never)]
    pub unsafe fn forward(&self, call: &Call) {
        static FORWARD: Dispatch<Task> = Dispatch::of::<forward::Forward>();
        self.check();
        unsafe { FORWARD.run(call.isa, &Task { attention: *self, call: *call }) }
    }

    /// Writes this thread's share of the gradients that are there.
    ///
    /// # Safety
    /// As for `forward`, and `log_sum_exp` and `delta` are there too.
    #[inline(never)]
    pub unsafe fn backward(&self, call: &Call) {
        static BACKWARD: Dispatch<Task> = Dispatch::of::<backward::Backward>();
        self.check();
        debug_assert!(self.log_sum_exp.is_present() && self.delta.is_present(), "attention lacks a tensor");
        unsafe { BACKWARD.run(call.isa, &Task { attention: *self, call: *call }) }
    }

    /// Asserts, in debug builds, what both directions need.
    #[inline(always)]
    fn check(&self) {
        let Attention { batches, heads, key_heads, queries, keys, width, value_width, .. } = *self;
        debug_assert!(
            ![batches, heads, key_heads, queries, keys, width, value_width].contains(&0),
            "attention is empty"
        );
        debug_assert!(heads.is_multiple_of(key_heads), "{heads} heads cannot share {key_heads} heads of keys");
        debug_assert!(
            [self.query, self.key, self.value, self.output].iter().all(Rows::is_present),
            "attention lacks a tensor"
        );
    }
}
