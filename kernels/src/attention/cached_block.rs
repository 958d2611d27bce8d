//! The records of some queries for one block of a cache's keys.
//!
//! Few queries wait on memory. So the values are prefetched while the keys are transposed, and the next keys during the
//! two matmuls.

use super::Rows;
use super::blocks::{KEYS, PITCH};
use super::cached::{Buffers, CachedAttention, record_length};
use super::operands::Attention;
use super::runs::{Job, Run};
use crate::dispatch::Isa;
use crate::gemm::{Ahead, LOW_PANELS, LOW_ROWS, LowMatmul, PanelMatmul, Panels, Strided, Target};
use crate::lanes::{self, Bf16, Stored, first_lane, fold};
use crate::math;
use crate::ranges::pieces;
use crate::scratch::Region;
use crate::simd::Vector;
use core::ops::Range;
use tensor_abi::{ALIGNMENT, PANEL};

/// Memory to prefetch.
#[derive(Clone, Copy)]
pub struct Span {
    first: *const u8,
    bytes: usize,
}

/// The right operands of a block's two matmuls.
#[derive(Clone, Copy)]
pub struct Operands {
    keys: Panels,
    values: Panels,
    /// Whether the values are the cache's own `Bf16`, which only few rows read.
    has_narrow_values: bool,
}

/// Works on one key head of a run. Its rows are the heads of that group, token after token.
pub struct Worker<'a> {
    cached: &'a CachedAttention,
    isa: Isa,
    buffers: Buffers,
    run: Run,
    key_head: usize,
    group: usize,
    /// The floats of a record.
    length: usize,
}

impl<'a> Worker<'a> {
    #[inline(always)]
    pub fn new(cached: &'a CachedAttention, isa: Isa, buffers: Buffers, job: &Job) -> Self {
        let Attention { heads, key_heads, width, .. } = cached.attention;
        Worker {
            cached,
            isa,
            buffers,
            run: job.run,
            key_head: job.key_head,
            group: heads / key_heads,
            length: record_length(width),
        }
    }

    /// The keys of `block` up to the last that the rows before `end` see.
    #[inline(always)]
    pub fn keys(&self, block: usize, end: usize) -> Range<usize> {
        block * KEYS..self.visible(end - 1).end.min((block + 1) * KEYS)
    }

    #[inline(always)]
    pub fn span(&self, tensor: Rows, rows: Range<usize>) -> Span {
        let (first, stride) = self.cached_row(tensor, rows.start);
        Span { first, bytes: rows.len() * stride }
    }

    #[inline(always)]
    pub fn row_of(&self, tensor: Rows, row: usize) -> *mut f32 {
        tensor.head(0, self.key_head * self.group + row % self.group).row(self.run.first_token + row / self.group)
    }

    #[inline(always)]
    pub fn visible(&self, row: usize) -> Range<usize> {
        self.cached.visible(self.run.first_position + row / self.group)
    }

    #[inline(always)]
    pub fn record(&self, block: usize, row: usize) -> *mut f32 {
        let CachedAttention { attention, records, split_tokens, .. } = self.cached;
        let token = (block * attention.key_heads + self.key_head) * split_tokens + self.run.first_token;
        records.wrapping_add((token * self.group + row) * self.length)
    }

    /// The first byte of a row of the keys or values, and the bytes from one row to the next.
    #[inline(always)]
    fn cached_row(&self, tensor: Rows, row: usize) -> (*const u8, usize) {
        let bytes = if self.cached.is_bf16 { 2 } else { 4 };
        let head = self.run.slot as isize * tensor.batch_stride + self.key_head as isize * tensor.head_stride;
        let stride = tensor.row_stride as usize * bytes;
        (tensor.data.cast::<u8>().wrapping_offset(head * bytes as isize).wrapping_add(row * stride), stride)
    }

    /// Copies `rows` to the start of `widened`, each in whole panels.
    ///
    /// # Safety
    /// They exist, and are at most `KEYS`.
    #[inline(always)]
    unsafe fn widen<V: Vector>(&self, tensor: Rows, rows: Range<usize>) -> Strided {
        let (width, pitch) = (self.cached.attention.width, self.length - PANEL);
        let (first, stride) = self.cached_row(tensor, rows.start);
        if self.cached.is_bf16 && stride == 2 * pitch && width == pitch {
            let target = self.buffers.widened.span(0, rows.len() * pitch);
            for at in (0..rows.len() * pitch).step_by(V::LANES) {
                unsafe { V::load_bf16(first.cast::<u16>().add(at)).store(target.add(at)) };
            }
            return Strided::row_major(target, pitch);
        }
        for row in 0..rows.len() {
            let (source, target) = (first.wrapping_add(row * stride), self.buffers.widened.span(row * pitch, pitch));
            for at in (0..pitch).step_by(V::LANES) {
                let count = width.saturating_sub(at).min(V::LANES);
                let values: V = match (count, self.cached.is_bf16) {
                    (0, _) => V::splat(0.0),
                    (_, true) => unsafe { lanes::load(source.cast::<Bf16>().add(at), count) },
                    (_, false) => unsafe { lanes::load(source.cast::<f32>().add(at), count) },
                };
                unsafe { values.store(target.add(at)) };
            }
        }
        Strided::row_major(self.buffers.widened.start, pitch)
    }

    /// The transposed keys and the values of a block, as the right operands of so many `readers`.
    ///
    /// # Safety
    /// The keys exist, and are at most `KEYS`.
    #[inline(always)]
    pub unsafe fn operands<V: Vector>(&self, keys: Range<usize>, readers: usize) -> Operands {
        let Attention { key, value, width, keys: capacity, .. } = self.cached.attention;
        let in_place = |tensor, row: usize| {
            let (first, stride) = self.cached_row(tensor, row);
            Strided::row_major(first.cast(), stride / 4)
        };
        let (transposed, is_bf16) = (self.buffers.transposed_keys, self.cached.is_bf16);
        // A whole panel is the quickest to transpose, and the scores of rows beyond the last key are not used.
        for (number, panel) in pieces(keys.start..keys.end.next_multiple_of(PANEL).min(capacity + 1), PANEL).enumerate()
        {
            let rows =
                if is_bf16 { unsafe { self.widen::<V>(key, panel.clone()) } } else { in_place(key, panel.start) };
            let target = transposed.span(number * width * PANEL, width * PANEL);
            if panel.len() < PANEL || !width.is_multiple_of(8) {
                unsafe {
                    rows.transposed().pack::<V>(width, panel.len(), Region { start: target, length: width * PANEL })
                };
                continue;
            }
            let (mut ahead, pace) =
                (self.cached_row(value, panel.start).0, if is_bf16 { ALIGNMENT / 2 } else { ALIGNMENT });
            for half in [0, 8] {
                for column in (0..width).step_by(8) {
                    (0..4).for_each(|line| lanes::prefetch_near(ahead.wrapping_add(line * pace)));
                    ahead = ahead.wrapping_add(4 * pace);
                    let source = rows.first.wrapping_add(half * rows.row_stride + column);
                    unsafe { V::transpose_8x8(source, rows.row_stride, target.add(column * PANEL + half), PANEL) };
                }
            }
        }
        let stays = width.is_multiple_of(PANEL) && (!is_bf16 || readers <= LOW_ROWS);
        let (first, k_stride) = match stays {
            true => (self.cached_row(value, keys.start).0.cast(), value.row_stride as usize),
            false => (unsafe { self.widen::<V>(value, keys) }.first, self.length - PANEL),
        };
        Operands {
            keys: Panels { first: transposed.start, panel_stride: width * PANEL, k_stride: PANEL },
            values: Panels { first, panel_stride: PANEL, k_stride },
            has_narrow_values: stays && is_bf16,
        }
    }

    /// Gives the bits of `PanelMatmul::run`. The right operand holds `T`, which is `f32` unless there are few rows.
    ///
    /// # Safety
    /// As for `PanelMatmul::run`.
    #[inline(always)]
    unsafe fn multiply<V: Vector, T: Stored>(&self, matmul: PanelMatmul, ahead: Span) {
        let PanelMatmul { m, k, n, lhs, rhs, target } = matmul;
        if m > LOW_ROWS {
            return unsafe { matmul.run(self.isa) };
        }
        let bytes = ahead.bytes / n.div_ceil(PANEL);
        for panels in pieces(0..n.div_ceil(PANEL), LOW_PANELS) {
            let low = LowMatmul {
                rows: m,
                steps: k,
                panels: panels.len(),
                lhs,
                rhs: rhs.first.cast::<T>().wrapping_add(panels.start * rhs.panel_stride),
                panel_stride: rhs.panel_stride,
                step_stride: rhs.k_stride,
                sums: target.first.wrapping_add(panels.start * PANEL),
                pitch: target.pitch,
                continues: false,
                ahead: Ahead { first: ahead.first.wrapping_add(panels.start * bytes), stride: bytes, bytes },
            };
            unsafe { low.run::<V, false>() };
        }
    }

    /// Writes the records of a band of rows for the block that starts at `first_key`.
    ///
    /// # Safety
    /// `queries` has the band's, and `records` has room for it. The panels have the block's keys that it sees.
    #[inline(always)]
    pub unsafe fn weigh<V: Vector>(
        &self,
        queries: *const f32,
        band: Range<usize>,
        first_key: usize,
        Operands { keys, values, has_narrow_values }: Operands,
        records: *mut f32,
        ahead: Span,
    ) {
        let [early, late] = [0, ahead.bytes / 2]
            .map(|skipped| Span { first: ahead.first.wrapping_add(skipped), bytes: ahead.bytes / 2 });
        let (attention, scores, pitch) = (&self.cached.attention, self.buffers.scores.start, self.length - PANEL);
        let column = |key: usize| key.saturating_sub(first_key).min(KEYS);
        let (m, columns) = (band.len(), column(self.visible(band.end - 1).end).max(1));
        let (lhs, target) =
            (Strided::row_major(queries, attention.width), Target { first: scores, pitch: PITCH, adds: false });
        let (scale, hidden) = (V::splat(attention.scale), V::splat(f32::NEG_INFINITY));
        unsafe {
            self.multiply::<V, f32>(PanelMatmul { m, k: attention.width, n: columns, lhs, rhs: keys, target }, early);
            // Each pass takes all rows, since one row's would wait for its own maximum and total.
            for (at, row) in band.enumerate() {
                let (scores, visible) = (scores.add(at * PITCH), self.visible(row));
                let (seen, mask) = (
                    column(visible.start)..column(visible.end),
                    self.row_of(attention.mask, row).wrapping_add(first_key),
                );
                let [first, end] = [seen.start, seen.end].map(|column| V::splat(column as f32));
                let mut most = hidden;
                for column in (0..columns).step_by(V::LANES) {
                    let mut score = V::load(scores.add(column)) * scale;
                    if attention.mask.is_present() && column < seen.end {
                        score = score + lanes::load(mask.add(column), V::LANES.min(seen.end - column));
                    }
                    if column < seen.start || column + V::LANES > seen.end {
                        let places = lanes::progression::<V>(column as isize, 1).signed_to_f32();
                        score = V::select(V::both(first.le(places), places.lt(end)), score, hidden);
                    }
                    // A NaN need not count here, since it reaches the total.
                    most = V::select(most.lt(score), score, most);
                    score.store(scores.add(column));
                }
                *records.add(at * self.length + pitch) = first_lane(fold(most, V::at_least));
            }
            for at in 0..m {
                let (scores, record) = (scores.add(at * PITCH), records.add(at * self.length + pitch));
                let (shift, mut total) =
                    (V::splat(if *record == f32::NEG_INFINITY { 0.0 } else { *record }), V::splat(0.0));
                for column in (0..columns).step_by(V::LANES) {
                    let weight = math::exp(V::load(scores.add(column)) - shift);
                    weight.store(scores.add(column));
                    total = total + weight;
                }
                *record.add(1) = first_lane(fold(total, V::add));
            }
            let (lhs, target) =
                (Strided::row_major(scores, PITCH), Target { first: records, pitch: self.length, adds: false });
            let matmul = PanelMatmul { m, k: columns, n: pitch, lhs, rhs: values, target };
            if has_narrow_values {
                self.multiply::<V, Bf16>(matmul, late)
            } else {
                self.multiply::<V, f32>(matmul, late)
            }
        }
    }
}
