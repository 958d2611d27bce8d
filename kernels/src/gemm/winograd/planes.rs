//! How transformed operands and their products lie in memory.

use super::sizes::POINTS;
use crate::lanes::opaque;
use crate::scratch::Region;
use crate::simd::Vector;
use tensor_abi::PANEL;

/// A matrix for each point. Strides count floats.
#[derive(Clone, Copy)]
pub struct Planes {
    pub first: *mut f32,
    pub plane: usize,
    pub pitch: usize,
}

impl Planes {
    /// The planes start in different sets of a cache.
    pub const fn floats(rows: usize, pitch: usize) -> usize {
        POINTS * ((rows * pitch) | PANEL)
    }

    /// The planes start at `offset` in the region, and `pitch` is a multiple of `PANEL`.
    #[inline(always)]
    pub fn new(region: Region, offset: usize, rows: usize, pitch: usize) -> Planes {
        debug_assert!(pitch.is_multiple_of(PANEL));
        let floats = Planes::floats(rows, pitch);
        Planes { first: region.span(offset, floats), plane: floats / POINTS, pitch }
    }

    /// What lies in the plane of a point's row and column as `first` does in the first plane.
    ///
    /// # Safety
    /// A vector from `first` lies in the first plane, and `row` and `column` are below 6.
    #[inline(always)]
    pub unsafe fn load<V: Vector>(self, first: *const f32, row: usize, column: usize) -> V {
        unsafe { V::load(opaque(first.add(row * 6 * self.plane)).add(column * self.plane)) }
    }

    #[inline(always)]
    pub fn at(self, point: usize, row: usize) -> *mut f32 {
        self.first.wrapping_add(point * self.plane + row * self.pitch)
    }
}
