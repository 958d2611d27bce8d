//! The steps of a generated method.

use super::tables::Sources;
use super::{Entry, Workspace};
use crate::argument::{Source, Target};
use crate::device::{Buffer, Device, Launch, Memory};
use crate::error::{Error, Result, error};
use crate::shape::{MAX_RANK, Shape};
use crate::{Element, View};
use tensor_kernels::Gather;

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
        Buffer::at(info.name, self.memory.pointer().wrapping_add(info.offset), D::id(D::context_of(&self.memory)))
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
        info.random_words.iter().for_each(|&word| words[word] = random.u32());
        states.iter().chain(tensors).try_for_each(|buffer| self.check_device(buffer))?;
        let mut sets_up = false;
        if let Some(setup) = info.program.setup {
            let [before, after] = Sources::around(setup, states, dims);
            sets_up = before.is_none() || before != self.sources;
            self.sources = after;
        }
        let launch = Launch {
            entry: info,
            workspace: self.memory.pointer(),
            dims,
            words,
            states,
            tensors,
            sets_up,
            #[cfg(any(unix, windows))]
            nanoseconds: self.recording.as_ref().map(|recording| &recording.nanoseconds[..]),
        };
        let outcome = unsafe { self.device.run::<BUFFERS>(&mut self.runner, launch) };
        #[cfg(any(unix, windows))]
        if let Some(recording) = &mut self.recording {
            recording.end_call(dims, matches!(outcome, Ok(None)));
        }
        if info.inspection.is_some() {
            self.inspected_dims.copy_from_slice(dims);
            self.has_intermediates = outcome.is_ok();
        }
        if let Some((guard, value)) = outcome? {
            return Err(info.failure(D::KIND, guard, value, dims));
        }
        self.random = random;
        Ok(())
    }

    /// # Safety
    /// The last call had these `dims`, succeeded, and left this result here, with this type and rank.
    #[inline(always)]
    pub unsafe fn view<S: Shape, T: Element>(&self, position: usize, dims: &[usize]) -> View<'_, S, T, D> {
        unsafe {
            View::new(
                self.output(position).pointer,
                E::info().outputs[position].shape(dims),
                D::context_of(&self.memory),
            )
        }
    }

    /// Fills everything with NaN, for tests that no kernel reads what none wrote.
    pub fn poison(&mut self) -> Result<()> {
        self.sources = None;
        // SAFETY: that is the whole allocation, and no view of it is alive.
        unsafe { self.memory.upload(0, &vec![0xff; self.bytes()]) }?;
        // A GPU's next inputs could otherwise arrive first.
        self.device.synchronize()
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
    error!(Device, "`{name}` and the workspace were made on different devices; make both from one, or from its clones")
}
