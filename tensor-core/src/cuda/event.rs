//! A mark in a stream's order, which the host or another stream can wait for.

use super::driver::{CU_EVENT_DISABLE_TIMING, Handle, call};
use crate::error::Result;

/// Its owner creates it before any other use, and destroys it. Every method needs a current context.
#[derive(Default)]
pub(super) struct Event(Handle);

impl Event {
    pub fn create(&mut self) -> Result<()> {
        // SAFETY: the pointer is to its own field.
        unsafe { call!(cuEventCreate(&mut self.0, CU_EVENT_DISABLE_TIMING)) }
    }

    pub fn destroy(&mut self) {
        let handle = std::mem::take(&mut self.0);
        if !handle.is_null() {
            // SAFETY: it owned the handle.
            let _ = unsafe { call!(cuEventDestroy_v2(handle)) };
        }
    }

    /// Moves it to the end of the work that `stream` has now. Earlier waits keep the place that it had.
    pub fn record(&self, stream: Handle) -> Result<()> {
        // SAFETY: both are live.
        unsafe { call!(cuEventRecord(self.0, stream)) }
    }

    /// Makes the host wait. An event that was never recorded counts as complete.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: it is live.
        unsafe { call!(cuEventSynchronize(self.0)) }
    }

    /// Makes the later work of `stream` wait.
    pub fn hold_back(&self, stream: Handle) -> Result<()> {
        // SAFETY: both are live.
        unsafe { call!(cuStreamWaitEvent(stream, self.0, 0)) }
    }
}
