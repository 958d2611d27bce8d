use crate::argument::{Buffer, Source, Target};
use crate::checkpoint::{Contents, Saved, Section};
use crate::device::{Device, Launch, Memory};
use crate::entry::{Entry, Plan};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::inspection::Intermediate;
use crate::profile::{Profile, Recording};
use crate::shape::{MAX_RANK, Shape};
use crate::view::zeroed_vec;
use crate::{Cpu, Element, View};
use std::fmt;
use std::marker::PhantomData;
use tensor_kernels::Gather;

/// Every temporary and result of the entry point `E`, in one allocation, and its random state.
///
/// `E` is inferred from the call that uses it, or named: `Workspace<net::MlpTrain>`.
pub struct Workspace<E, D: Device = Cpu> {
    device: D,
    runner: D::Runner,
    memory: D::Memory,
    /// Room for each input that has been given a view that is not contiguous.
    gathered: Vec<Option<D::Memory>>,
    random: fastrand::Rng,
    /// With `#[inspect]`, the bounded sizes of the last call.
    inspected_dims: Vec<usize>,
    has_intermediates: bool,
    recording: Option<Box<Recording>>,
    entry: PhantomData<fn() -> E>,
}

impl<E: Entry, D: Device> Workspace<E, D> {
    /// A workspace with the seed 0. On a GPU, this compiles the kernels or finds them in the cache.
    ///
    /// # Errors
    /// If the device has no memory for it, or fails.
    pub fn new(device: &D) -> Result<Self> {
        let memory = device.allocate(Self::bytes_on(device))?;
        // SAFETY: the memory has that size, and is kept beside the runner.
        let runner = unsafe { device.prepare(E::info(), memory.pointer()) }?;
        Ok(Workspace {
            device: device.clone(),
            runner,
            memory,
            gathered: Vec::new(),
            random: fastrand::Rng::with_seed(0),
            inspected_dims: E::info().inspection.map_or(Vec::new(), |_| vec![0; E::info().dims.len()]),
            has_intermediates: false,
            recording: None,
            entry: PhantomData,
        })
    }

    /// Restarts the random numbers that `dropout` and `rand` draw.
    pub fn seed(&mut self, seed: u64) {
        self.random.seed(seed);
    }

    /// The size of its allocation: the arena, room for the results, and each thread's scratch
    /// or, on a GPU, room for inputs from the host. Room for gathering [`Strided`](crate::Strided) inputs is apart.
    pub fn bytes(&self) -> usize {
        Self::bytes_on(&self.device)
    }

    /// The kernels that a call runs.
    pub fn plan(&self) -> Plan {
        Plan(E::info())
    }

    /// Times each kernel of the calls that follow, until [`stop_profile`](Self::stop_profile). Their results are the same,
    /// but each kernel waits for the one before it, so small calls take longer.
    pub fn start_profile(&mut self) {
        self.recording = Some(Box::new(Recording::new(E::info())));
    }

    /// The profile of the calls that succeeded since [`start_profile`](Self::start_profile). Without that, it covers none.
    pub fn stop_profile(&mut self) -> Profile {
        self.recording.take().map_or_else(|| Recording::new(E::info()), |recording| *recording).finish()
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
        unsafe { self.memory.read(info.offset, bytemuck::cast_slice_mut(&mut values)) }?;
        Ok(Intermediate { shape, values, line: info.line })
    }

    /// The names that [`intermediate`](Self::intermediate) takes, in the order in which the model binds them.
    pub fn intermediate_names(&self) -> impl Iterator<Item = &'static str> + use<E, D> {
        E::info().inspection.into_iter().flat_map(|own| own.intermediates).map(|own| own.name)
    }

    fn bytes_on(device: &D) -> usize {
        E::info().bytes + device.scratch_bytes(E::info())
    }

    #[inline(always)]
    fn check_device(&self, buffer: &Buffer) -> Result<()> {
        if buffer.device.is_some() && buffer.device != D::id(self.device.context()) {
            return Err(foreign(buffer.name));
        }
        Ok(())
    }

    /// # Safety
    /// `gather` packs the elements at `source`, which are no more than this input's bounds allow.
    unsafe fn gather(&mut self, position: usize, source: Buffer, gather: &Gather) -> Result<Buffer> {
        self.check_device(&source)?;
        let inputs = E::info().inputs;
        self.gathered.resize_with(inputs.len(), || None);
        let room = match &mut self.gathered[position] {
            Some(room) => room,
            empty => empty.insert(self.device.allocate(inputs[position].most_bytes)?),
        };
        unsafe { room.fill(0, source, gather) }.map(|()| Buffer::of::<D>(source.name, room))
    }
}

#[cold]
fn foreign(name: &str) -> Error {
    let message =
        format!("`{name}` and the workspace were made on different devices; make both from one, or from its clones");
    Error::new(ErrorKind::Device, message)
}

/// The steps of a generated method.
#[doc(hidden)]
impl<E: Entry, D: Device> Workspace<E, D> {
    /// Where the kernels read an input.
    ///
    /// # Safety
    /// `buffer` is that of `source`, which `bind` has accepted for this position.
    #[inline(always)]
    pub unsafe fn input(&mut self, position: usize, source: &impl Source, buffer: Buffer) -> Result<Buffer> {
        match source.gather() {
            Some(gather) => unsafe { self.gather(position, buffer, &gather) },
            None => Ok(buffer),
        }
    }

    #[inline(always)]
    pub fn output(&self, position: usize) -> Buffer {
        let info = &E::info().outputs[position];
        Buffer {
            name: info.name,
            pointer: self.memory.pointer().wrapping_add(info.offset),
            device: D::id(self.memory.context()),
        }
    }

    #[inline(always)]
    pub fn output_into(&self, position: usize, dims: &[usize], out: &mut (impl Target + ?Sized)) -> Result<Buffer> {
        let info = &E::info().outputs[position];
        out.target(info.name, &info.shape::<[usize; MAX_RANK]>(dims)[..info.sizes.len()])
    }

    /// # Safety
    /// `dims` came from `bind` on these `tensors`, and the rest is in the order that the entry point
    /// was compiled for. Whatever it writes is borrowed exclusively.
    #[inline(always)]
    pub unsafe fn run<const BUFFERS: usize>(
        &mut self,
        dims: &[usize],
        words: &mut [u32],
        states: &[Buffer],
        tensors: &[Buffer],
    ) -> Result<()> {
        let (info, mut random) = (E::info(), self.random.clone());
        info.random_words.iter().for_each(|&word| words[word] = random.u32(..));
        states.iter().chain(tensors).try_for_each(|buffer| self.check_device(buffer))?;
        let nanoseconds = self.recording.as_ref().map(|recording| &recording.nanoseconds[..]);
        let launch =
            Launch { entry: info, workspace: self.memory.pointer(), dims, words, states, tensors, nanoseconds };
        let outcome = unsafe { self.device.run::<BUFFERS>(&mut self.runner, launch) };
        if let Some(recording) = &mut self.recording {
            recording.end_call(dims, matches!(outcome, Ok(None)));
        }
        if info.inspection.is_some() {
            self.inspected_dims.copy_from_slice(dims);
            self.has_intermediates = outcome.is_ok();
        }
        if let Some((guard, value)) = outcome? {
            return Err(info.failure(guard, value, dims));
        }
        self.random = random;
        Ok(())
    }

    /// # Safety
    /// The last call had these `dims`, succeeded, and left this result here, with this type and rank.
    #[inline(always)]
    pub unsafe fn view<S: Shape, T: Element>(&self, position: usize, dims: &[usize]) -> View<'_, S, T, D> {
        unsafe {
            View::new(self.output(position).pointer, E::info().outputs[position].shape(dims), self.memory.context())
        }
    }

    /// Fills everything with NaN, for tests that no kernel reads what none wrote.
    pub fn poison(&mut self) -> Result<()> {
        // SAFETY: that is the whole allocation, and no view of it is alive.
        unsafe { self.memory.upload(0, &vec![0xff; self.bytes()]) }
    }
}

const RANDOM_ENTRY: &str = "random_state";

// SAFETY: it has no items.
unsafe impl<E: Entry, D: Device> Saved for Workspace<E, D> {
    fn kind(&self) -> &'static str {
        "workspace"
    }

    fn contents(&self) -> Contents<'_> {
        let metadata = vec![(RANDOM_ENTRY.into(), self.random.get_seed().to_string())];
        Contents { owner: "Workspace".into(), metadata, ..Contents::default() }
    }

    fn check(&self, section: &Section) -> Result<()> {
        section.required::<u64>(RANDOM_ENTRY).map(drop)
    }

    fn adopt(&mut self, section: &Section) -> Result<()> {
        section.required(RANDOM_ENTRY).map(|state| self.seed(state))
    }
}

impl<E: Entry, D: Device> fmt::Debug for Workspace<E, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Workspace({} bytes for {} on {:?})", self.bytes(), E::info().name, self.device)
    }
}
