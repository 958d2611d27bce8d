//! Intel's AMX: eight tiles of up to 16 rows of 64 bytes, and products of two of them.

#[cfg(test)]
mod model;

#[cfg(test)]
pub(crate) use model::Model;

/// The most rows of a tile.
pub const ROWS: usize = 16;
/// The most bytes in a row.
pub const ROW_BYTES: usize = 64;

/// What a word of each operand holds. The sums of bytes are `i32`s, and those of `bf16`s are `f32`s.
#[derive(Clone, Copy)]
pub enum Product {
    SignedByUnsigned,
    UnsignedBySigned,
    Bf16,
}

/// A tile's rows, and the bytes in each.
pub type Shape = (usize, usize);
pub const WHOLE: Shape = (ROWS, ROW_BYTES);

/// A thread's tiles, from their configuration until this is dropped.
pub trait Tiles {
    /// # Safety
    /// The process may use the unit, and the thread holds no other `Tiles`.
    unsafe fn configure(shapes: [Shape; 8]) -> Self;

    fn zero<const TILE: usize>(&mut self);

    /// # Safety
    /// The tile's rows are readable, `stride` bytes apart.
    unsafe fn load<const TILE: usize>(&mut self, source: *const u8, stride: usize);

    /// # Safety
    /// The tile's rows are writable, `stride` bytes apart.
    unsafe fn store<const TILE: usize>(&mut self, target: *mut u8, stride: usize);

    /// Adds to word `n` of row `m` of `SUMS` the products of word `k` of row `m` of `LHS` with word `n` of row `k` of `RHS`.
    ///
    /// # Safety
    /// The three tiles differ, and their shapes fit one another.
    unsafe fn multiply<const SUMS: usize, const LHS: usize, const RHS: usize>(&mut self, product: Product);
}

/// Two whole tiles of an operand.
#[derive(Clone, Copy)]
pub struct TilePair {
    pub first: *const u8,
    /// The bytes from the first tile to the second.
    pub second: usize,
    /// The bytes from one row to the next.
    pub stride: usize,
}

/// Adds to 32 rows of 32 sums, `pitch` words apart, the products of all `steps`. Unless `adds`, they start at zero.
///
/// # Safety
/// All eight tiles are whole. The operands are readable, and the sums readable and writable.
#[inline(always)]
pub unsafe fn multiply_square(
    tiles: &mut impl Tiles,
    product: Product,
    steps: impl Iterator<Item = (TilePair, TilePair)>,
    (sums, pitch, adds): (*mut f32, usize, bool),
) {
    let (stride, corner) =
        (4 * pitch, |row: usize, column: usize| sums.wrapping_add(ROWS * (row * pitch + column)).cast());
    unsafe {
        if adds {
            tiles.load::<0>(corner(0, 0), stride);
            tiles.load::<1>(corner(0, 1), stride);
            tiles.load::<2>(corner(1, 0), stride);
            tiles.load::<3>(corner(1, 1), stride);
        } else {
            tiles.zero::<0>();
            tiles.zero::<1>();
            tiles.zero::<2>();
            tiles.zero::<3>();
        }
        // Tiles are not renamed, so each load comes as long as possible after the last use of its tile.
        for (lhs, rhs) in steps {
            tiles.load::<4>(lhs.first, lhs.stride);
            tiles.load::<6>(rhs.first, rhs.stride);
            tiles.multiply::<0, 4, 6>(product);
            tiles.load::<7>(rhs.first.add(rhs.second), rhs.stride);
            tiles.multiply::<1, 4, 7>(product);
            tiles.load::<5>(lhs.first.add(lhs.second), lhs.stride);
            tiles.multiply::<2, 5, 6>(product);
            tiles.multiply::<3, 5, 7>(product);
        }
        tiles.store::<0>(corner(0, 0), stride);
        tiles.store::<1>(corner(0, 1), stride);
        tiles.store::<2>(corner(1, 0), stride);
        tiles.store::<3>(corner(1, 1), stride);
    }
}

#[cfg(target_arch = "x86_64")]
pub(crate) use hardware::{Hardware, is_permitted};

/// Stable Rust has neither intrinsics nor a target feature for AMX.
#[cfg(target_arch = "x86_64")]
mod hardware {
    use super::{Product, Shape, Tiles};
    use std::arch::asm;
    use std::sync::LazyLock;

    /// Asks Linux, once, to save the tiles with this process's threads. Other systems are not asked, and get `false`.
    pub fn is_permitted() -> bool {
        static IS_PERMITTED: LazyLock<bool> = LazyLock::new(|| {
            const ARCH_PRCTL: i64 = 158;
            const ARCH_REQ_XCOMP_PERM: i64 = 0x1023;
            const XFEATURE_XTILEDATA: i64 = 18;
            let mut result = ARCH_PRCTL;
            if cfg!(target_os = "linux") {
                // SAFETY: the call takes no pointer, and changes only the registers that are named.
                unsafe {
                    asm!("syscall", inout("rax") result, in("rdi") ARCH_REQ_XCOMP_PERM, in("rsi") XFEATURE_XTILEDATA,
                        out("rcx") _, out("r11") _, options(nostack));
                }
            }
            result == 0
        });
        *IS_PERMITTED
    }

    pub struct Hardware(());

    impl Tiles for Hardware {
        #[inline(always)]
        unsafe fn configure(shapes: [Shape; 8]) -> Hardware {
            let mut configuration = [0u8; 64];
            // The first byte is the palette. Each tile has two bytes for its width, and one for its rows.
            configuration[0] = 1;
            for (tile, (rows, bytes)) in shapes.into_iter().enumerate() {
                (configuration[16 + 2 * tile], configuration[48 + tile]) = (bytes as u8, rows as u8);
            }
            unsafe { asm!("ldtilecfg [{}]", in(reg) configuration.as_ptr(), options(nostack, readonly)) };
            Hardware(())
        }

        #[inline(always)]
        fn zero<const TILE: usize>(&mut self) {
            // SAFETY: the tiles are configured.
            unsafe { asm!("tilezero tmm{}", const TILE, options(nostack, nomem)) }
        }

        #[inline(always)]
        unsafe fn load<const TILE: usize>(&mut self, source: *const u8, stride: usize) {
            unsafe {
                asm!("tileloadd tmm{}, [{} + {}]", const TILE, in(reg) source, in(reg) stride, options(nostack, readonly))
            }
        }

        #[inline(always)]
        unsafe fn store<const TILE: usize>(&mut self, target: *mut u8, stride: usize) {
            unsafe { asm!("tilestored [{} + {}], tmm{}", in(reg) target, in(reg) stride, const TILE, options(nostack)) }
        }

        #[inline(always)]
        unsafe fn multiply<const SUMS: usize, const LHS: usize, const RHS: usize>(&mut self, product: Product) {
            macro_rules! run {
                ($name:literal) => {
                    unsafe { asm!(concat!($name, " tmm{}, tmm{}, tmm{}"), const SUMS, const LHS, const RHS, options(nostack, nomem)) }
                };
            }
            match product {
                Product::SignedByUnsigned => run!("tdpbsud"),
                Product::UnsignedBySigned => run!("tdpbusd"),
                Product::Bf16 => run!("tdpbf16ps"),
            }
        }
    }

    impl Drop for Hardware {
        /// Tiles that are in use make each switch of threads slower.
        #[inline(always)]
        fn drop(&mut self) {
            // SAFETY: the process may use the unit.
            unsafe { asm!("tilerelease", options(nostack, nomem)) }
        }
    }
}
