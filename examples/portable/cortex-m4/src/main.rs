//! Classifies a few drawings on a Cortex-M4, with the weights in flash and no heap, and tells the debugger the digits.
#![no_std]
#![no_main]

use cortex_m_semihosting::{debug, hio};
use sketch::{IMAGE, Sketch, SketchClassify};
use tensor_core::prelude::*;
use tensor_core::{NoHeap, Ram};

#[global_allocator]
static HEAP: NoHeap = NoHeap;
static RAM: Ram<{ Workspace::<SketchClassify>::BYTES }> = Ram::new();

/// A 2, a 4 and a 7, side by side.
const DRAWINGS: [&[u8; 24]; 8] = [
    b"  +##+      +#    +#### ",
    b" +#+##     +#+    ++++# ",
    b" ++ +#     ##        #+ ",
    b"    ##    +#+ #+   +### ",
    b"   +#+   +#+ +#   ####+ ",
    b"  +#+    +#####+   +#   ",
    b"  ##++       #+    #+   ",
    b"  +####+    +#    +#    ",
];

fn digits() -> tensor_core::Result<[u8; 3]> {
    let cpu = Cpu::with_ram(&RAM);
    let (model, mut ws, mut digits) = (Sketch::from_image(&cpu, IMAGE)?, Workspace::new(&cpu)?, [0; 3]);
    for (position, digit) in digits.iter_mut().enumerate() {
        let image: [u8; 64] = core::array::from_fn(|pixel| match DRAWINGS[pixel / 8][8 * position + pixel % 8] {
            b'#' => 16,
            b'+' => 8,
            _ => 0,
        });
        *digit = b'0' + model.classify(&mut ws, &image)?.0 as u8;
    }
    Ok(digits)
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let is_done = digits().is_ok_and(|digits| hio::hstdout().and_then(|mut out| out.write_all(&digits)).is_ok());
    exit(if is_done { debug::EXIT_SUCCESS } else { debug::EXIT_FAILURE })
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    exit(debug::EXIT_FAILURE)
}

/// On a board with no debugger, nothing ends the program.
fn exit(status: debug::ExitStatus) -> ! {
    loop {
        debug::exit(status);
    }
}
