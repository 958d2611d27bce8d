//! Brings a call's frame and inputs to the device.
//!
//! The frame holds each buffer's address, the bounded dimensions, the guards' limits and the words. All that differs
//! between calls is in it, so a graph is never updated. It follows the workspace's results and arena.
//!
//! A small call's inputs follow the frame, and go with it in one copy on the main stream. A larger call's frame and inputs
//! go to a landing, on the upload stream, while earlier calls run. The main stream then moves only the frame into place.

use super::driver::call;
use super::event::Event;
use super::gpu::{Gpu, Locked, Queue};
use crate::device::{Buffer, Launch};
use crate::entry::EntryInfo;
use crate::error::Result;
use tensor_abi::ALIGNMENT;
use tensor_abi::cuda::BUFFER_ALIGNMENT;

/// Inputs of up to so many bytes cross the bus in less time than the driver calls that a landing needs.
const SMALL_INPUT_BYTES: usize = 32 << 10;
/// Above this, the overlap that a second landing gives is not worth its memory.
const MOST_DOUBLED_BYTES: usize = 256 << 20;

/// Where an entry point's frame and landings lie, from the frame's start.
struct Layout {
    slots: usize,
    frame_bytes: usize,
    /// Of all the inputs, at their bounds.
    input_bytes: usize,
    landings: usize,
}

impl Layout {
    fn of(entry: &EntryInfo) -> Layout {
        let slots = entry.buffers + entry.dims.len() + entry.program.guards.len();
        let input_bytes = entry.inputs.iter().map(|input| input.most_bytes.next_multiple_of(ALIGNMENT)).sum();
        let landings = match input_bytes {
            ..=SMALL_INPUT_BYTES => 0,
            // Each call has ended by the time it returns.
            _ if entry.writes_words => 1,
            _ if input_bytes > MOST_DOUBLED_BYTES => 1,
            _ => 2,
        };
        Layout { slots, frame_bytes: (8 * slots + 4 * entry.words).next_multiple_of(ALIGNMENT), input_bytes, landings }
    }

    fn landing_offset(&self, number: usize) -> usize {
        self.frame_bytes + self.input_bytes.min(SMALL_INPUT_BYTES) + number * (self.frame_bytes + self.input_bytes)
    }
}

/// Room for one call's frame and inputs.
#[derive(Default)]
struct Landing {
    address: u64,
    /// The upload stream records this once the call's data has arrived.
    filled: Event,
    /// The main stream records this after the last work that uses the room.
    vacated: Event,
}

/// Its owner calls `open` before any other use, and `close`.
pub(super) struct Frame {
    pub address: u64,
    bytes: usize,
    /// The host's copy of the frame, up to the words.
    slots: Vec<u64>,
    /// The next call that needs one takes the first.
    landings: Vec<Landing>,
}

/// An input that the kernels cannot read where it lies.
struct Copied<'a> {
    position: usize,
    source: &'a Buffer,
    /// From the start of the frame, or of its copy in a landing.
    offset: usize,
    bytes: usize,
}

impl Frame {
    /// With the inputs' room and the landings.
    pub fn room_bytes(entry: &EntryInfo) -> usize {
        let layout = Layout::of(entry);
        layout.landing_offset(layout.landings)
    }

    pub fn new(entry: &EntryInfo, address: u64) -> Frame {
        let layout = Layout::of(entry);
        let landing =
            |number| Landing { address: address + layout.landing_offset(number) as u64, ..Landing::default() };
        let landings = (0..layout.landings).map(landing).collect();
        Frame { address, bytes: layout.frame_bytes, slots: vec![0; layout.slots], landings }
    }

    pub fn open(&mut self, queue: &Queue) -> Result<()> {
        self.landings.iter_mut().try_for_each(|landing| {
            landing.filled.create()?;
            landing.vacated.create()?;
            // The main stream may not yet have zeroed the new workspace.
            landing.vacated.record(queue.stream)
        })
    }

    pub fn close(&mut self) {
        for landing in &mut self.landings {
            landing.filled.destroy();
            landing.vacated.destroy();
        }
    }

    pub fn words_address(&self) -> u64 {
        self.address + size_of_val(&self.slots[..]) as u64
    }

    /// Sends the call's frame and inputs, and then lets `work` queue the kernels that read them. The queue stays locked.
    ///
    /// # Safety
    /// As for `Backend::run`, with the workspace that has this frame.
    pub unsafe fn send<'a>(
        &mut self,
        gpu: &'a Gpu,
        launch: &Launch,
        work: impl FnOnce(&Queue) -> Result<()>,
    ) -> Result<Locked<'a>> {
        let end = copied_inputs(launch, self.bytes).last().map_or(self.bytes, |input| input.offset + input.bytes);
        let is_small = end - self.bytes <= SMALL_INPUT_BYTES;
        let start = if is_small { self.address } else { self.landings[0].address };
        self.fill_slots(launch, start);
        let landing = self.landings.first().filter(|_| !is_small);

        // SAFETY: the room at `start` has the frame and all these inputs, and the events keep other calls out of it.
        unsafe {
            if let Some(landing) = landing {
                let mut uploads = gpu.lock_uploads()?;
                landing.vacated.hold_back(uploads.stream)?;
                self.upload(&mut uploads, launch, start)?;
                landing.filled.record(uploads.stream)?;
            }
            let mut queue = gpu.lock()?;
            match landing {
                Some(landing) => {
                    landing.filled.hold_back(queue.stream)?;
                    call!(cuMemcpyDtoDAsync_v2(self.address, start, self.bytes, queue.stream))?;
                }
                None => self.upload(&mut queue, launch, start)?,
            }
            for view in copied_inputs(launch, self.bytes).filter(|input| input.source.device.is_some()) {
                let target = start + view.offset as u64;
                call!(cuMemcpyDtoDAsync_v2(target, view.source.pointer as u64, view.bytes, queue.stream))?;
            }
            work(&queue)?;
            if let Some(landing) = landing {
                landing.vacated.record(queue.stream)?;
                self.landings.rotate_left(1);
            }
            Ok(queue)
        }
    }

    /// The copied inputs will lie at their offsets from `start`.
    fn fill_slots(&mut self, launch: &Launch, start: u64) {
        let Launch { entry, dims, states, tensors, .. } = *launch;
        let (workspace, (inputs, outputs)) = (launch.workspace as u64, tensors.split_at(entry.inputs.len()));
        let leading = [workspace + entry.result_bytes as u64, self.words_address()];
        // An output is a whole tensor or a result in the workspace, so it is aligned.
        let outputs = (entry.outputs.iter().zip(outputs))
            .map(|(info, output)| output.device.map_or(workspace + info.offset as u64, |_| output.pointer as u64));
        let addresses = states.iter().chain(inputs).map(|buffer| buffer.pointer as u64).chain(outputs);
        let sizes = dims.iter().copied().chain(entry.program.guards.iter().map(|guard| (guard.limit)(dims) as usize));
        let values = leading.into_iter().chain(addresses).chain(sizes.map(|size| size as u64));
        self.slots.iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
        for input in copied_inputs(launch, self.bytes) {
            self.slots[leading.len() + states.len() + input.position] = start + input.offset as u64;
        }
    }

    /// # Safety
    /// The device has room at `start` for the frame and the inputs, and the host's have the bytes that the dimensions give.
    unsafe fn upload(&self, queue: &mut Queue, launch: &Launch, start: u64) -> Result<()> {
        let slots = bytemuck::cast_slice(&self.slots);
        let header = [(0, slots), (slots.len(), bytemuck::cast_slice(launch.words))];
        let inputs = copied_inputs(launch, self.bytes)
            .filter(|input| input.source.device.is_none())
            .map(|input| (input.offset, unsafe { std::slice::from_raw_parts(input.source.pointer, input.bytes) }));
        unsafe { queue.upload(start, header.into_iter().chain(inputs)) }
    }
}

/// The host's inputs come first, so that they travel together, and then the device's misaligned views.
fn copied_inputs<'a>(launch: &'a Launch, frame_bytes: usize) -> impl Iterator<Item = Copied<'a>> {
    let inputs = launch.tensors[..launch.entry.inputs.len()].iter().enumerate();
    let from_host = inputs.clone().filter(|(_, input)| input.device.is_none());
    let misaligned =
        inputs.filter(|(_, input)| input.device.is_some() && !input.pointer.addr().is_multiple_of(BUFFER_ALIGNMENT));
    from_host.chain(misaligned).scan(frame_bytes, |end, (position, source)| {
        let (offset, bytes) = (*end, launch.entry.inputs[position].bytes(launch.dims));
        *end += bytes.next_multiple_of(ALIGNMENT);
        Some(Copied { position, source, offset, bytes })
    })
}
