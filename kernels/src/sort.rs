//! A stable sort of rows, which can stop at their first few elements.

use crate::call::Call;
use crate::dispatch::{Dispatch, Routine};
use crate::lanes::{self, Stored, splat_u32, to_bits};
use crate::simd::Vector;
use core::slice::{from_raw_parts, from_raw_parts_mut};

const SIGN: u32 = 1 << 31;
/// A thread takes rows of no fewer elements than this in all.
const THREAD_ELEMENTS: usize = 1024;
/// Selection waits for at least so many candidates beyond those that it keeps.
const FEWEST_SPARE: usize = 64;
/// A row of at least so many elements that is wanted whole is first dealt into at most so many buckets.
const BUCKETS: usize = 4096;

/// An element's position and its key. As a number it has the key above the position, so no two of a row are equal.
type Ranked = [u32; 2];

/// Writes each row's first `count` elements in sorted order. The rest of the target's row is room to work in.
#[derive(Clone, Copy)]
pub struct Sort<T> {
    pub rows: usize,
    pub length: usize,
    pub count: usize,
    pub is_descending: bool,
    pub source: *mut T,
    pub row_stride: isize,
    pub target: *mut Ranked,
}

/// The types that can be sorted.
pub trait Sorted: Stored {
    const ORDER: Order;
}

#[derive(Clone, Copy)]
pub enum Order {
    /// A NaN is the largest, and the two zeros are equal.
    Float,
    Signed,
    Unsigned,
}

impl Sorted for f32 {
    const ORDER: Order = Order::Float;
}

impl Sorted for i32 {
    const ORDER: Order = Order::Signed;
}

impl Sorted for u32 {
    const ORDER: Order = Order::Unsigned;
}

impl<T: Sorted> Sort<T> {
    /// Sorts this thread's share of the rows.
    ///
    /// # Safety
    /// The source's rows are readable, and the target has `length` writable elements for each. No size is zero.
    #[inline(always)]
    pub unsafe fn run(&self, call: &Call) {
        let Sort { rows, length, count, is_descending, source, row_stride, target } = *self;
        let sort = Sort { rows, length, count, is_descending, source: source.cast(), row_stride, target };
        unsafe { Task { sort, order: T::ORDER, call: *call }.run() }
    }
}

/// Has the contract of `Sort::run`.
struct Task {
    sort: Sort<u32>,
    order: Order,
    call: Call,
}

impl Task {
    /// # Safety
    /// As for `Sort::run`.
    #[inline(never)]
    unsafe fn run(&self) {
        static SORT: Dispatch<Task> = Dispatch::of::<Task>();
        unsafe { SORT.run(self.call.isa, self) }
    }

    /// Keys whose unsigned order is the wanted one.
    #[inline(always)]
    fn keys<V: Vector>(&self, bits: V) -> V {
        let sign: V = splat_u32(SIGN);
        let rising = match self.order {
            Order::Unsigned => bits,
            Order::Signed => bits.xor_bits(sign),
            Order::Float => {
                let (magnitude, infinity) = (bits.and_bits(splat_u32(!SIGN)), V::splat(f32::INFINITY));
                let key = V::select(magnitude.eq_u32(bits), sign.add_u32(magnitude), sign.sub_u32(magnitude));
                V::select(magnitude.max_u32(infinity).eq_u32(infinity), key, splat_u32(u32::MAX))
            }
        };
        rising.xor_bits(splat_u32(if self.sort.is_descending { u32::MAX } else { 0 }))
    }

    /// Gives `visit` each vector of the row's keys, with the position of its first.
    #[inline(always)]
    fn for_keys<V: Vector>(&self, row: &[u32], mut visit: impl FnMut(u32, &[u32])) {
        lanes::sweep::<V, false>(
            0,
            row.len() as isize,
            #[inline(always)]
            |first, lanes| {
                // SAFETY: the sweep stays inside the row.
                let bits = unsafe { lanes::load(row.as_ptr().offset(first), lanes) };
                visit(first as u32, &to_bits(self.keys::<V>(bits))[..lanes])
            },
        )
    }

    /// Deals a row into buckets of neighbouring keys, which takes no comparisons, and then sorts each bucket.
    #[inline(always)]
    fn bucket_sort<V: Vector>(&self, row: &[u32], target: &mut [Ranked]) {
        let (mut least, mut most) = (u32::MAX, 0);
        self.for_keys::<V>(row, |_, keys| keys.iter().for_each(|&key| (least, most) = (least.min(key), most.max(key))));
        let shift = ((most - least) | 1).ilog2().saturating_sub(BUCKETS.ilog2() - 1);
        let (bucket, mut ends) = (|key: u32| ((key - least) >> shift) as usize, [0u32; BUCKETS]);
        self.for_keys::<V>(row, |_, keys| keys.iter().for_each(|&key| ends[bucket(key)] += 1));
        ends.iter_mut().fold(0, |start, end| start + core::mem::replace(end, start));
        self.for_keys::<V>(row, |first, keys| {
            for (position, &key) in (first..).zip(keys) {
                target[ends[bucket(key)] as usize] = [position, key];
                ends[bucket(key)] += 1;
            }
        });
        ends.iter().fold(0, |start, &end| {
            sort_first(&mut target[start..end as usize], end as usize - start);
            end as usize
        });
    }
}

impl Routine<Task> for Task {
    #[inline(always)]
    unsafe fn run<V: Vector>(task: &Task) {
        let Sort { rows, length, count, source, row_stride, target, .. } = task.sort;
        let (count, grain) = (count.min(length), THREAD_ELEMENTS.div_ceil(length) as isize);
        let room = count + count.max(FEWEST_SPARE);
        for row in task.call.share_stealing(rows as isize, grain).into_iter().flatten().flatten() {
            let (source, target) = unsafe { (source.offset(row * row_stride), target.add(row as usize * length)) };
            if count == length && length >= BUCKETS {
                unsafe { task.bucket_sort::<V>(from_raw_parts(source, length), from_raw_parts_mut(target, length)) };
                continue;
            }
            // Once `count` elements are known, a later one is a candidate only if its key is below the last of theirs.
            let (mut found, mut limit) = (0, None::<u32>);
            lanes::sweep::<V, false>(
                0,
                length as isize,
                #[inline(always)]
                |first, lanes| unsafe {
                    let keys = task.keys::<V>(lanes::load(source.offset(first), lanes));
                    if limit.is_some_and(|limit| !V::any(V::not(keys.max_u32(splat_u32(limit)).eq_u32(keys)))) {
                        return;
                    }
                    for (position, &key) in (first as u32..).zip(&to_bits(keys)[..lanes]) {
                        target.add(found).write([position, key]);
                        found += usize::from(limit.is_none_or(|limit| key < limit));
                    }
                    if found >= room {
                        limit = Some(keep_first(from_raw_parts_mut(target, found), count));
                        found = count;
                    }
                },
            );
            sort_first(unsafe { from_raw_parts_mut(target, found) }, count);
        }
    }
}

#[inline(always)]
fn rank(&[position, key]: &Ranked) -> u64 {
    u64::from(key) << 32 | u64::from(position)
}

/// Moves the first `count` elements of the sorted order to the front, and gives the key of their last.
#[inline(never)]
fn keep_first(elements: &mut [Ranked], count: usize) -> u32 {
    elements.select_nth_unstable_by_key(count - 1, rank).1[1]
}

#[inline(never)]
fn sort_first(elements: &mut [Ranked], count: usize) {
    if count < elements.len() {
        keep_first(elements, count);
    }
    elements[..count].sort_unstable_by_key(rank);
}
