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
    THREADS = 256;
    WARP = 32;
    /// A matmul of up to so many rows gives each column a team of threads, and uses no tile.
    THIN_ROWS = 4;
    /// The floats after each row of a matmul's tile in shared memory, which keep a warp's reads in different banks.
    TILE_PADDING = 8;
}

/// Part of one of a call's buffers, as a kernel's parameters give it. The templates have the same struct.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Place {
    pub buffer: u64,
    pub offset: u64,
    /// Its size at the bounds.
    pub bytes: u64,
}
