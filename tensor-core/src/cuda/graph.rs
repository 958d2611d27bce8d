//! A workspace's captured graph, and one replay of it.
//!
//! After the results and the arena, the workspace has a frame, and room for inputs from the host. The
//! frame holds each buffer's address, the bounded dimensions, the guards' limits and the words. All
//! that differs between calls is in it, so the graph is captured once and never updated.
//!
//! The graph has every iteration of a `scan` up to its bound. Where that is too many, a call launches its kernels directly.

use super::driver::{Handle, call};
use super::gpu::{Gpu, Module, Queue};
use crate::device::{Buffer, Launch};
use crate::entry::EntryInfo;
use crate::error::Result;
use std::ptr::null_mut;
use std::sync::Arc;
use tensor_abi::ALIGNMENT;
use tensor_abi::cuda::BUFFER_ALIGNMENT;
use tensor_kernels::{Stopwatch, cuda};

/// No `scan` is unrolled into a larger graph. Before driver 550, each node takes 64 KB of device memory.
const MOST_NODES: usize = 8192;
/// About how many of a graph's idle nodes take as long as one direct launch. This is an estimate, not a measurement.
const NODES_FOR_A_LAUNCH: usize = 4;

pub struct Replay {
    gpu: Arc<Gpu>,
    module: Module,
    /// Null if it would be too large.
    graph: Handle,
    /// The launches of a call at its bounds.
    nodes: usize,
    /// The host's copy of the frame, up to the words.
    slots: Vec<u64>,
    places: Vec<cuda::Place>,
}

// SAFETY: the handles are used only under the GPU's lock.
unsafe impl Send for Replay {}
unsafe impl Sync for Replay {}

pub(super) fn working_bytes(entry: &EntryInfo) -> usize {
    program_of(entry).arena_bytes
        + frame_bytes(entry)
        + entry.inputs.iter().map(|input| input.most_bytes.next_multiple_of(ALIGNMENT)).sum::<usize>()
}

fn frame_offset(entry: &EntryInfo) -> u64 {
    (entry.result_bytes + program_of(entry).arena_bytes) as u64
}

fn slot_count(entry: &EntryInfo) -> usize {
    entry.buffers + entry.dims.len() + entry.program.guards.len()
}

fn frame_bytes(entry: &EntryInfo) -> usize {
    (8 * slot_count(entry) + 4 * entry.words).next_multiple_of(ALIGNMENT)
}

fn program_of(entry: &EntryInfo) -> &'static cuda::Program {
    entry.cuda.expect("the `cuda` feature iterations on the macro's")
}

/// Only a view can be misaligned. An output is always a whole tensor, or a result in the workspace.
fn is_read_in_place(input: &Buffer) -> bool {
    input.device.is_some() && input.pointer.addr().is_multiple_of(BUFFER_ALIGNMENT)
}

/// Queues one kernel. `places` is room for its parameter.
///
/// # Safety
/// `module` has the launch's program, and `frame` describes a call of that by the time it runs.
unsafe fn start(
    queue: &Queue,
    (module, places): (&Module, &mut Vec<cuda::Place>),
    (launch, iterations): (&cuda::Launch, Option<&cuda::Iteration>),
    mut frame: u64,
) -> Result<()> {
    places.clear();
    places.extend(launch.places);
    places.extend(
        std::iter::successors(iterations, |iteration| iteration.outer)
            .map(|iteration| cuda::Place { offset: iteration.number as u64, ..Default::default() }),
    );
    places[launch.places.len()..].reverse();
    let mut parameters = [(&raw mut frame).cast(), places.as_mut_ptr().cast()];
    unsafe { queue.launch(module.functions[launch.kernel], launch.blocks, &mut parameters) }
}

impl Replay {
    pub(super) fn capture(gpu: &Arc<Gpu>, entry: &EntryInfo, workspace: u64, tf32: bool) -> Result<Replay> {
        let program = program_of(entry);
        let image = gpu.compiler.compile(program.source, tf32)?;
        let most_places = program.launches.iter().map(|launch| launch.places.len()).max().unwrap_or(0);
        let mut replay = Replay {
            gpu: Arc::clone(gpu),
            module: Module::default(),
            graph: null_mut(),
            nodes: program.launch_count(None),
            slots: vec![0; slot_count(entry)],
            places: Vec::with_capacity(most_places + program.loops.len()),
        };
        // Declared after `replay`, so that on an error it is unlocked before that is dropped.
        let queue = gpu.lock_context()?;
        let frame = workspace + frame_offset(entry);
        // SAFETY: the module is this program's, and the graph runs only once the frame is filled.
        unsafe {
            replay.module.load(&image, (0..program.kernels).map(|number| format!("kernel{number}")))?;
            if replay.nodes <= MOST_NODES.max(program.launches.len()) {
                queue.capture(&mut replay.graph, || {
                    program.for_each_launch(None, |launch, iterations| {
                        start(&queue, (&replay.module, &mut replay.places), (launch, iterations), frame)
                    })
                })?;
            }
        }
        drop(queue);
        Ok(replay)
    }

    /// Whether replaying the graph, with its idle iterations, should cost less than launching the live ones.
    fn prefers_graph(&self, program: &cuda::Program, dims: &[usize]) -> bool {
        let direct_cost = || NODES_FOR_A_LAUNCH.saturating_mul(program.launch_count(Some(dims)));
        !self.graph.is_null() && self.nodes <= direct_cost()
    }

    /// # Safety
    /// As for `Backend::run`, with the workspace that it was captured for.
    pub(super) unsafe fn run(
        &mut self,
        Launch { entry, workspace, dims, words, states, tensors, nanoseconds }: Launch,
    ) -> Result<Option<(usize, u32)>> {
        let (workspace, (inputs, outputs)) = (workspace as u64, tensors.split_at(entry.inputs.len()));
        let (frame, words_offset) = (workspace + frame_offset(entry), size_of_val(&self.slots[..]));
        // The inputs that are copied follow the frame without gaps, so that a small call makes one upload.
        let staged = || {
            entry.inputs.iter().zip(inputs).scan(frame_bytes(entry), |end, (info, input)| {
                let (offset, bytes) = (*end, if is_read_in_place(input) { 0 } else { info.bytes(dims) });
                *end += bytes.next_multiple_of(ALIGNMENT);
                Some((input, offset, bytes))
            })
        };

        let addresses = [workspace + entry.result_bytes as u64, frame + words_offset as u64]
            .into_iter()
            .chain(states.iter().map(|state| state.pointer as u64));
        let input_addresses =
            staged().map(
                |(input, offset, _)| if is_read_in_place(input) { input.pointer as u64 } else { frame + offset as u64 },
            );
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

        let (program, mut queue) = (program_of(entry), self.gpu.lock()?);
        // SAFETY: the workspace has room for all of this, and the host's tensors have the bytes that `dims` give.
        unsafe {
            let from_host = staged().filter(|(input, ..)| input.device.is_none());
            let from_host = from_host
                .map(|(input, offset, bytes)| (offset, std::slice::from_raw_parts(input.pointer.cast_const(), bytes)));
            let header = [(0, bytemuck::cast_slice(&self.slots)), (words_offset, bytemuck::cast_slice(words))];
            queue.upload(frame, header.into_iter().chain(from_host))?;
            for (input, offset, bytes) in staged().filter(|(input, _, bytes)| input.device.is_some() && *bytes > 0) {
                call!(cuMemcpyDtoDAsync_v2(frame + offset as u64, input.pointer as u64, bytes, queue.stream))?;
            }
            if let Some(nanoseconds) = nanoseconds {
                queue.synchronize()?;
                let mut stopwatch = Stopwatch::start(nanoseconds);
                program.for_each_launch(Some(dims), |launch, iterations| {
                    start(&queue, (&self.module, &mut self.places), (launch, iterations), frame)?;
                    queue.synchronize().map(|()| stopwatch.lap(launch.step))
                })?;
            } else if self.prefers_graph(program, dims) {
                call!(cuGraphLaunch(self.graph, queue.stream))?;
            } else {
                program.for_each_launch(Some(dims), |launch, iterations| {
                    start(&queue, (&self.module, &mut self.places), (launch, iterations), frame)
                })?;
            }

            if entry.writes_words {
                queue.download(frame + words_offset as u64, words.as_mut_ptr().cast(), size_of_val(words))?;
            }
            let failed = entry.program.first_failure(dims, |guard| words[guard.value.offset / 4]);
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
                let _ = call!(cuGraphExecDestroy(self.graph));
            }
            self.module.unload();
        });
    }
}
