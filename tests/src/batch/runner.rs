//! Runs a compiled plan on a device, with buffers that are laid out as its storages say.

use super::{DIMS, backend, number};
use std::path::Path;
use std::time::{Duration, Instant};
use tensor_abi::{PANEL, WORDS};
use tensor_compiler::graph::{DType, Graph, Layout, Role, Storage};
use tensor_compiler::interpret::Tensors;
use tensor_compiler::plan::Plan;
use tensor_compiler::size::Size;
use tensor_core::__private::generated::{Compiled, Description, EntryInfo};
use tensor_core::__private::{Buffer, Memory};
use tensor_core::{Device, Entry, ErrorKind, Result, Workspace};

const MOST_BUFFERS: usize = 64;
/// After each buffer, to show a write beyond it.
const MARGIN: usize = 64;
/// As a float it is a NaN.
const POISON: u8 = 0xff;

thread_local!(static CURRENT: std::cell::Cell<Option<&'static EntryInfo>> = const { std::cell::Cell::new(None) });

/// The entry point that last ran on this thread.
enum Current {}

impl Entry for Current {}

// SAFETY: `Runner::load` describes the program from the plan that it was printed from.
unsafe impl Compiled for Current {
    const BYTES: usize = 0;

    fn info() -> &'static EntryInfo {
        CURRENT.get().unwrap()
    }

    fn descriptions() -> &'static [Description] {
        unreachable!("no plan or profile is asked for")
    }
}

pub struct Runner<'a> {
    graph: &'a Graph,
    plan: &'a Plan,
    info: &'static EntryInfo,
}

pub struct Timed {
    /// The time of the fastest call.
    pub least: Duration,
    pub outputs: Vec<Vec<u8>>,
}

pub fn buffer_count(graph: &Graph) -> usize {
    graph.storages.iter().map(|storage| storage.buffer + 1).fold(WORDS + 1, usize::max)
}

impl<'a> Runner<'a> {
    /// The plan that a batch in `folder` has under `name`.
    pub fn load(folder: &Path, name: &str, graph: &'a Graph, plan: &'a Plan) -> Runner<'a> {
        let (program, cuda) = backend::load(folder, name, graph, plan);
        let words = graph.storages.iter().filter(|own| own.buffer == WORDS).map(|own| own.offset / 4 + 1).max();
        let dims = ["B", "T"].map(|name| tensor_core::__private::generated::DimInfo { name, bound: 0 });
        assert!(buffer_count(graph) <= MOST_BUFFERS);
        let info = Box::leak(Box::new(EntryInfo {
            program,
            cuda,
            buffers: buffer_count(graph),
            words: words.unwrap_or(0),
            writes_words: true,
            arena_bytes: plan.arena_bytes,
            dims: Vec::from(dims).leak(),
            guard_messages: vec![""; plan.guards.len()].leak(),
            ..EntryInfo::EMPTY
        }));
        Runner { graph, plan, info }
    }

    /// Makes a workspace, and so compiles the kernels of a device that does that itself.
    pub fn compile<D: Device>(&self, device: &D) -> Result<()> {
        CURRENT.set(Some(self.info));
        Workspace::<Current, D>::new(device).map(drop)
    }

    /// Times a plan that has no bounded dimension and no words. `contents` gives the bytes of each storage that it reads.
    pub fn time<D: Device>(&self, device: &D, calls: usize, contents: impl Fn(&Storage) -> Vec<u8>) -> Result<Timed> {
        CURRENT.set(Some(self.info));
        let storages = &self.plan.storages[..self.graph.storages.len()];
        let allocate = |buffer| {
            let ends = storages.iter().filter(|storage| storage.buffer == buffer);
            device.allocate(ends.map(|storage| storage.offset + storage.bytes()).max().unwrap_or(0))
        };
        let memories: Vec<D::Memory> = (WORDS + 1..buffer_count(self.graph)).map(allocate).collect::<Result<_>>()?;
        let buffers: Vec<Buffer> = memories.iter().map(|memory| Buffer::of::<D>("", memory)).collect();
        let memory_of = |storage: &Storage| &memories[storage.buffer - WORDS - 1];
        let (outputs, inputs): (Vec<_>, Vec<_>) = storages.iter().partition(|storage| storage.role == Role::Output);
        let (mut ws, mut timed) =
            (Workspace::<Current, D>::new(device)?, Timed { least: Duration::MAX, outputs: Vec::new() });
        // SAFETY: each buffer holds its storages, whose sizes are constant.
        unsafe {
            for input in inputs {
                memory_of(input).upload(input.offset, &contents(input)[..input.bytes()])?;
            }
            for _ in 0..calls {
                device.synchronize()?;
                let start = Instant::now();
                ws.run::<MOST_BUFFERS>(&[1; DIMS], &mut [], &buffers, &[])?;
                device.synchronize()?;
                timed.least = timed.least.min(start.elapsed());
            }
            for output in outputs {
                let mut bytes = vec![0; output.bytes()];
                memory_of(output).read(output.offset, &mut bytes)?;
                timed.outputs.push(bytes);
            }
        }
        Ok(timed)
    }

    /// Whether the call failed, and every storage after it. The workspace and the results start as NaN.
    pub fn run<D: Device>(&self, device: &D, dims: &[usize; DIMS], given: &Tensors) -> (bool, Tensors) {
        CURRENT.set(Some(self.info));
        backend::prepare(self.plan, dims);
        let storages = &self.plan.storages[..self.graph.storages.len()];
        let mut images = vec![Vec::new(); buffer_count(self.graph)];
        for storage in storages {
            let end = storage.offset
                + number(&storage.layout.elements(&storage.shape), dims) as usize * storage.dtype.bytes();
            let image = &mut images[storage.buffer];
            image.resize(image.len().max(end + MARGIN), POISON);
            if let Some(values) = given.get(&storage.name) {
                image[storage.offset..end].fill(0);
                for (place, &value) in places(storage, dims).zip(values) {
                    let word = if storage.dtype.is_float() { (value as f32).to_bits() } else { value as i64 as u32 };
                    let word = if storage.dtype == DType::Bf16 { word >> 16 } else { word };
                    image[place.clone()].copy_from_slice(&word.to_le_bytes()[..place.len()]);
                }
            }
        }

        let mut after = images.clone();
        let memories: Vec<D::Memory> =
            images[WORDS + 1..].iter().map(|image| device.allocate(image.len()).unwrap()).collect();
        let buffers: Vec<Buffer> = memories.iter().map(|memory| Buffer::of::<D>("", memory)).collect();
        let mut words: Vec<u32> = bytemuck::pod_collect_to_vec(&images[WORDS][..4 * Current::info().words]);
        let mut ws = Workspace::<Current, D>::new(device).unwrap();
        ws.poison().unwrap();
        // SAFETY: each buffer holds its storages at these sizes, which the program's requirements allow.
        let outcome = unsafe {
            memories.iter().zip(&images[WORDS + 1..]).for_each(|(memory, image)| memory.upload(0, image).unwrap());
            let outcome = ws.run::<MOST_BUFFERS>(dims, &mut words, &buffers, &[]);
            memories.iter().zip(&mut after[WORDS + 1..]).for_each(|(memory, image)| memory.read(0, image).unwrap());
            outcome
        };
        after[WORDS][..4 * words.len()].copy_from_slice(bytemuck::cast_slice(&words));

        let mut found = Tensors::new();
        for storage in storages {
            let value = |place: std::ops::Range<usize>| {
                let bytes = &after[storage.buffer][place.clone()];
                images[storage.buffer][place].copy_from_slice(bytes);
                match storage.dtype {
                    DType::F32 => f64::from(bytemuck::pod_read_unaligned::<f32>(bytes)),
                    DType::U32 => f64::from(bytemuck::pod_read_unaligned::<u32>(bytes)),
                    DType::I32 => f64::from(bytemuck::pod_read_unaligned::<i32>(bytes)),
                    DType::U8 | DType::Bool => f64::from(bytes[0]),
                    DType::Bf16 => f32::from_le_bytes([0, 0, bytes[0], bytes[1]]).into(),
                }
            };
            found.insert(storage.name.clone(), places(storage, dims).map(value).collect());
        }
        assert!(images == after, "something was written between or beyond the tensors, on {device:?}");
        (outcome.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::OutOfRange, "{error}")).is_err(), found)
    }
}

/// The bytes of each element, in row-major order.
fn places(storage: &Storage, dims: &[usize]) -> impl Iterator<Item = std::ops::Range<usize>> {
    let (length, width) = (number(&Size::product(&storage.shape), dims) as usize, storage.dtype.bytes());
    let [row, taps] = [1, 2].map(|axis| number(&Size::product(storage.shape.iter().skip(axis)), dims) as usize);
    assert!(storage.role != Role::Temporary);
    (0..length).map(move |at| {
        let position = match &storage.layout {
            Layout::RowMajor => at,
            Layout::Panels(0) => (at / row / PANEL * row + at % row) * PANEL + at / row % PANEL,
            // The only such storage that a caller sees is a weight with its channels last.
            Layout::Nested(_) => at / row * row + at % taps * (row / taps) + at % row / taps,
            other => unreachable!("a caller's storage is not in {other:?}"),
        };
        let start = storage.offset + width * position;
        start..start + width
    })
}
