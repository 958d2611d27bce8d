//! The sizes and structs that the CUDA templates and the code that launches them share.

/// Defines each for Rust, and for CUDA C in `CONSTANTS`.
macro_rules! constants {
    ($($(#[$doc:meta])* $name:ident = $value:literal;)*) => {
        $($(#[$doc])* pub const $name: usize = $value;)*

        /// The definitions in CUDA C, which precede the templates.
        pub const CONSTANTS: &str = concat!($("constexpr int ", stringify!($name), " = ", $value, ";\n"),*);
    };
}

constants! {
    /// The threads of every block.
    THREADS = 128;
    WARP = 32;
    /// The most shared memory that a block can have on every GPU, and without asking the driver.
    SHARED_BYTES = 49152;
    /// A matmul of up to so many rows reads its right operand straight into registers, and uses no tile.
    THIN_ROWS = 8;
    /// So many neighbours in a line of a quantised weight share a scale.
    GROUP = 32;
}

/// Every buffer's address in a call's frame is a multiple of this, except that of `WORDS`. Kernels do not test it.
///
/// Slots and temporaries start at multiples of `ALIGNMENT` in their buffers, so the same holds for them.
pub const BUFFER_ALIGNMENT: usize = 16;

/// Part of one of a call's buffers, as a kernel's parameters give it. The templates have the same struct.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Place {
    pub buffer: u64,
    pub offset: u64,
    /// Its size at the bounds.
    pub bytes: u64,
}
