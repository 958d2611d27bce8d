//! What generated code needs to call a user's own function.

use crate::denormals::FlushDenormals;

/// The elements from `start` on, each set to zero.
///
/// # Safety
/// They lie in one allocation, nothing else uses them during `'a`, and zero bytes are a `T`.
pub unsafe fn zeroed<'a, T>(start: *mut T, length: usize) -> &'a mut [T] {
    unsafe {
        start.write_bytes(0, length);
        core::slice::from_raw_parts_mut(start, length)
    }
}

/// Runs `work`. A panic stops here, since the other threads wait for this one at the next barrier.
#[cfg(not(target_os = "none"))]
#[inline(never)]
pub fn panics(work: &mut dyn FnMut()) -> bool {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    let _mode = FlushDenormals::suspended();
    // Dropping a payload may panic again.
    let forget_its_panic = |payload| catch_unwind(AssertUnwindSafe(|| drop(payload))).map_err(core::mem::forget);
    catch_unwind(AssertUnwindSafe(work)).map_err(forget_its_panic).is_err()
}

/// Runs `work`. Nothing unwinds on this target, so a panic goes to the program's handler.
#[cfg(target_os = "none")]
pub fn panics(work: &mut dyn FnMut()) -> bool {
    let _mode = FlushDenormals::suspended();
    work();
    false
}
