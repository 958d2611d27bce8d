//! Where the time of a workspace's calls goes.

use crate::entry::description::{Description, Work};
use crate::text;
use std::cmp::Reverse;
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

/// The time and the work of each kernel over some calls, from [`Workspace::stop_profile`](crate::Workspace::stop_profile).
///
/// It prints as a table, with the most time first.
#[derive(Clone)]
pub struct Profile {
    name: &'static str,
    description: &'static Description,
    calls: u32,
    kernels: Vec<KernelProfile>,
}

/// One kernel, or several that do the same work for the same lines. The figures are sums over them and over the calls.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelProfile {
    /// What it computes, as the plan prints it.
    pub kind: &'static str,
    /// The lines of the source that were fused into it.
    pub lines: &'static [u32],
    /// How many of the plan's kernels it stands for.
    pub count: usize,
    /// From its start until every thread has finished.
    pub time: Duration,
    /// Floating-point operations by the definition, whatever the algorithm saves. Zero for attention with a cache.
    pub operations: u64,
    /// Of the elements that it reads and writes, each counted once. Zero for attention with a cache.
    pub bytes: u64,
}

impl Profile {
    /// How many calls it covers.
    pub fn calls(&self) -> usize {
        self.calls as usize
    }

    /// With the most time first.
    pub fn kernels(&self) -> &[KernelProfile] {
        &self.kernels
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let total: f64 = self.kernels.iter().map(|kernel| kernel.time.as_secs_f64()).sum();
        let micros_a_call = |seconds: f64| seconds * 1e6 / f64::from(self.calls.max(1));
        let (name, file, calls) = (self.name, self.description.file, self.calls);
        writeln!(f, "{name} in {file}: {:.1} µs a call, over {calls}", micros_a_call(total))?;
        writeln!(f, "share         µs  GFLOP/s    GB/s  count  kernel")?;
        for kernel in self.kernels.iter().filter(|kernel| !kernel.time.is_zero()) {
            let KernelProfile { kind, lines, count, time, operations, bytes } = kernel;
            let seconds = time.as_secs_f64();
            let rate = |&work: &u64| if work == 0 { "-".into() } else { format!("{:.1}", work as f64 / seconds / 1e9) };
            let (share, micros, arithmetic, memory) =
                (100.0 * seconds / total, micros_a_call(seconds), rate(operations), rate(bytes));
            let lines = text::lines(lines);
            writeln!(f, "{share:4.1}% {micros:10.1} {arithmetic:>8} {memory:>7} {count:6}  {kind}  {lines}")?;
        }
        Ok(())
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A profile that is being taken.
pub(crate) struct Recording {
    profile: Profile,
    /// For each of the plan's steps, its position among the profile's kernels.
    rows: Vec<usize>,
    /// For each of the plan's steps. The device adds to them.
    pub nanoseconds: Vec<AtomicU64>,
}

impl Recording {
    pub fn new(name: &'static str, description: &'static Description) -> Recording {
        let unused = |&Work { kind, lines, .. }| KernelProfile {
            kind,
            lines,
            count: 0,
            time: Duration::ZERO,
            operations: 0,
            bytes: 0,
        };
        let mut kernels: Vec<KernelProfile> = description.work.iter().map(unused).collect();
        let rows: Vec<usize> = description.steps().map(|step| step.work).collect();
        rows.iter().for_each(|&row| kernels[row].count += 1);
        let nanoseconds = rows.iter().map(|_| AtomicU64::new(0)).collect();
        Recording { profile: Profile { name, description, calls: 0, kernels }, rows, nanoseconds }
    }

    /// Counts the call that has just run, unless it failed and so may have skipped kernels.
    pub fn end_call(&mut self, dims: &[usize], succeeded: bool) {
        let Profile { description, calls, kernels, .. } = &mut self.profile;
        *calls += u32::from(succeeded);
        for (&row, nanoseconds) in self.rows.iter().zip(&mut self.nanoseconds) {
            let (info, kernel, time) =
                (&description.work[row], &mut kernels[row], std::mem::take(nanoseconds.get_mut()));
            if succeeded {
                kernel.time += Duration::from_nanos(time);
                kernel.operations += info.operations.size(dims) as u64;
                kernel.bytes += info.bytes.size(dims) as u64;
            }
        }
    }

    pub fn finish(mut self) -> Profile {
        self.profile.kernels.sort_by_key(|kernel| Reverse(kernel.time));
        self.profile
    }
}
