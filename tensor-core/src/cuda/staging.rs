//! A ring of pinned slots, so that the host fills or drains one while the bus moves the next.

use super::driver::{Handle, call};
use super::event::Event;
use crate::error::Result;

pub(super) const SLOTS: usize = 4;
/// A slot is large enough to hide the driver's cost for each copy, and small enough to stay in the host's cache.
pub(super) const SLOT_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Staging {
    memory: *mut std::ffi::c_void,
    /// Each event is recorded after the last work that uses its slot.
    events: [Event; SLOTS],
    /// The slot that the next upload fills.
    pub next: usize,
}

impl Staging {
    /// # Safety
    /// A context is current, here and for `free`.
    pub unsafe fn allocate(&mut self) -> Result<()> {
        unsafe { call!(cuMemHostAlloc(&mut self.memory, SLOTS * SLOT_BYTES, 0)) }?;
        self.events.iter_mut().try_for_each(Event::create)
    }

    /// # Safety
    /// No queued work uses it.
    pub unsafe fn free(&mut self) {
        self.events.iter_mut().for_each(Event::destroy);
        if !self.memory.is_null() {
            let _ = unsafe { call!(cuMemFreeHost(self.memory)) };
        }
    }

    pub fn start(&self, slot: usize) -> *mut u8 {
        self.memory.cast::<u8>().wrapping_add(slot % SLOTS * SLOT_BYTES)
    }

    /// The slot's memory, once the device has finished with it.
    pub fn wait(&self, slot: usize) -> Result<*mut u8> {
        self.events[slot % SLOTS].synchronize().map(|()| self.start(slot))
    }

    pub fn record(&self, slot: usize, stream: Handle) -> Result<()> {
        self.events[slot % SLOTS].record(stream)
    }
}
