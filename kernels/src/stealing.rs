//! Work stealing: a thread that has finished its share of a kernel takes over the end of another's.
//!
//! Cores differ in speed: by design, or because something else runs on their other half. Every share is cut into
//! eighths. Its owner takes them from the front, where its cache is warm, and other threads steal from the back.

use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const EIGHTHS: u8 = 8;
/// Only so many threads steal. Any further ones keep their shares to themselves.
pub const MAX_THREADS: usize = 32;
/// A thread steals from no more than so many others, since each look costs a cache miss.
const NEIGHBOURS: usize = 4;

/// The step that a thread is at, and the eighths of its share that nobody has taken.
///
/// The owner leaves a step only once they are all taken, and the step comes again only after a barrier. So eighths
/// under the present step's number are always of the present run. The barriers also order the memory of the work.
#[derive(Default)]
#[repr(align(128))]
pub struct Deque(AtomicUsize);

#[derive(Clone, Copy)]
enum Side {
    Front,
    Back,
}

struct Split {
    taken: Range<u8>,
    left: Range<u8>,
}

impl Deque {
    fn word(step: usize, Range { start, end }: Range<u8>) -> usize {
        step << 16 | usize::from(u16::from_le_bytes([start, end]))
    }

    /// Removes half of the eighths that are left, and at least one.
    fn pop(&self, step: usize, side: Side) -> Option<Range<u8>> {
        let split = |word: usize| {
            let [start, end] = (word as u16).to_le_bytes();
            let count = (end.checked_sub(start + 1).filter(|_| word & !0xffff == step << 16)?.div_ceil(2)).max(1);
            Some(match side {
                Side::Front => Split { taken: start..start + count, left: start + count..end },
                Side::Back => Split { taken: end - count..end, left: start..end - count },
            })
        };
        let before = self.0.try_update(Relaxed, Relaxed, |word| Some(Deque::word(step, split(word)?.left))).ok()?;
        split(before).map(|split| split.taken)
    }
}

/// Some eighths of one thread's share.
#[derive(Debug)]
pub struct Chunk {
    pub owner: usize,
    eighths: Range<u8>,
}

impl Chunk {
    /// The chunk's part of a share that has so many equal units. It may be empty.
    #[inline(always)]
    pub fn of(&self, units: usize) -> Range<usize> {
        let boundary = |eighth: u8| units * usize::from(eighth) / usize::from(EIGHTHS);
        boundary(self.eighths.start)..boundary(self.eighths.end)
    }
}

/// All that one thread does of one kernel. It must be run to its end, and a kernel has only one.
pub struct Chunks<'a> {
    /// This is empty if the thread steals nothing, and runs its share as one chunk.
    deques: &'a [Deque],
    step: usize,
    thread: usize,
    /// How many shares the thread has found empty, beginning with its own.
    finished: usize,
}

impl Chunks<'_> {
    /// `deques` has one for each thread that takes part.
    #[inline(always)]
    pub(crate) fn new(deques: &[Deque], step: usize, thread: usize) -> Chunks<'_> {
        let deque = deques.get(thread).filter(|_| crate::HAS_THREADS && deques.len() > 1);
        deque.inspect(|deque| deque.0.store(Deque::word(step, 0..EIGHTHS), Relaxed));
        Chunks { deques: if deque.is_some() { deques } else { &[] }, step, thread, finished: 0 }
    }
}

impl Iterator for Chunks<'_> {
    type Item = Chunk;

    #[inline(never)]
    fn next(&mut self) -> Option<Chunk> {
        if self.deques.is_empty() {
            self.finished += 1;
            return (self.finished == 1).then_some(Chunk { owner: self.thread, eighths: 0..EIGHTHS });
        }
        while self.finished < self.deques.len().min(1 + NEIGHBOURS) {
            let owner = (self.thread + self.finished) % self.deques.len();
            let side = if self.finished == 0 { Side::Front } else { Side::Back };
            if let Some(eighths) = self.deques[owner].pop(self.step, side) {
                return Some(Chunk { owner, eighths });
            }
            self.finished += 1;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn units(chunks: impl Iterator<Item = Chunk>) -> Vec<(usize, Range<usize>)> {
        chunks.map(|chunk| (chunk.owner, chunk.of(16))).collect()
    }

    #[test]
    fn a_quick_thread_steals_the_end_of_a_slow_ones_share() {
        let deques: [Deque; 2] = Default::default();
        let mut slow = Chunks::new(&deques, 5, 0);
        assert_eq!(units(slow.by_ref().take(1)), [(0, 0..8)]);
        let quick = units(Chunks::new(&deques, 5, 1));
        assert_eq!(quick, [(1, 0..8), (1, 8..12), (1, 12..14), (1, 14..16), (0, 12..16), (0, 10..12), (0, 8..10)]);
        assert_eq!(units(slow), []);
    }

    #[test]
    fn nothing_is_stolen_from_a_thread_at_another_step() {
        let deques: [Deque; 2] = Default::default();
        let _behind = Chunks::new(&deques, 4, 0);
        assert!(Chunks::new(&deques, 5, 1).all(|chunk| chunk.owner == 1));
    }

    #[test]
    fn threads_that_race_take_each_unit_once() {
        const STEPS: usize = 2000;
        let deques: [Deque; 3] = Default::default();
        let taken = |thread| {
            let chunks = (0..STEPS).flat_map(|step| Chunks::new(&deques, step, thread).map(move |chunk| (step, chunk)));
            chunks
                .flat_map(|(step, chunk)| chunk.of(5).map(move |unit| (step * 4 + chunk.owner) * 5 + unit))
                .collect::<Vec<_>>()
        };
        let mut all: Vec<usize> = std::thread::scope(|scope| {
            [0, 1, 2, 3].map(|thread| scope.spawn(move || taken(thread))).map(|handle| handle.join().unwrap()).concat()
        });
        all.sort_unstable();
        assert!(all.into_iter().eq(0..STEPS * 4 * 5));
    }
}
