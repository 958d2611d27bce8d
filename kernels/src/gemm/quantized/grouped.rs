//! A matmul whose operands both have a scale for each group of terms. A group is summed in integers, and then scaled.

use super::unit::{Tile, Unit, broadcast_bytes, cover, for_unit, place_of};
use super::{BLOCK_TERMS, Piece, STRIP, finish, for_each_piece, routines, sums_length};
use crate::call::Call;
use crate::gemm::epilogue::Epilogue;
use crate::lanes::{Bf16, opaque, prefetch, prefetch_near, splat_u32};
use crate::ranges::pieces;
use crate::simd::Vector;
use tensor_abi::{GROUP, INTEGER_OFFSET, PANEL};

/// From so many rows on, four-bit codes are spread into bytes once for all of them.
const SPREAD_ROWS: usize = 13;
const NIBBLES: u32 = 0x0f0f_0f0f;

/// `m × k` by `k × n`, where `k` is `groups` whole groups. No size is zero.
#[derive(Clone, Copy)]
pub struct GroupedMatmul {
    pub m: usize,
    pub n: usize,
    pub groups: usize,
    /// Of one of the weight's codes: 4 or 8.
    pub bits: usize,
    /// Dense rows of signed bytes, none of which is -128.
    pub lhs: *const u8,
    /// Dense rows with a scale for each group.
    pub lhs_scales: *const f32,
    /// Likewise, the bits of `INTEGER_OFFSET` less each group's sum times the bias that the weight's codes have.
    pub corrections: *const i32,
    /// The weight's panels of words, which are `codes_stride` apart.
    pub codes: *const u32,
    pub codes_stride: usize,
    /// The weight's panels of scales, which are `scales_stride` apart.
    pub scales: *const Bf16,
    pub scales_stride: usize,
}

impl GroupedMatmul {
    /// Computes this thread's share.
    ///
    /// # Safety
    /// The operands are readable, the weight in whole panels. The scratch of `call` has `quantized_scratch_bytes`, and
    /// the epilogue accepts any block of the result.
    #[inline(never)]
    pub unsafe fn run(&self, call: &Call, epilogue: &Epilogue) {
        debug_assert!(self.m > 0 && self.n > 0 && self.groups > 0 && matches!(self.bits, 4 | 8));
        unsafe { (routines(call).grouped)(self, call, epilogue) }
    }

    /// The words that one group has in one panel.
    fn group_words(&self) -> usize {
        self.bits * GROUP / 32 * PANEL
    }

    /// The first codes and scales of a piece.
    fn weights_of(&self, Piece { columns, terms, .. }: &Piece) -> (*const u32, *const Bf16) {
        let panel = columns.start / PANEL;
        (
            self.codes.wrapping_add(panel * self.codes_stride + terms.start * self.group_words()),
            self.scales.wrapping_add(panel * self.scales_stride + terms.start * PANEL),
        )
    }
}

/// How a band's codes lie.
pub const BYTES: u8 = 0;
pub const PACKED_NIBBLES: u8 = 1;
const SPREAD_NIBBLES: u8 = 2;

/// Some rows, groups and panels. It is valid if the operands have all of those, and `sums` has their rows `STRIP` apart.
pub struct Band<'a> {
    /// Its pointers are to the band's first elements, and its sizes other than `groups` are the band's.
    pub operands: GroupedMatmul,
    pub groups: usize,
    pub form: u8,
    pub sums: *mut f32,
    pub is_first: bool,
    pub ahead: &'a Ahead,
    /// How many rows of the piece come before the band.
    pub rows_before: usize,
}

/// The next piece's weights, of which each of the first tiles prefetches a part.
pub struct Ahead {
    codes: *const u32,
    scales: *const Bf16,
    codes_stride: usize,
    /// The cache lines that one group has in one panel, and how many of those a tile takes.
    lines: usize,
    lines_a_tile: usize,
}

/// # Safety
/// As for `GroupedMatmul::run`, and the machine has the unit.
pub unsafe fn run<U: Unit>(matmul: &GroupedMatmul, call: &Call, epilogue: &Epilogue) {
    let mut scratch = call.scratch;
    let (sums, spread) = (scratch.take::<f32>(sums_length(matmul.m)), scratch.take::<u32>(STRIP * BLOCK_TERMS / 4));
    for_each_piece(call, [matmul.m, matmul.n, matmul.groups], [GROUP, 1], |piece, next| {
        let Piece { rows, columns, terms } = piece;
        let (codes, scales) = matmul.weights_of(piece);
        let mut weights = GroupedMatmul { n: columns.len(), codes, scales, ..*matmul };
        let mut form = if matmul.bits == 8 { BYTES } else { PACKED_NIBBLES };
        if form == PACKED_NIBBLES && rows.len() >= SPREAD_ROWS {
            unsafe { spread_nibbles::<U>(&mut weights, terms.len(), spread.start) };
            form = if U::IS_SIGNED { SPREAD_NIBBLES } else { BYTES };
        }
        let (codes, scales) = matmul.weights_of(next.unwrap_or(piece));
        let lines = if next.is_some() { matmul.group_words() / PANEL } else { 0 };
        let lines_a_tile = lines >> (rows.len() / U::ROWS).clamp(1, 4).ilog2();
        let ahead = Ahead { codes, scales, codes_stride: matmul.codes_stride, lines, lines_a_tile };

        // With one block of terms no sums are kept, so every band can use the same warm lines.
        let keeps_sums = terms.len() < matmul.groups;
        for band in pieces(rows.clone(), U::BAND) {
            let (first, rows_before) = (band.start * matmul.groups + terms.start, band.start - rows.start);
            let operands = GroupedMatmul {
                m: band.len(),
                lhs: matmul.lhs.wrapping_add(first * GROUP),
                lhs_scales: matmul.lhs_scales.wrapping_add(first),
                corrections: matmul.corrections.wrapping_add(first),
                ..weights
            };
            let sums = sums.span(usize::from(keeps_sums) * rows_before * STRIP, band.len() * STRIP);
            let (groups, is_first) = (terms.len(), terms.start == 0);
            unsafe {
                multiply::<U>(&Band { operands, groups, form, sums, is_first, ahead: &ahead, rows_before });
                if terms.end == matmul.groups {
                    finish(call, epilogue, band, columns, sums);
                }
            }
        }
    });
}

/// Gives each code of so many groups a byte of its own in `target`, and points `weights` there.
///
/// # Safety
/// The weights have those groups, and `target` has room for a block.
#[inline(always)]
unsafe fn spread_nibbles<U: Unit>(weights: &mut GroupedMatmul, groups: usize, target: *mut u32) {
    let (GroupedMatmul { n, codes, codes_stride, .. }, words) = (*weights, groups * weights.group_words());
    U::apart(
        #[inline(always)]
        move || {
            for panel in 0..n.div_ceil(PANEL) {
                for word in (0..words).step_by(U::V::LANES) {
                    unsafe {
                        let packed = U::V::load(codes.add(panel * codes_stride + word).cast());
                        let low = target.add(2 * (panel * words + word) - word % PANEL).cast::<f32>();
                        packed.and_bits(splat_u32(NIBBLES)).store(low);
                        packed.shift_right(4).and_bits(splat_u32(NIBBLES)).store(low.add(PANEL));
                    }
                }
            }
        },
    );
    (weights.codes, weights.codes_stride) = (target, 2 * words);
}

/// # Safety
/// The band is valid.
#[inline(always)]
unsafe fn multiply<U: Unit>(band: &Band) {
    let (rows, panels) = (band.operands.m, band.operands.n.div_ceil(PANEL));
    unsafe {
        if band.is_first {
            band.sums.write_bytes(0, rows * STRIP);
        }
        let first = U::lead_grouped(band);
        match band.form {
            BYTES => cover::<U>(&InForm::<BYTES>(band), first, rows, panels),
            SPREAD_NIBBLES if const { U::IS_SIGNED } => {
                cover::<U>(&InForm::<SPREAD_NIBBLES>(band), first, rows, panels)
            }
            _ => cover::<U>(&InForm::<PACKED_NIBBLES>(band), first, rows, panels),
        }
    }
}

impl Band<'_> {
    /// Prefetches the part of a group that falls to the tile with this number.
    #[inline(always)]
    pub fn prefetch(&self, tile: usize, group: usize, panel: usize, panels: usize) {
        let Ahead { codes, scales, codes_stride, lines, lines_a_tile } = *self.ahead;
        let first = tile * lines_a_tile;
        if first >= lines {
            return;
        }
        for panel in panel..panel + panels {
            prefetch_near(scales.wrapping_add(panel * self.operands.scales_stride + group * PANEL));
        }
        for line in first..first + lines_a_tile {
            for panel in panel..panel + panels {
                prefetch_near(codes.wrapping_add(panel * codes_stride + (group * lines + line) * PANEL));
            }
        }
    }
}

struct InForm<'a, const FORM: u8>(&'a Band<'a>);

impl<const FORM: u8> Tile for InForm<'_, FORM> {
    #[inline(always)]
    unsafe fn run<U: Unit, const ROWS: usize, const VECTORS: usize>(&self, row: usize, panel: usize) {
        let Band { operands, groups, sums: totals, ahead, rows_before, .. } = *self.0;
        let GroupedMatmul { groups: row_groups, codes_stride, scales_stride, .. } = operands;
        let (zero, tile) = (U::V::splat(0.0), (rows_before + row) / U::ROWS);
        let adds_later = FORM != BYTES && U::HAS_SHORT_SUMS;
        // A signed unit gets bytes without their bias.
        let needs_correction = FORM != BYTES || !U::IS_SIGNED;
        let words = if FORM == PACKED_NIBBLES { GROUP / 8 } else { GROUP / 4 };
        let totals = totals.wrapping_add(row * STRIP + panel * PANEL);
        // A low tile that comes first waits on memory. For each line that it reads, it asks for one of the next piece.
        let (streams, panels) = (ROWS < U::ROWS, VECTORS * U::V::LANES / PANEL);
        let distance = if tile == 0 { ahead.codes.addr().wrapping_sub(operands.codes.addr()) } else { 0 };
        for group in 0..groups {
            if streams {
                for panel in panel..panel + panels {
                    prefetch(ahead.scales.wrapping_add(panel * scales_stride + group * PANEL));
                }
            } else {
                self.0.prefetch(tile, group, panel, panels);
            }
            let at = |more: usize| (row + more) * row_groups + group;
            let mut sums = [[if adds_later { zero } else { U::V::splat(INTEGER_OFFSET) }; VECTORS]; ROWS];
            let mut codes = operands.codes.wrapping_add(panel * codes_stride + group * words * PANEL);
            let mut lhs = operands.lhs.wrapping_add(at(0) * GROUP);
            unsafe {
                if needs_correction && !adds_later {
                    for (more, sums) in sums.iter_mut().enumerate() {
                        *sums = [splat_u32(*operands.corrections.add(at(more)) as u32); VECTORS];
                    }
                }
                for _ in 0..words {
                    for panel in (0..panels).filter(|_| streams) {
                        prefetch(codes.wrapping_add(panel * codes_stride).wrapping_byte_add(distance));
                    }
                    for half in 0..if FORM == PACKED_NIBBLES { 2 } else { 1 } {
                        // Loading the word again takes no register.
                        (codes, lhs) = (opaque(codes), opaque(lhs));
                        let mut weights = [zero; VECTORS];
                        for (vector, weight) in weights.iter_mut().enumerate() {
                            let word = U::V::load(codes.add(place_of::<U::V>(vector, codes_stride)).cast());
                            *weight = match FORM {
                                BYTES => for_unit::<U>(word),
                                PACKED_NIBBLES => word.shift_right(4 * half).and_bits(splat_u32(NIBBLES)),
                                _ => word,
                            };
                        }
                        for (more, sums) in sums.iter_mut().enumerate() {
                            let terms = broadcast_bytes(lhs.add(more * row_groups * GROUP));
                            for (sum, &weight) in sums.iter_mut().zip(&weights) {
                                *sum = if FORM == BYTES {
                                    U::dot(*sum, weight, terms)
                                } else {
                                    U::dot_nibbles(*sum, weight, terms)
                                };
                            }
                        }
                        lhs = lhs.wrapping_add(4);
                    }
                    codes = codes.wrapping_add(PANEL);
                }

                let of_rows: [f32; ROWS] = core::array::from_fn(|more| *operands.lhs_scales.add(at(more)));
                let first_scale = operands.scales.add(panel * scales_stride + group * PANEL);
                for vector in 0..VECTORS {
                    let scale = U::V::load_bf16(first_scale.add(place_of::<U::V>(vector, scales_stride)).cast());
                    for (more, sums) in sums.iter().enumerate() {
                        let mut sum = sums[vector];
                        if adds_later {
                            sum = U::widen(sum).add_u32(splat_u32(*operands.corrections.add(at(more)) as u32));
                        }
                        let of_row = U::V::splat(of_rows[more]);
                        add_scaled::<U>(sum, [scale, of_row], totals.add(more * STRIP + vector * U::V::LANES));
                    }
                }
            }
        }
    }
}

/// Adds a group's sums to `total`, times the weight's scale and then the row's. They started at `INTEGER_OFFSET`.
///
/// # Safety
/// `total` is a readable and writable vector.
#[inline(always)]
pub unsafe fn add_scaled<U: Unit>(sums: U::V, [of_weight, of_row]: [U::V; 2], total: *mut f32) {
    unsafe { U::less_offset(sums, of_weight).mul_add(of_row, U::V::load(total)).store(total) }
}
