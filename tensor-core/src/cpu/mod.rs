//! The device that runs kernels on this machine's threads.

mod memory;
mod pages;
mod ram;

pub(crate) use pages::touch_stack_and_code;
pub use ram::{NoHeap, Ram};

use crate::device::streams::Streams;
use crate::device::{Backend, Device, DeviceId, HostReadable, Launch, Location, Sealed};
use crate::entry::EntryInfo;
use crate::error::{Result, fail};
use core::fmt;
use memory::{CpuMemory, Owner};
use tensor_abi::WORDS;
use tensor_kernels::generated::Program;
use tensor_kernels::{Frame, Gather, Isa, Pool};

#[cfg(any(unix, windows))]
type SharedPool = alloc::sync::Arc<Pool>;
#[cfg(not(any(unix, windows)))]
type SharedPool = Pool;

/// This machine's processor, with a pool of threads and the best instruction set that it has.
///
/// Results do not depend on the number of threads. Clones share the pool. Calls that overlap divide
/// its threads between them, and one that finds none idle runs on its own thread. A thread whose core other
/// programs want stands back until they have done. After a `fork`, the child's calls run on their own threads.
#[derive(Clone)]
pub struct Cpu {
    owner: Owner,
    isa: Isa,
    pool: SharedPool,
    ram: Option<&'static dyn ram::Region>,
    streams: Streams,
}

impl Cpu {
    /// Uses every core that this process may run on. In WebAssembly and without an operating system, there is one.
    pub fn new() -> Cpu {
        #[cfg(any(unix, windows))]
        return Cpu::with_threads(std::thread::available_parallelism().map_or(1, usize::from));
        #[cfg(not(any(unix, windows)))]
        Cpu::with_threads(1)
    }

    /// Uses one thread, and takes the memory of its models, tensors and workspaces from `ram`, and not from the heap.
    pub fn with_ram<const BYTES: usize>(ram: &'static Ram<BYTES>) -> Cpu {
        Cpu { ram: Some(ram), ..Cpu::with_threads(1) }
    }

    /// Uses `threads` threads, counting the caller's, and at least that one. It starts at most 1,024.
    pub fn with_threads(threads: usize) -> Cpu {
        // A thread that starts when the process has run out of memory mappings aborts it.
        Cpu::of(Pool::new(threads.min(1024)), Isa::best())
    }

    /// Tests use this `Cpu`, which divides a call among all of its threads, however busy the machine is.
    #[doc(hidden)]
    pub fn with_isa(threads: usize, isa: Isa) -> Cpu {
        Cpu::of(Pool::always_dividing(threads), isa)
    }

    fn of(pool: Pool, isa: Isa) -> Cpu {
        let pool = SharedPool::from(pool);
        Cpu { owner: Owner::new(&pool), isa, pool, ram: None, streams: Streams::default() }
    }

    /// How many threads a large call uses.
    pub fn threads(&self) -> usize {
        self.pool.threads()
    }

    /// Runs two independent parts of a request side by side, and gives both results. It allocates nothing.
    ///
    /// `second` runs on one of the pool's threads, or after `first` if none can be spared, so neither may wait
    /// for the other. Calls inside them divide the remaining threads. A panic in either resumes here.
    pub fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        self.pool.join(first, second)
    }

    /// `AVX-512`, `AVX2`, `NEON`, `SIMD128` or `portable`.
    pub fn instruction_set(&self) -> &'static str {
        self.isa.name()
    }

    /// `bytes` as memory of this device, if they are aligned. Nothing may write it.
    pub(crate) fn borrow(&self, bytes: &'static [u8]) -> Option<CpuMemory> {
        let is_aligned = bytes.as_ptr().addr().is_multiple_of(tensor_abi::ALIGNMENT);
        is_aligned.then(|| CpuMemory::lent(&self.owner, core::ptr::NonNull::from(bytes).cast(), bytes.len()))
    }
}

impl Default for Cpu {
    fn default() -> Cpu {
        Cpu::new()
    }
}

impl fmt::Debug for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Cpu")
            .field("threads", &self.threads())
            .field("instruction_set", &self.instruction_set())
            .finish()
    }
}

impl Device for Cpu {
    #[inline]
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

impl Sealed for Cpu {}

impl Location for Cpu {
    type Context = Owner;

    #[inline]
    fn id(owner: &Owner) -> Option<DeviceId> {
        Some(owner.id)
    }

    unsafe fn gather(owner: &Owner, source: *const u8, gather: &Gather, target: *mut u8) -> Result<()> {
        unsafe { owner.gather(source, gather, target) };
        Ok(())
    }
}

impl HostReadable for Cpu {}

impl Backend for Cpu {
    const KIND: tensor_abi::Backend = tensor_abi::Backend::Cpu;

    type Memory = CpuMemory;
    type Runner = ();

    #[inline]
    fn context(&self) -> &Owner {
        &self.owner
    }

    #[inline]
    fn context_of(memory: &CpuMemory) -> &Owner {
        &memory.owner
    }

    fn streams(&self) -> &Streams {
        &self.streams
    }

    #[inline]
    fn allocate(&self, bytes: usize) -> Result<CpuMemory> {
        match self.ram.map(|ram| ram.take(bytes)) {
            None => CpuMemory::new(&self.owner, bytes),
            Some(Some(start)) => Ok(CpuMemory::lent(&self.owner, start, bytes)),
            Some(None) => fail!(OutOfMemory, "the `Ram` has no room for {bytes} more bytes"),
        }
    }

    fn working_bytes(&self, entry: &EntryInfo) -> usize {
        entry.arena_bytes + self.threads() * entry.program.scratch_bytes
    }

    unsafe fn prepare(&self, _: &EntryInfo, _: *mut u8) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    unsafe fn run<const BUFFERS: usize>(&self, (): &mut (), launch: Launch) -> Result<Option<(usize, u32)>> {
        let Launch { entry, workspace, dims, words, states, tensors, sets_up, .. } = launch;
        let arena = workspace.wrapping_add(entry.result_bytes);
        let mut buffers = [arena; BUFFERS];
        buffers[WORDS] = words.as_mut_ptr().cast();
        buffers[WORDS + 1..]
            .iter_mut()
            .zip(states.iter().chain(tensors))
            .for_each(|(pointer, buffer)| *pointer = buffer.pointer);
        let frame = Frame { buffers: &buffers, dims, scratch: arena.wrapping_add(entry.arena_bytes) };
        // SAFETY: the caller vouches for the buffers and the tables, and a workspace ends with `working_bytes`.
        let run = |program: &Program| unsafe {
            #[cfg(any(unix, windows))]
            if let Some(nanoseconds) = launch.nanoseconds {
                return program.run_timed(&frame, self.isa, &self.pool, nanoseconds);
            }
            program.run(&frame, self.isa, &self.pool)
        };
        if let Some(setup) = entry.program.setup.filter(|_| sets_up) {
            run(&setup.program);
        }
        Ok(run(&entry.program))
    }
}
