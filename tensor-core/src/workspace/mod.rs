//! The memory and state that the calls of one entry point share.

pub(crate) mod binding;
mod call;
mod solve;
mod tables;

use crate::Cpu;
#[cfg(not(target_os = "none"))]
use crate::checkpoint::{Contents, Saved, Section};
use crate::device::{Device, Memory, streams};
use crate::entry::Compiled;
use crate::error::{Result, fail};
use crate::intermediate::Intermediate;
#[cfg(not(target_os = "none"))]
use crate::plan::Plan;
#[cfg(any(unix, windows))]
use crate::profile::{Profile, Recording};
use crate::random::Rng;
use crate::tensor::zeroed_vec;
use alloc::string::ToString;
use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;
use tables::Sources;

/// The type that names an entry point, such as `net::MlpTrain` for `net::Mlp::train`.
///
/// Only `#[model]` implements it.
pub trait Entry: Compiled + 'static {}

/// Every temporary and result of the entry point `E`, in one allocation, and its random state.
///
/// `E` is inferred from the call that uses it, or named: `Workspace<net::MlpTrain>`.
pub struct Workspace<E, D: Device = Cpu> {
    device: D,
    runner: D::Runner,
    memory: D::Memory,
    /// Room for each input that has been given a view that is not contiguous.
    gathered: Vec<Option<D::Memory>>,
    random: Rng,
    /// With `#[inspect]`, the bounded sizes of the last call.
    inspected_dims: Vec<usize>,
    has_intermediates: bool,
    /// What the tables in its memory were computed from.
    sources: Option<Sources>,
    #[cfg(any(unix, windows))]
    recording: Option<Box<Recording>>,
    entry: PhantomData<fn() -> E>,
}

impl<E: Entry> Workspace<E> {
    /// Its [size](Self::bytes) on a `Cpu` with one thread, for a [`Ram`](crate::Ram).
    pub const BYTES: usize = E::BYTES.next_multiple_of(tensor_abi::ALIGNMENT);
}

impl<E: Entry, D: Device> Workspace<E, D> {
    /// A workspace with a stream of random numbers of its own. Among those that draw any, a device's first has the
    /// seed 0, and the others follow from the order in which they are made.
    ///
    /// On a GPU, this compiles the kernels or finds them in the cache.
    ///
    /// # Errors
    /// If the device has no memory for it, or fails.
    pub fn new(device: &D) -> Result<Self> {
        let memory = device.allocate(Self::bytes_on(device))?;
        // SAFETY: the memory has that size, and is kept beside the runner.
        let runner = unsafe { device.prepare(E::info(), memory.pointer()) }?;
        // One that draws nothing takes no stream, so that adding it to a program changes no other's numbers.
        let state = if E::info().random_words.is_empty() { 0 } else { device.streams().take() };
        Ok(Workspace {
            device: device.clone(),
            runner,
            memory,
            gathered: Vec::new(),
            random: Rng::with_seed(state),
            inspected_dims: E::info().inspection.map_or(Vec::new(), |_| vec![0; E::info().dims.len()]),
            has_intermediates: false,
            sources: None,
            #[cfg(any(unix, windows))]
            recording: None,
            entry: PhantomData,
        })
    }

    /// Restarts the random numbers that `dropout` and `rand` draw. A seed gives the same ones in any workspace of `E`.
    pub fn seed(&mut self, seed: u64) {
        self.random.seed(seed);
    }

    /// Brings into memory all that a call on this thread needs besides the model and the arguments: the workspace, some
    /// stack and, on Linux, the code. After this and [`Model::make_ready`](crate::Model::make_ready), a call on one
    /// thread takes no page fault, unless the system takes pages back.
    pub fn make_ready(&mut self) {
        self.memory.touch();
        crate::cpu::touch_stack_and_code(core::ptr::from_ref(E::info()).addr());
    }

    /// The size of its allocation: the arena, room for the results, and each thread's scratch
    /// or, on a GPU, room for inputs from the host. Room for gathering [`Strided`](crate::Strided) inputs is apart.
    pub fn bytes(&self) -> usize {
        Self::bytes_on(&self.device)
    }

    /// The kernels that a call runs on this device, with their generated code, and pictures of them and of the arena.
    #[cfg(not(target_os = "none"))]
    pub fn plan(&self) -> Plan {
        Plan::__new(E::info(), E::descriptions(), D::KIND)
    }

    /// Times each kernel of the calls that follow, until [`stop_profile`](Self::stop_profile). Their results are the same,
    /// but each kernel waits for the one before it, so small calls take longer.
    #[cfg(any(unix, windows))]
    pub fn start_profile(&mut self) {
        self.recording = Some(Self::empty_recording());
    }

    /// The profile of the calls that succeeded since [`start_profile`](Self::start_profile). Without that, it covers none.
    #[cfg(any(unix, windows))]
    pub fn stop_profile(&mut self) -> Profile {
        self.recording.take().unwrap_or_else(Self::empty_recording).finish()
    }

    /// A copy of what the variable `name` held in the last call that ran, even if a check then stopped it.
    ///
    /// The entry point needs `#[inspect]` or `#[check(..)]`. A variable that holds several tensors in turn, as in
    /// a loop or a block that is called twice, has them as `h.0`, `h.1` and so on.
    ///
    /// # Errors
    /// If the entry point has neither attribute, has no such name or has not run, or if the copy fails.
    pub fn intermediate(&self, name: &str) -> Result<Intermediate> {
        let info = E::info().intermediate(name)?;
        if !self.has_intermediates {
            fail!(Key, "`{name}` has no value yet; call `{}` with this workspace first", E::info().name);
        }
        let shape: Vec<usize> = info.sizes.iter().map(|extent| extent.size(&self.inspected_dims)).collect();
        let mut values: Vec<f32> = zeroed_vec(&shape)?;
        // SAFETY: the plan has room there for the shape at the bounds, and only a call writes it.
        unsafe { self.memory.read(E::info().result_bytes + info.offset, bytemuck::cast_slice_mut(&mut values)) }?;
        Ok(Intermediate { shape, values, line: info.line })
    }

    /// The names that [`intermediate`](Self::intermediate) takes, in the order in which the model binds them.
    pub fn intermediate_names(&self) -> impl Iterator<Item = &'static str> + use<E, D> {
        E::info().inspection.into_iter().flat_map(|own| own.intermediates).map(|own| own.name)
    }

    #[cfg(any(unix, windows))]
    fn empty_recording() -> Box<Recording> {
        Box::new(Recording::new(E::info().name, &E::descriptions()[D::KIND as usize]))
    }

    fn bytes_on(device: &D) -> usize {
        E::info().result_bytes + device.working_bytes(E::info())
    }
}

const RANDOM_ENTRY: &str = "random_state";

// SAFETY: it has no items.
#[cfg(not(target_os = "none"))]
unsafe impl<E: Entry, D: Device> Saved for Workspace<E, D> {
    fn kind(&self) -> &'static str {
        "workspace"
    }

    fn contents(&self) -> Contents<'_> {
        let metadata = vec![(RANDOM_ENTRY.into(), streams::first_ranks_state(self.random.get_seed()).to_string())];
        Contents { owner: "Workspace".into(), metadata, ..Contents::default() }
    }

    fn check(&self, section: &Section) -> Result<()> {
        section.required::<u64>(RANDOM_ENTRY).map(drop)
    }

    fn adopt(&mut self, section: &Section) -> Result<()> {
        section.required(RANDOM_ENTRY).map(|state| self.seed(streams::own_state(state)))
    }
}

impl<E: Entry, D: Device> fmt::Debug for Workspace<E, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Workspace({} bytes for {} on {:?})", self.bytes(), E::info().name, self.device)
    }
}
