//! Cuts attention over a cache into jobs, and shares those among threads by the keys that they read.

use super::blocks::{BAND, KEYS, QUERIES};
use super::cached::CachedAttention;
use crate::call::Call;
use crate::ranges::pieces;
use core::ops::Range;

/// Threads steal work only if each share costs at least so much.
const STEALING_COST: usize = 16 * KEYS;

/// Neighbouring tokens of a call that have neighbouring positions in one slot.
#[derive(Clone, Copy)]
pub struct Run {
    pub first_token: usize,
    pub tokens: usize,
    pub slot: usize,
    pub first_position: usize,
    pub is_split: bool,
}

/// Some rows of a key head's queries, against some blocks of its keys.
#[derive(Clone)]
pub struct Job {
    pub run: Run,
    pub key_head: usize,
    pub rows: Range<usize>,
    pub blocks: Range<usize>,
}

impl CachedAttention {
    /// The keys that a token at `position` sees.
    #[inline(always)]
    pub(super) fn visible(&self, position: usize) -> Range<usize> {
        let end = (position + 1).min(self.attention.keys);
        end.saturating_sub(self.window)..end
    }

    /// Calls `work` with each job of this thread's, and with the one after it if that is known.
    ///
    /// # Safety
    /// Each query has a readable place.
    pub(super) unsafe fn for_each_job(
        &self,
        call: &Call,
        is_splitting: bool,
        mut work: impl FnMut(&Job, Option<&Job>),
    ) {
        let places = unsafe { core::slice::from_raw_parts(self.places, self.attention.queries) };
        // Jobs with more rows copy each block of keys less often, and those with fewer are easier to share.
        let bands = (places.len() * self.attention.heads / (4 * call.threads * BAND)).clamp(1, QUERIES / BAND);
        let jobs = || self.jobs(places, bands * BAND).filter(move |(job, _)| job.run.is_split || !is_splitting);
        // A job costs about one for each key, for up to eight rows. Merging a record costs as much as a few keys do.
        let cost = |job: &Job, keys: usize| match (is_splitting, job.run.is_split) {
            (false, true) => job.blocks.len() * job.rows.len(),
            _ => keys * job.rows.len().div_ceil(8),
        };
        let total: usize = jobs().map(|(job, keys)| cost(&job, keys)).sum();
        if total == 0 {
            return;
        }
        for share in
            call.parts(total as isize, KEYS as isize / 2, total >= STEALING_COST * call.threads).into_iter().flatten()
        {
            let (share, mut start, mut pending) = (share.start as usize..share.end as usize, 0, None);
            for (mut job, keys) in jobs() {
                // A piece belongs to the share that has its middle. It is a block if keys are split, and otherwise the job.
                let (cost, count) = (cost(&job, keys), if is_splitting { job.blocks.len() } else { 1 });
                let before = |limit: usize| (2 * count * limit.saturating_sub(start)).div_ceil(cost).min(2 * count) / 2;
                let own = before(share.start)..before(share.end);
                if is_splitting {
                    job.blocks = job.blocks.start + own.start..job.blocks.start + own.end;
                }
                if !own.is_empty() {
                    pending.iter().for_each(|earlier| work(earlier, Some(&job)));
                    pending = Some(job);
                }
                start += cost;
                if start >= share.end {
                    break;
                }
            }
            pending.iter().for_each(|last| work(last, None));
        }
    }

    /// Every job, with how many keys it reads.
    fn jobs(&self, places: &[u32], most_rows: usize) -> impl Iterator<Item = (Job, usize)> {
        let group = self.attention.heads / self.attention.key_heads;
        let heads =
            self.runs(places).flat_map(|run| (0..self.attention.key_heads).map(move |key_head| (run, key_head)));
        heads.flat_map(move |(run, key_head)| {
            pieces(0..run.tokens * group, most_rows).map(move |rows| {
                let keys =
                    self.keys_of(run.first_position + rows.start / group, run.first_position + (rows.end - 1) / group);
                (Job { run, key_head, rows, blocks: keys.start / KEYS..keys.end.div_ceil(KEYS) }, keys.len())
            })
        })
    }

    /// The keys that the tokens from one position to another see between them.
    fn keys_of(&self, first: usize, last: usize) -> Range<usize> {
        self.visible(first).start..self.visible(last).end
    }

    fn runs(&self, places: &[u32]) -> impl Iterator<Item = Run> {
        let (rows, mut first_token) = (self.attention.keys + 1, 0);
        let is_next =
            move |one: &u32, next: &u32| one.checked_add(1) == Some(*next) && !(*next as usize).is_multiple_of(rows);
        places.chunk_by(is_next).map(move |run| {
            let (slot, first_position) =
                ((run[0] as usize / rows).min(self.attention.batches - 1), run[0] as usize % rows);
            first_token += run.len();
            let is_split = first_token <= self.split_tokens
                && self.keys_of(first_position, first_position + run.len() - 1).len() > KEYS;
            Run { first_token: first_token - run.len(), tokens: run.len(), slot, first_position, is_split }
        })
    }
}
