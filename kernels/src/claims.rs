//! Lets a thread that has finished its share of a kernel take over the end of another's.
//!
//! Cores differ in speed: by design, or because something else runs on their other half. Every share is cut into
//! eighths. Its owner claims them from the front, where its cache is warm, and the others from the back.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const EIGHTHS: u8 = 8;
/// Further threads keep their shares to themselves.
pub const MAX_THREADS: usize = 32;
/// A thread helps no more than so many others, since each look costs a cache miss.
const NEIGHBOURS: usize = 4;

/// The step that a thread is at, and the eighths of its share that nobody has claimed.
///
/// The owner leaves a step only once they are all claimed, and the step comes again only after a barrier. So eighths
/// under the present step's number are always of the present run. The barriers also order the memory of the work.
#[derive(Default)]
#[repr(align(128))]
pub struct Offer(AtomicU64);

impl Offer {
    fn word(step: usize, Range { start, end }: Range<u8>) -> u64 {
        (step as u64) << 16 | u64::from(u16::from_le_bytes([start, end]))
    }

    /// Half of what is left, and at least one.
    fn claim(&self, step: usize, is_owner: bool) -> Option<Range<u8>> {
        let split = |word: u64| {
            let [start, end] = (word as u16).to_le_bytes();
            let count = (end.checked_sub(start + 1).filter(|_| word >> 16 == step as u64)?.div_ceil(2)).max(1);
            Some(if is_owner {
                (start..start + count, start + count..end)
            } else {
                (end - count..end, start..end - count)
            })
        };
        let before = self.0.try_update(Relaxed, Relaxed, |word| Some(Offer::word(step, split(word)?.1))).ok()?;
        split(before).map(|(claimed, _)| claimed)
    }
}

/// Some eighths of one thread's share.
#[derive(Debug)]
pub struct Claim {
    pub owner: usize,
    eighths: Range<u8>,
}

impl Claim {
    /// Its part of a share that has so many equal units. That may be empty.
    #[inline(always)]
    pub fn of(&self, units: usize) -> Range<usize> {
        let boundary = |eighth: u8| units * usize::from(eighth) / usize::from(EIGHTHS);
        boundary(self.eighths.start)..boundary(self.eighths.end)
    }
}

/// All that one thread does of one kernel. It must be run to its end, and a kernel has only one.
pub struct Claims<'a> {
    /// Empty if this thread's share is one claim.
    offers: &'a [Offer],
    step: usize,
    thread: usize,
    /// How many shares it has done with.
    finished: usize,
}

impl Claims<'_> {
    /// `offers` has one for each thread that takes part.
    #[inline(always)]
    pub(crate) fn new(offers: &[Offer], step: usize, thread: usize) -> Claims<'_> {
        let own = offers.get(thread).filter(|_| offers.len() > 1);
        own.inspect(|own| own.0.store(Offer::word(step, 0..EIGHTHS), Relaxed));
        Claims { offers: if own.is_some() { offers } else { &[] }, step, thread, finished: 0 }
    }
}

impl Iterator for Claims<'_> {
    type Item = Claim;

    #[inline(never)]
    fn next(&mut self) -> Option<Claim> {
        if self.offers.is_empty() {
            self.finished += 1;
            return (self.finished == 1).then_some(Claim { owner: self.thread, eighths: 0..EIGHTHS });
        }
        while self.finished < self.offers.len().min(1 + NEIGHBOURS) {
            let owner = (self.thread + self.finished) % self.offers.len();
            if let Some(eighths) = self.offers[owner].claim(self.step, self.finished == 0) {
                return Some(Claim { owner, eighths });
            }
            self.finished += 1;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn units(claims: impl Iterator<Item = Claim>) -> Vec<(usize, Range<usize>)> {
        claims.map(|claim| (claim.owner, claim.of(16))).collect()
    }

    #[test]
    fn a_quick_thread_takes_the_end_of_a_slow_ones_share() {
        let offers: [Offer; 2] = Default::default();
        let mut slow = Claims::new(&offers, 5, 0);
        assert_eq!(units(slow.by_ref().take(1)), [(0, 0..8)]);
        let quick = units(Claims::new(&offers, 5, 1));
        assert_eq!(quick, [(1, 0..8), (1, 8..12), (1, 12..14), (1, 14..16), (0, 12..16), (0, 10..12), (0, 8..10)]);
        assert_eq!(units(slow), []);
    }

    #[test]
    fn nothing_is_taken_from_a_thread_at_another_step() {
        let offers: [Offer; 2] = Default::default();
        let _behind = Claims::new(&offers, 4, 0);
        assert!(Claims::new(&offers, 5, 1).all(|claim| claim.owner == 1));
    }

    #[test]
    fn threads_that_race_claim_each_unit_once() {
        const STEPS: usize = 2000;
        let offers: [Offer; 3] = Default::default();
        let claimed = |thread| {
            let claims = (0..STEPS).flat_map(|step| Claims::new(&offers, step, thread).map(move |claim| (step, claim)));
            claims
                .flat_map(|(step, claim)| claim.of(5).map(move |unit| (step * 4 + claim.owner) * 5 + unit))
                .collect::<Vec<_>>()
        };
        let mut all: Vec<usize> = std::thread::scope(|scope| {
            [0, 1, 2, 3].map(|thread| scope.spawn(move || claimed(thread))).map(|own| own.join().unwrap()).concat()
        });
        all.sort_unstable();
        assert!(all.into_iter().eq(0..STEPS * 4 * 5));
    }
}
