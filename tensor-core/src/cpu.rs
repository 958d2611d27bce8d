use crate::argument::Buffer;
use crate::device::{Backend, Device, DeviceId, HostReadable, Launch, Location, Memory};
use crate::entry::EntryInfo;
use crate::error::{Result, fail};
use std::alloc::{self, Layout};
use std::fmt;
use std::ptr::NonNull;
use std::sync::{Arc, Weak};
use tensor_kernels::{Frame, Gather, Isa, Pool};

const ALIGNMENT: usize = 64;
/// What the system's allocator gives at no extra cost.
const SMALL_ALIGNMENT: usize = 16;

/// This machine's processor, with a pool of threads and the best instruction set that it has.
///
/// Results do not depend on the number of threads. Clones share the pool. Calls that overlap divide
/// its threads between them, and one that finds none idle runs on its own thread.
#[derive(Clone)]
pub struct Cpu {
    owner: Owner,
    isa: Isa,
    pool: Arc<Pool>,
}

impl Cpu {
    /// Uses every core that this process may run on.
    pub fn new() -> Cpu {
        Cpu::with_threads(std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// Uses `threads` threads, counting the caller's, and at least that one.
    pub fn with_threads(threads: usize) -> Cpu {
        Cpu::with_isa(threads, Isa::best())
    }

    #[doc(hidden)]
    pub fn with_isa(threads: usize, isa: Isa) -> Cpu {
        let pool = Arc::new(Pool::new(threads));
        Cpu { owner: Owner { id: DeviceId::fresh(), pool: Arc::downgrade(&pool) }, isa, pool }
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

    /// `AVX-512`, `AVX2`, `NEON` or `portable`.
    pub fn instruction_set(&self) -> &'static str {
        self.isa.name()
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

/// What memory remembers of its `Cpu`.
#[derive(Clone)]
pub struct Owner {
    id: DeviceId,
    /// For large copies. Small memory leaves it empty, so that making a small tensor writes nothing shared.
    pool: Weak<Pool>,
}

impl Owner {
    /// # Safety
    /// As for `Gather::run`.
    unsafe fn gather(&self, source: *const u8, gather: &Gather, target: *mut u8) {
        let pool = if gather.bytes() >= Gather::SHARED_BYTES { self.pool.upgrade() } else { None };
        unsafe { gather.run(source, target, Isa::best(), pool.as_deref()) }
    }
}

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

    #[inline]
    fn allocate(&self, bytes: usize) -> Result<CpuMemory> {
        let Some(start) = layout_for(bytes).and_then(zeroed) else {
            fail!(OutOfMemory, "cannot allocate {bytes} bytes")
        };
        let mut pool = Weak::new();
        if bytes >= Gather::SHARED_BYTES {
            pool = self.owner.pool.clone();
            #[cfg(target_os = "linux")]
            prefer_huge_pages(start.as_ptr(), bytes);
        }
        Ok(CpuMemory { start, bytes, owner: Owner { id: self.owner.id, pool } })
    }

    fn scratch_bytes(&self, entry: &EntryInfo) -> usize {
        self.threads() * entry.program.scratch_floats * size_of::<f32>()
    }

    unsafe fn prepare(&self, _: &EntryInfo, _: *mut u8) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    unsafe fn run<const BUFFERS: usize>(&self, (): &mut (), launch: Launch) -> Result<Option<(usize, u32)>> {
        let Launch { entry, workspace, dims, words, states, tensors, nanoseconds } = launch;
        let mut buffers = [workspace; BUFFERS];
        buffers[1] = words.as_mut_ptr().cast();
        buffers[2..]
            .iter_mut()
            .zip(states.iter().chain(tensors))
            .for_each(|(pointer, buffer)| *pointer = buffer.pointer);
        let frame = Frame { buffers: &buffers, dims, scratch: workspace.wrapping_add(entry.bytes).cast() };
        // SAFETY: the caller vouches for the buffers, and a workspace ends with `scratch_bytes`.
        Ok(unsafe {
            match nanoseconds {
                None => entry.program.run(&frame, self.isa, &self.pool),
                Some(nanoseconds) => entry.program.run_timed(&frame, self.isa, &self.pool, nanoseconds),
            }
        })
    }
}

/// Never empty.
#[inline]
fn layout_for(bytes: usize) -> Option<Layout> {
    // Padded to be aligned by hand: at a small alignment the system hands out zero pages without touching them.
    let size = if bytes < ALIGNMENT {
        bytes.max(1).next_multiple_of(SMALL_ALIGNMENT)
    } else {
        bytes.checked_add(ALIGNMENT)?
    };
    Layout::from_size_align(size, if bytes < ALIGNMENT { SMALL_ALIGNMENT } else { 1 }).ok()
}

#[inline]
fn zeroed(layout: Layout) -> Option<NonNull<u8>> {
    // SAFETY: `layout_for` gave the layout, so it is not empty.
    unsafe {
        if layout.size() > ALIGNMENT {
            return NonNull::new(alloc::alloc_zeroed(layout));
        }
        // `calloc` skips the thread's cache of small blocks. `black_box` keeps the compiler from bringing it back.
        let start = NonNull::new(std::hint::black_box(alloc::alloc(layout)))?;
        start.write_bytes(0, layout.size());
        Some(start)
    }
}

/// With small pages, a kernel that streams through memory waits on address translation.
#[cfg(target_os = "linux")]
fn prefer_huge_pages(start: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = start.align_offset(HUGE_PAGE);
    let length = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: the range is inside the allocation. It is only advice, so a refusal does no harm.
        unsafe { libc::madvise(start.add(skipped).cast(), length, libc::MADV_HUGEPAGE) };
    }
}

pub struct CpuMemory {
    start: NonNull<u8>,
    bytes: usize,
    owner: Owner,
}

// SAFETY: it owns plain bytes, as a `Vec<u8>` does.
unsafe impl Send for CpuMemory {}
unsafe impl Sync for CpuMemory {}

impl Memory for CpuMemory {
    #[inline]
    fn pointer(&self) -> *mut u8 {
        let mask = if self.bytes < ALIGNMENT { 0 } else { ALIGNMENT - 1 };
        self.start.as_ptr().map_addr(|address| (address + mask) & !mask)
    }

    unsafe fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        unsafe { self.pointer().add(offset).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    #[inline]
    unsafe fn upload(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        unsafe { self.pointer().add(offset).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    unsafe fn clear(&self, bytes: usize) -> Result<()> {
        unsafe { self.pointer().write_bytes(0, bytes) };
        Ok(())
    }

    unsafe fn fill(&self, offset: usize, source: Buffer, gather: &Gather) -> Result<()> {
        unsafe { self.owner.gather(source.pointer, gather, self.pointer().add(offset)) };
        Ok(())
    }
}

impl Drop for CpuMemory {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `allocate` got `start` with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), layout_for(self.bytes).unwrap_unchecked()) }
    }
}
