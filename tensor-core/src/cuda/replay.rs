//! A workspace's graphs, and one call: an upload, a replay, and a wait if the host needs a result.

use super::Pinned;
use super::driver::{Handle, call};
use super::event::Event;
use super::frame::Frame;
use super::gpu::{Gpu, Queue};
use super::graph::Kernels;
use super::ladder::{self, Rung};
use crate::device::Launch;
use crate::entry::EntryInfo;
use crate::error::{Result, fail};
use std::sync::Arc;
use tensor_kernels::Stopwatch;

/// About how many of a graph's idle nodes take as long as one direct launch. This is an estimate, not a measurement.
const NODES_FOR_A_LAUNCH: usize = 4;

pub struct Replay {
    gpu: Arc<Gpu>,
    frame: Frame,
    kernels: Kernels,
    /// From the smallest to the largest.
    graphs: Vec<Graph>,
    /// The latest call's value of each of `Program::lengths`.
    lengths: Vec<usize>,
    /// Present if the entry point writes words.
    reply: Option<Reply>,
}

// SAFETY: the driver's handles may be used from any thread, and only `&mut self` uses these.
unsafe impl Send for Replay {}
unsafe impl Sync for Replay {}

struct Graph {
    size: Rung,
    executable: Handle,
}

/// The words come back to memory of the workspace's own, so that a call can wait for them without holding the queue.
struct Reply {
    words: Pinned<u32>,
    arrived: Event,
}

pub(super) fn working_bytes(entry: &EntryInfo) -> usize {
    entry.cuda.map_or(0, |program| program.arena_bytes) + Frame::room_bytes(entry)
}

impl Replay {
    pub(super) fn new(gpu: &Arc<Gpu>, entry: &EntryInfo, workspace: u64, tf32: bool) -> Result<Replay> {
        let Some(program) = entry.cuda else {
            fail!(Device, "`{}` calls Rust through `rust!`, so it runs only on the CPU", entry.name);
        };
        let image = gpu.compiler.compile(program.source, tf32)?;
        let frame = Frame::new(entry, workspace + (entry.result_bytes + program.arena_bytes) as u64);
        let words = entry.writes_words.then(|| Pinned::new(gpu, entry.words)).transpose()?;
        let mut replay = Replay {
            gpu: Arc::clone(gpu),
            kernels: Kernels::new(program, frame.address),
            frame,
            graphs: Vec::new(),
            lengths: vec![0; program.lengths.len()],
            reply: words.map(|words| Reply { words, arrived: Event::default() }),
        };
        let _current = gpu.enter()?;
        replay.reply.iter_mut().try_for_each(|reply| reply.arrived.create())?;
        // SAFETY: the module is this program's, and a graph runs only once the frame is filled.
        unsafe {
            replay.kernels.module.load(&image, (0..program.kernels).map(|number| format!("kernel{number}")))?;
            for size in ladder::rungs(program) {
                let executable = replay.kernels.instantiate(&size.lengths)?;
                replay.graphs.push(Graph { size, executable });
            }
            // It is declared after `replay`, so that on an error it is unlocked before that is dropped.
            let queue = gpu.lock()?;
            replay.graphs.iter().try_for_each(|graph| call!(cuGraphUpload(graph.executable, queue.stream)))?;
            replay.frame.open(&queue)?;
        }
        Ok(replay)
    }

    /// # Safety
    /// As for `Backend::run`, with the workspace that it was made for.
    pub(super) unsafe fn run(&mut self, launch: Launch) -> Result<Option<(usize, u32)>> {
        let Replay { gpu, frame, kernels, graphs, lengths, reply } = self;
        let Launch { entry, workspace, dims, tensors, nanoseconds, .. } = launch;
        let program = kernels.program;
        lengths
            .iter_mut()
            .zip(program.lengths)
            .for_each(|(value, length)| *value = (length.at)(dims).min(length.bound));
        let graph = graphs.iter().find(|graph| graph.size.covers(lengths));
        let graph = graph.filter(|graph| graph.size.launches <= NODES_FOR_A_LAUNCH * program.launch_count(lengths));
        // SAFETY: `send` runs this after the copies that fill the frame.
        let work = |queue: &Queue| unsafe {
            match (nanoseconds, graph) {
                (Some(nanoseconds), _) => {
                    queue.synchronize()?;
                    let mut stopwatch = Stopwatch::start(nanoseconds);
                    kernels.launch(queue, lengths, |launch| queue.synchronize().map(|()| stopwatch.lap(launch.step)))
                }
                (None, Some(graph)) => call!(cuGraphLaunch(graph.executable, queue.stream)),
                (None, None) => kernels.launch(queue, lengths, |_| Ok(())),
            }
        };
        let queue = unsafe { frame.send(gpu, &launch, work) }?;

        if let Some(Reply { words, arrived }) = reply {
            // SAFETY: the frame has as many words, and the host's copy is freed only after the stream has drained.
            unsafe { queue.start_download(frame.words_address(), words.as_mut_ptr().cast(), size_of_val(&words[..])) }?;
            arrived.record(queue.stream)?;
            let _current = queue.unlock();
            arrived.synchronize()?;
            launch.words.copy_from_slice(words);
        } else {
            drop(queue);
        }
        let failed = entry.program.first_failure(dims, |guard| launch.words[guard.value.offset / 4]);
        let outputs = entry.outputs.iter().zip(&tensors[entry.inputs.len()..]);
        for (info, output) in outputs.filter(|(_, output)| output.device.is_none() && failed.is_none()) {
            // SAFETY: the workspace has this result, and the host's tensor has the bytes that `dims` give.
            unsafe { gpu.lock()?.download(workspace as u64 + info.offset as u64, output.pointer, info.bytes(dims)) }?;
        }
        Ok(failed)
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        // After an error from the driver, the main stream may not be waiting for the last upload.
        let _ = self.gpu.lock_uploads().and_then(|uploads| uploads.synchronize());
        // SAFETY: it owns all these, and they are idle.
        self.gpu.release(|_| unsafe {
            self.graphs.iter().for_each(|graph| _ = call!(cuGraphExecDestroy(graph.executable)));
            self.kernels.module.unload();
            self.frame.close();
            self.reply.iter_mut().for_each(|reply| reply.arrived.destroy());
        });
    }
}
