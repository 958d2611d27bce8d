//! Chooses the loop lengths for which a workspace builds graphs.
//!
//! A graph has a fixed number of iterations, and those beyond a call's length are launched only to return. So there are
//! several graphs, for lengths in a geometric series, and a call replays the smallest that covers it.

use std::cmp::Reverse;
use tensor_kernels::cuda::{Length, Program};

/// No loop is unrolled into a larger graph, and all of a workspace's graphs have at most twice as many launches. Before
/// driver 550, each node takes 64 KB of device memory.
const MOST_LAUNCHES: usize = 8192;
const MOST_GRAPHS: usize = 32;
/// The first of these whose graphs stay within the limits is the ratio between neighbouring lengths.
const RATIOS: [f64; 5] = [1.5, 2.0, 4.0, 16.0, 256.0];
/// The search skips a ratio that gives more combinations of lengths.
const MOST_CANDIDATES: usize = 4096;

/// The size of one graph.
pub(super) struct Rung {
    /// The iterations for each of `Program::lengths`.
    pub lengths: Vec<usize>,
    pub launches: usize,
}

impl Rung {
    pub fn covers(&self, lengths: &[usize]) -> bool {
        self.lengths.iter().zip(lengths).all(|(iterations, length)| iterations >= length)
    }
}

/// From the fewest launches to the most.
pub(super) fn rungs(program: &Program) -> Vec<Rung> {
    let most_launches = MOST_LAUNCHES.max(program.launches.len());
    let worthwhile = |candidates| worthwhile(program, candidates, most_launches);
    let fits = |rungs: &Vec<Rung>| {
        rungs.len() <= MOST_GRAPHS && rungs.iter().map(|rung| rung.launches).sum::<usize>() <= 2 * most_launches
    };
    let ladder = RATIOS.iter().filter_map(|&ratio| combinations(program.lengths, ratio)).map(worthwhile).find(fits);
    ladder.unwrap_or_else(|| worthwhile(vec![program.lengths.iter().map(|length| length.bound).collect()]))
}

fn combinations(lengths: &[Length], ratio: f64) -> Option<Vec<Vec<usize>>> {
    lengths.iter().try_fold(vec![Vec::new()], |heads, length| {
        let shorter = |&iterations: &usize| {
            (iterations > 1 && !length.is_fixed)
                .then(|| ((iterations as f64 / ratio).ceil() as usize).min(iterations - 1))
        };
        let series = std::iter::successors(Some(length.bound), shorter);
        let longer: Vec<Vec<usize>> =
            series.flat_map(|iterations| heads.iter().map(move |head| [head, &[iterations][..]].concat())).collect();
        (longer.len() <= MOST_CANDIDATES).then_some(longer)
    })
}

/// Each graph repeats the launches outside the loops, so one is kept only if it saves a tenth of those of any that covers it.
fn worthwhile(program: &Program, candidates: Vec<Vec<usize>>, most_launches: usize) -> Vec<Rung> {
    let sized = candidates.into_iter().map(|lengths| Rung { launches: program.launch_count(&lengths), lengths });
    let mut candidates: Vec<Rung> = sized.filter(|rung| rung.launches <= most_launches).collect();
    candidates.sort_by_key(|rung| Reverse(rung.launches));
    let mut kept: Vec<Rung> = Vec::new();
    for rung in candidates {
        if !kept.iter().any(|larger| larger.covers(&rung.lengths) && 9 * larger.launches <= 10 * rung.launches) {
            kept.push(rung);
        }
    }
    kept.reverse();
    kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use tensor_kernels::cuda::{Launch, Loop};

    /// A program with a loop of two launches for each bound, one after another, and so many launches outside them.
    fn ladder(bounds: &[usize], is_fixed: bool, outside: usize) -> Vec<Rung> {
        let launch = |step| Launch { step, kernel: 0, blocks: 1, phase: step, places: &[] };
        let repeated = |length| Loop { launches: 2 * length..2 * length + 2, length };
        rungs(&Program {
            source: "",
            arena_bytes: 0,
            kernels: 1,
            launches: Vec::from_iter((0..2 * bounds.len() + outside).map(launch)).leak(),
            loops: Vec::from_iter((0..bounds.len()).map(repeated)).leak(),
            lengths: Vec::from_iter(bounds.iter().map(|&bound| Length { bound, is_fixed, at: |_| 0 })).leak(),
        })
    }

    fn launches(rungs: Vec<Rung>) -> Vec<usize> {
        rungs.iter().map(|rung| rung.launches).collect()
    }

    #[test]
    fn a_graph_is_built_only_where_it_saves_launches() {
        assert_eq!(launches(ladder(&[], false, 10_000)), [10_000]);
        assert_eq!(launches(ladder(&[20], true, 1)), [41]);
        assert_eq!(launches(ladder(&[20], false, 1)), [3, 5, 7, 9, 11, 15, 21, 29, 41]);
        assert_eq!(launches(ladder(&[20], false, 1000)), [1040]);
        assert_eq!(launches(ladder(&[5000], true, 1)), [0; 0]);
    }

    #[test]
    fn long_and_many_loops_stay_within_the_limits() {
        for bounds in [&[4000][..], &[1 << 40], &[300, 300], &[1000; 3], &[100; 20]] {
            let rungs = ladder(bounds, false, 3);
            assert!(rungs.iter().any(|rung| rung.covers(&vec![100; bounds.len()])), "{bounds:?}");
            let launches = launches(rungs);
            assert!(launches.len() <= MOST_GRAPHS && launches.iter().sum::<usize>() <= 2 * MOST_LAUNCHES);
            assert!(launches.is_sorted() && launches[launches.len() - 1] <= MOST_LAUNCHES, "{launches:?}");
        }
    }
}
