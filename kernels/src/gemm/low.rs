//! The register tiles of matmuls that have few rows and wait on memory. They prefetch at every step, since a burst of
//! prefetches stalls as long as the loads would.
//!
//! Each sum is one chain, as in the microkernel, so a row has the same bits in both.

use super::panels::Strided;
use crate::lanes::{self, Stored, element, prefetch, prefetch_near};
use crate::ranges::{larger, pieces, smaller};
use crate::simd::{MIN_LANES, Vector};
use tensor_abi::PANEL;

/// With more rows, arithmetic takes longer than memory does.
pub const MAX_ROWS: usize = 16;
/// So many panels are read side by side.
pub const PANELS: usize = 4;

/// Up to `PANELS` panels of a right operand, times some rows. The strides count elements.
#[derive(Clone, Copy)]
pub(crate) struct LowMatmul<T> {
    pub rows: usize,
    pub steps: usize,
    pub panels: usize,
    pub lhs: Strided,
    pub rhs: *const T,
    pub panel_stride: usize,
    pub step_stride: usize,
    /// Each row has its panels side by side here.
    pub sums: *mut f32,
    pub pitch: usize,
    /// Whether the sums go on from what is there. Otherwise that is never read.
    pub continues: bool,
    pub ahead: Ahead,
}

/// What a matmul prefetches, at an even pace: `bytes` for each of its panels, from starts that lie `stride` apart.
#[derive(Clone, Copy)]
pub(crate) struct Ahead {
    pub first: *const u8,
    pub stride: usize,
    pub bytes: usize,
}

/// The rows and panels of the tiles for so many rows.
#[inline(always)]
pub fn tile_shape<V: Vector>(rows: usize) -> (usize, usize) {
    let height = rows.div_ceil(rows.div_ceil(4));
    (height, tile_panels::<V>(height))
}

#[inline(always)]
const fn tile_panels<V: Vector>(height: usize) -> usize {
    smaller(1 << larger(V::ACCUMULATORS / height, 1).ilog2(), PANELS)
}

impl<T: Stored> LowMatmul<T> {
    /// With `IS_SOON`, it prefetches into the first-level cache.
    ///
    /// # Safety
    /// There is at least one row. The operands are readable, the right one in whole panels, and the sums are valid.
    #[inline(always)]
    pub unsafe fn run<V: Vector, const IS_SOON: bool>(self) {
        let (height, width) = tile_shape::<V>(self.rows);
        let share = self.ahead.bytes / self.rows.div_ceil(height);
        let pace = share.div_ceil(self.steps);
        for panels in pieces(0..self.panels, width) {
            for (pass, rows) in pieces(0..self.rows, height).enumerate() {
                let tile = LowMatmul {
                    rows: rows.len(),
                    panels: panels.len(),
                    lhs: Strided { first: self.lhs.first.wrapping_add(rows.start * self.lhs.row_stride), ..self.lhs },
                    rhs: self.rhs.wrapping_add(panels.start * self.panel_stride),
                    sums: self.sums.wrapping_add(rows.start * self.pitch + panels.start * PANEL),
                    ahead: Ahead {
                        first: self.ahead.first.wrapping_add(panels.start * self.ahead.stride + pass * share),
                        ..self.ahead
                    },
                    ..self
                };
                match height {
                    1 => unsafe { tile.run_tile::<V, 1, IS_SOON>(pace) },
                    2 => unsafe { tile.run_tile::<V, 2, IS_SOON>(pace) },
                    3 => unsafe { tile.run_tile::<V, 3, IS_SOON>(pace) },
                    _ => unsafe { tile.run_tile::<V, 4, IS_SOON>(pace) },
                }
            }
        }
    }

    /// The last row and panel are repeated for any that are missing. Each step prefetches `pace` bytes further.
    ///
    /// # Safety
    /// As for `run`, with the rows and panels of one tile.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "plain counted loops unroll into registers")]
    unsafe fn run_tile<V: Vector, const ROWS: usize, const IS_SOON: bool>(self, pace: usize) {
        V::apart(
            #[inline(always)]
            move || unsafe {
                let (width, vectors) = (const { tile_panels::<V>(ROWS) }, PANEL / V::LANES);
                let rows: [usize; ROWS] = core::array::from_fn(|row| row.min(self.rows - 1));
                let panels: [usize; PANELS] = core::array::from_fn(|panel| panel.min(self.panels - 1));
                let place = |row: usize, panel: usize, vector: usize| {
                    self.sums.add(rows[row] * self.pitch + panels[panel] * PANEL + vector * V::LANES)
                };
                let mut sums = [[[V::splat(0.0); PANEL / MIN_LANES]; PANELS]; ROWS];
                macro_rules! each_sum {
                    (|$row:ident, $panel:ident, $vector:ident| $body:expr) => {
                        for $row in 0..ROWS {
                            for $panel in 0..width {
                                for $vector in 0..vectors {
                                    $body;
                                }
                            }
                        }
                    };
                }
                if self.continues {
                    each_sum!(|row, panel, vector| sums[row][panel][vector] = V::load(place(row, panel, vector)));
                }
                let factors = rows.map(|row| self.lhs.first.add(row * self.lhs.row_stride));
                let starts = panels.map(|panel| self.rhs.add(panel * self.panel_stride));
                let (mut of_lhs, mut of_rhs, mut fetched) = (0usize, 0usize, self.ahead.first);
                let apart = panels.map(|panel| panel * self.ahead.stride);
                for _ in 0..self.steps {
                    let mut weights = [[V::splat(0.0); PANEL / MIN_LANES]; PANELS];
                    for panel in 0..width {
                        let line = fetched.wrapping_add(apart[panel]);
                        if IS_SOON {
                            prefetch(line)
                        } else {
                            prefetch_near(line)
                        }
                        for vector in 0..vectors {
                            let at = of_rhs.wrapping_add(vector.wrapping_mul(V::LANES));
                            weights[panel][vector] = lanes::load(element(starts[panel], at as isize), V::LANES);
                        }
                    }
                    each_sum!(|row, panel, vector| {
                        let factor = V::splat(element(factors[row], of_lhs as isize).read());
                        sums[row][panel][vector] = factor.mul_add(weights[panel][vector], sums[row][panel][vector])
                    });
                    (of_lhs, of_rhs) =
                        (of_lhs.wrapping_add(self.lhs.column_stride), of_rhs.wrapping_add(self.step_stride));
                    fetched = fetched.wrapping_add(pace);
                }
                each_sum!(|row, panel, vector| sums[row][panel][vector].store(place(row, panel, vector)));
            },
        );
    }
}
