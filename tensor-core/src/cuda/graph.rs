//! A workspace's captured graph, and one replay of it.
//!
//! After the arena and the results, the workspace has a frame, and room for inputs from the host. The
//! frame holds each buffer's address, the bounded dimensions, the guards' limits and the words. All
//! that differs between calls is in it, so the graph is captured once and never updated.

use super::compile::compile;
use super::driver::{Gpu, Module, Queue, call};
use crate::device::Launch;
use crate::entry::EntryInfo;
use crate::error::Result;
use cudarc::driver::sys;
use std::ptr::null_mut;
use std::sync::Arc;
use tensor_kernels::{Stopwatch, cuda};

const ALIGNMENT: usize = 64;

pub struct Replay {
    gpu: Arc<Gpu>,
    module: Module,
    graph: sys::CUgraphExec,
    /// The host's copy of the frame, up to the words.
    slots: Vec<u64>,
}

// SAFETY: the handles are used only under the GPU's lock.
unsafe impl Send for Replay {}
unsafe impl Sync for Replay {}

pub(super) fn scratch_bytes(entry: &EntryInfo) -> usize {
    frame_bytes(entry) + entry.inputs.iter().map(|input| input.most_bytes.next_multiple_of(ALIGNMENT)).sum::<usize>()
}

fn slot_count(entry: &EntryInfo) -> usize {
    entry.buffers + entry.dims.len() + entry.program.guards.len()
}

fn frame_bytes(entry: &EntryInfo) -> usize {
    (8 * slot_count(entry) + 4 * entry.words).next_multiple_of(ALIGNMENT)
}

fn program_of(entry: &EntryInfo) -> &'static cuda::Program {
    entry.cuda.expect("the `cuda` feature turns on the macro's")
}

/// # Safety
/// `module` has the launch's program, and `frame` describes a call of that by the time it runs.
unsafe fn start(queue: &Queue, module: &Module, launch: &cuda::Launch, mut frame: u64) -> Result<()> {
    let mut parameters = [(&raw mut frame).cast(), launch.places.as_ptr().cast_mut().cast()];
    unsafe { queue.launch(module.functions[launch.kernel], launch.blocks, &mut parameters) }
}

impl Replay {
    pub(super) fn capture(gpu: &Arc<Gpu>, entry: &EntryInfo, workspace: u64, tf32: bool) -> Result<Replay> {
        let program = program_of(entry);
        let cubin = compile(program.source, gpu.architecture, tf32)?;
        let mut replay = Replay {
            gpu: Arc::clone(gpu),
            module: Module::default(),
            graph: null_mut(),
            slots: vec![0; slot_count(entry)],
        };
        // Declared after `replay`, so that on an error it is unlocked before that is dropped.
        let queue = gpu.lock()?;
        let frame = workspace + entry.bytes as u64;
        // SAFETY: the module is this program's, and the graph runs only once the frame is filled.
        unsafe {
            replay.module.load(&cubin, (0..program.kernels).map(|number| format!("kernel{number}")))?;
            queue.capture(&mut replay.graph, || {
                program.launches.iter().try_for_each(|launch| start(&queue, &replay.module, launch, frame))
            })?;
        }
        drop(queue);
        Ok(replay)
    }

    /// # Safety
    /// As for `Backend::run`, with the workspace that it was captured for.
    pub(super) unsafe fn run(
        &mut self,
        Launch { entry, workspace, dims, words, states, tensors, nanoseconds }: Launch,
    ) -> Result<Option<(usize, u32)>> {
        let (workspace, (inputs, outputs)) = (workspace as u64, tensors.split_at(entry.inputs.len()));
        let (frame, words_offset) = (workspace + entry.bytes as u64, size_of_val(&self.slots[..]));
        // The host's inputs follow the frame without gaps, so that a small call makes one copy.
        let staged = || {
            entry.inputs.iter().zip(inputs).scan(frame_bytes(entry), |end, (info, input)| {
                let (offset, bytes) = (*end, if input.device.is_none() { info.bytes(dims) } else { 0 });
                *end += bytes.next_multiple_of(ALIGNMENT);
                Some((input, offset, bytes))
            })
        };

        let addresses =
            [workspace, frame + words_offset as u64].into_iter().chain(states.iter().map(|state| state.pointer as u64));
        let input_addresses =
            staged().map(|(input, offset, _)| input.device.map_or(frame + offset as u64, |_| input.pointer as u64));
        let output_addresses = entry
            .outputs
            .iter()
            .zip(outputs)
            .map(|(info, output)| output.device.map_or(workspace + info.offset as u64, |_| output.pointer as u64));
        let sizes = dims
            .iter()
            .copied()
            .chain(entry.program.guards.iter().map(|guard| (guard.limit)(dims)))
            .map(|size| size as u64);
        let values = addresses.chain(input_addresses).chain(output_addresses).chain(sizes);
        self.slots.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);

        let mut queue = self.gpu.lock()?;
        // SAFETY: the workspace has room for all of this, and the host's tensors have the bytes that `dims` give.
        unsafe {
            let from_host = staged().filter(|(input, ..)| input.device.is_none());
            let from_host = from_host
                .map(|(input, offset, bytes)| (offset, std::slice::from_raw_parts(input.pointer.cast_const(), bytes)));
            let header = [(0, bytemuck::cast_slice(&self.slots)), (words_offset, bytemuck::cast_slice(words))];
            queue.upload(frame, header.into_iter().chain(from_host))?;
            if let Some(nanoseconds) = nanoseconds {
                queue.synchronize()?;
                let mut stopwatch = Stopwatch::start(nanoseconds);
                for launch in program_of(entry).launches {
                    start(&queue, &self.module, launch, frame)?;
                    queue.synchronize()?;
                    stopwatch.lap(launch.step);
                }
            } else {
                call!(cuGraphLaunch(self.graph, queue.stream))?;
            }

            if entry.writes_words {
                queue.download(frame + words_offset as u64, words.as_mut_ptr().cast(), size_of_val(words))?;
            }
            let failed = entry.program.first_failure(dims, |guard| words[guard.value.1 / 4]);
            for (info, output) in
                entry.outputs.iter().zip(outputs).filter(|(_, output)| output.device.is_none() && failed.is_none())
            {
                queue.download(workspace + info.offset as u64, output.pointer, info.bytes(dims))?;
            }
            Ok(failed)
        }
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        // SAFETY: it owns both, and they are idle.
        self.gpu.release(|_| unsafe {
            if !self.graph.is_null() {
                sys::cuGraphExecDestroy(self.graph);
            }
            self.module.unload();
        });
    }
}
