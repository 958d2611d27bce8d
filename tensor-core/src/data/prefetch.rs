//! Fills batches on worker threads. A fixed set of buffers goes round: idle, waiting, being filled,
//! finished, and idle again while the caller looks at it.
//!
//! The queues are behind a mutex because the standard channels allocate when they block.

use super::batch::Batch;
use super::dataset::Dataset;
use super::order::room_for;
use crate::error::{Result, fail};
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::process;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};

const UNPOISONED: &str = "nothing panics while it holds the queues";
/// More than these would gain nothing, and could exhaust the process's threads or memory mappings.
const MAX_WORKERS: usize = 1024;
const MAX_AHEAD: usize = 16 * MAX_WORKERS;

pub(super) struct Prefetcher<B: Batch> {
    shared: Arc<Shared<B>>,
    workers: Vec<JoinHandle<()>>,
    idle: Vec<Job<B>>,
    capacity: usize,
    batch_size: usize,
    /// The process that the workers run in.
    process: u32,
}

struct Shared<B> {
    dataset: Arc<dyn Dataset<Batch = B>>,
    shapes: Vec<Vec<usize>>,
    queues: Mutex<Queues<B>>,
    requested: Condvar,
    finished: Condvar,
}

struct Queues<B> {
    waiting: VecDeque<Job<B>>,
    finished: Vec<(Job<B>, Outcome)>,
    is_closed: bool,
}

struct Job<B> {
    number: usize,
    samples: Vec<usize>,
    batch: B,
}

/// A panic, an error or a full batch.
type Outcome = thread::Result<Result<()>>;

impl<B: Batch> Prefetcher<B> {
    /// Has buffers for `ahead` batches beside the one that the caller holds.
    pub fn new(dataset: Arc<dyn Dataset<Batch = B>>, batch_size: usize, workers: usize, ahead: usize) -> Result<Self> {
        let (shapes, mut tensors) = (dataset.shapes(), 0);
        B::default().for_each(&mut |_| tensors += 1);
        if shapes.len() != tensors {
            fail!(Shape, "the dataset's batch has {tensors} tensors, but its shapes are {shapes:?}");
        }

        let capacity = ahead.min(MAX_AHEAD) + 1;
        let Some(idle) = (0..capacity).map(|_| Job::new(batch_size, &shapes)).collect() else {
            fail!(OutOfMemory, "there is no memory for batches of {batch_size} samples of shapes {shapes:?}");
        };
        let (waiting, finished) = (VecDeque::with_capacity(capacity), Vec::with_capacity(capacity));
        let queues = Mutex::new(Queues { waiting, finished, is_closed: false });
        let shared = Arc::new(Shared { dataset, shapes, queues, requested: Condvar::new(), finished: Condvar::new() });
        let mut prefetcher =
            Prefetcher { shared, workers: Vec::new(), idle, capacity, batch_size, process: process::id() };
        for _ in 0..workers.min(capacity).min(MAX_WORKERS) {
            let shared = prefetcher.shared.clone();
            match thread::Builder::new().name("data loader".into()).spawn(move || shared.work()) {
                Ok(worker) => prefetcher.workers.push(worker),
                Err(error) => fail!(OutOfMemory, "cannot start {workers} workers: {error}"),
            }
        }
        Ok(prefetcher)
    }

    /// Whether `fork` has copied it into a process that lacks its workers. Its queues may then be locked for ever.
    pub fn is_orphaned(&self) -> bool {
        !self.workers.is_empty() && process::id() != self.process
    }

    /// Another for the same dataset, with no workers and no requests.
    pub fn without_workers(&self) -> Result<Self> {
        Prefetcher::new(self.shared.dataset.clone(), self.batch_size, 0, 0)
    }

    /// Whether another batch may be requested before one is received.
    pub fn has_room(&self) -> bool {
        !self.idle.is_empty()
    }

    pub fn request(&mut self, number: usize, samples: impl Iterator<Item = usize>) {
        let mut job = self.idle.pop().expect("requests stay within the capacity");
        job.number = number;
        job.samples.clear();
        job.samples.extend(samples);
        self.shared.lock().waiting.push_back(job);
        self.shared.requested.notify_one();
    }

    /// Waits for the oldest request, which has this number.
    pub fn receive(&mut self, number: usize) -> Result<&B> {
        let mut queues = self.shared.lock();
        if self.workers.is_empty() {
            queues = self.shared.fill_one(queues);
        }
        let (job, outcome) = loop {
            match queues.finished.iter().position(|(job, _)| job.number == number) {
                Some(position) => break queues.finished.swap_remove(position),
                None => queues = self.shared.finished.wait(queues).expect(UNPOISONED),
            }
        };
        drop(queues);
        let job = self.idle.push_mut(job);
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload)).map(|()| &job.batch)
    }

    /// Takes every request back, and waits for those that are being filled.
    pub fn cancel(&mut self) {
        if self.is_orphaned() {
            return;
        }
        let mut queues = self.shared.lock();
        self.idle.extend(queues.waiting.drain(..));
        while self.idle.len() + queues.finished.len() < self.capacity {
            queues = self.shared.finished.wait(queues).expect(UNPOISONED);
        }
        self.idle.extend(queues.finished.drain(..).map(|(job, _)| job));
    }
}

impl<B: Batch> Drop for Prefetcher<B> {
    fn drop(&mut self) {
        if self.is_orphaned() {
            // These handles stand for no thread here, so they can be neither joined nor detached.
            return self.workers.drain(..).for_each(std::mem::forget);
        }
        self.shared.lock().is_closed = true;
        self.shared.requested.notify_all();
        for worker in self.workers.drain(..) {
            worker.join().expect("a worker catches its dataset's panics");
        }
    }
}

impl<B: Batch> Job<B> {
    fn new(batch_size: usize, shapes: &[Vec<usize>]) -> Option<Self> {
        let (mut batch, mut shapes, mut has_room) = (B::default(), shapes.iter(), true);
        batch.for_each(&mut |buffer| {
            has_room &= shapes.next().is_some_and(|shape| buffer.make_room(batch_size, shape));
        });
        has_room.then_some(Job { number: 0, samples: room_for(batch_size)?, batch })
    }
}

impl<B: Batch> Shared<B> {
    fn lock(&self) -> MutexGuard<'_, Queues<B>> {
        self.queues.lock().expect(UNPOISONED)
    }

    fn work(&self) {
        let mut queues = self.lock();
        while !queues.is_closed {
            queues = match queues.waiting.is_empty() {
                true => self.requested.wait(queues).expect(UNPOISONED),
                false => self.fill_one(queues),
            };
        }
    }

    /// Does the oldest waiting job, and lets go of the queues meanwhile.
    fn fill_one<'a>(&'a self, mut queues: MutexGuard<'a, Queues<B>>) -> MutexGuard<'a, Queues<B>> {
        let mut job = queues.waiting.pop_front().expect("a job is waiting");
        drop(queues);
        // A batch that a panic leaves half full is never shown, and is cleared before its next use.
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| self.fill(&mut job)));
        let mut queues = self.lock();
        queues.finished.push((job, outcome));
        self.finished.notify_one();
        queues
    }

    fn fill(&self, Job { samples, batch, .. }: &mut Job<B>) -> Result<()> {
        batch.for_each(&mut |buffer| buffer.clear());
        for (earlier, &index) in samples.iter().enumerate() {
            self.dataset.read(index, batch)?;
            // One sample of the wrong length would silently shift all that follow it.
            let (mut tensor, mut misfit) = (0, None);
            batch.for_each(&mut |buffer| {
                misfit = misfit.or(buffer.misfit(earlier, &self.shapes[tensor]).map(|added| (tensor, added)));
                tensor += 1;
            });
            if let Some((tensor, added)) = misfit {
                let shape = &self.shapes[tensor];
                fail!(Shape, "sample {index} added {added} elements to tensor {tensor}, whose shape is {shape:?}");
            }
        }
        batch.for_each(&mut |buffer| buffer.finish());
        Ok(())
    }
}
