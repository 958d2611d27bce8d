//! The start and the end of the tests on a Cortex-M4, which has a heap here.

use core::mem::MaybeUninit;
use cortex_m_semihosting::{debug, hprintln};
use linked_list_allocator::LockedHeap;

#[global_allocator]
static HEAP: LockedHeap = LockedHeap::empty();

#[cortex_m_rt::entry]
fn main() -> ! {
    // The attribute turns this into a reference that only `main` has.
    static mut ROOM: [MaybeUninit<u8>; 2 << 20] = [MaybeUninit::uninit(); 2 << 20];
    HEAP.lock().init_from_slice(ROOM);
    hprintln!("{} values agree on the Cortex-M4", crate::check().unwrap());
    loop {
        debug::exit(debug::EXIT_SUCCESS);
    }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    hprintln!("{}", info);
    loop {
        debug::exit(debug::EXIT_FAILURE);
    }
}
