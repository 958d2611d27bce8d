//! Treats subnormal floats as zero while kernels run. An optimizer's moments decay into that range,
//! where each operation can take a hundred times longer.
//!
//! Contract for the `unsafe` here: Rust assumes the default floating-point mode when it folds
//! constants. So the guard lives only around calls through function pointers, and the code behind
//! them accepts either treatment of a subnormal.

/// Flushes subnormals on this thread until it is dropped, also by a panic.
pub(crate) struct FlushDenormals(mode::Word);

impl FlushDenormals {
    #[inline]
    pub(crate) fn new() -> Self {
        let saved = mode::read();
        mode::write(saved | mode::FLUSH);
        FlushDenormals(saved)
    }

    /// Does the opposite until it is dropped, for code that has not agreed to flushing.
    pub(crate) fn suspended() -> Self {
        let saved = mode::read();
        mode::write(saved & !mode::FLUSH);
        FlushDenormals(saved)
    }
}

impl Drop for FlushDenormals {
    #[inline]
    fn drop(&mut self) {
        mode::write(self.0);
    }
}

#[cfg(target_arch = "x86_64")]
mod mode {
    use core::arch::asm;

    pub type Word = u32;
    /// MXCSR's flush-to-zero and denormals-are-zero bits.
    pub const FLUSH: Word = 1 << 15 | 1 << 6;

    #[inline]
    pub fn read() -> Word {
        let mut word = 0;
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack)) };
        word
    }

    #[inline]
    pub fn write(word: Word) {
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod mode {
    use core::arch::asm;

    pub type Word = u64;
    /// FPCR's flush-to-zero bit.
    pub const FLUSH: Word = 1 << 24;

    #[inline]
    pub fn read() -> Word {
        let word;
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nostack)) };
        word
    }

    #[inline]
    pub fn write(word: Word) {
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack)) };
    }
}

/// Other architectures keep their subnormals.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod mode {
    pub type Word = u32;
    pub const FLUSH: Word = 0;

    pub fn read() -> Word {
        0
    }

    pub fn write(_: Word) {}
}
