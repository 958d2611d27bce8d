//! The weighted mean of the ranks' gradients: by MPI on the host, and by NCCL on GPUs.

use super::broadcast::describe_tensor;
use super::{Call, ProcessGroup};
#[cfg(feature = "cuda")]
use crate::cuda::{Communicator, CudaMemory};
use crate::device::{Location, Memory};
use crate::error::Result;
use crate::{Gradients, Model};
use std::hash::{DefaultHasher, Hash, Hasher};

impl ProcessGroup {
    /// Replaces `gradients` on every rank with their mean, weighted by each rank's `samples`, and returns the sum of
    /// those. If each loss is a mean over its rank's samples, that is the gradient of the mean over them all.
    ///
    /// A rank with no batch passes 0, and whatever its gradients hold is ignored. It allocates nothing, except that the
    /// first call on a GPU starts NCCL. It returns once the exchange has ended, on a GPU too.
    ///
    /// # Errors
    /// If the ranks differ in their trained parameters or kind of device, are out of step, or cannot load NCCL. Nothing
    /// changes then. A device or network that fails during the exchange ends the job.
    pub fn average_gradients<M: Model>(&self, gradients: &mut Gradients<M>, samples: usize) -> Result<usize> {
        let hash = gradients.layout_hash.unwrap_or_else(|| layout_hash(gradients));
        gradients.layout_hash = Some(hash);
        let answers = self.roll_call(Call::AverageGradients, hash, samples as u64)?;
        let (total, agree) = (answers.values().fold(0, u64::saturating_add) as usize, answers.hashes_agree());
        drop(answers);
        if !agree {
            self.compare(Call::AverageGradients, "their gradients", &describe_layout(gradients))?;
        }
        if total == 0 {
            gradients.zero()?;
        } else if self.exchanges {
            self.weighted_sum(gradients, (samples as f64 / total as f64) as f32)?;
        }
        Ok(total)
    }

    fn weighted_sum<M: Model>(&self, gradients: &mut Gradients<M>, weight: f32) -> Result<()> {
        let (memory, floats) = (gradients.memory(), Gradients::<M>::bytes() / size_of::<f32>());
        if floats == 0 {
            return Ok(());
        }
        #[cfg(feature = "cuda")]
        if let Some(memory) = (memory as &dyn std::any::Any).downcast_ref::<CudaMemory>() {
            let nccl = self.communicator(memory)?;
            // SAFETY: the memory has that many floats, and is borrowed exclusively. `or_abort` returns an error only
            // to a lone rank, which then aborts NCCL.
            return self.or_abort(unsafe { nccl.weighted_sum(memory, floats, weight) }).inspect_err(|_| nccl.abort());
        }
        assert!(<M::Device as Location>::IS_HOST);
        // SAFETY: the host has that many floats there, aligned, and they are borrowed exclusively.
        let values = unsafe { std::slice::from_raw_parts_mut(memory.pointer().cast::<f32>(), floats) };
        let mut bucket = self.bucket.borrow_mut();
        let bucket: &mut [f32] = bytemuck::cast_slice_mut(&mut bucket);
        for sums in values.chunks_mut(bucket.len()) {
            let terms = &mut bucket[..sums.len()];
            if weight == 0.0 {
                // Multiplying would keep a NaN.
                terms.fill(0.0);
            } else {
                terms.iter_mut().zip(&*sums).for_each(|(term, value)| *term = weight * value);
            }
            self.engine.sum_floats(terms, sums);
        }
        Ok(())
    }

    /// The first call connects the ranks' GPUs, and does so on all of them or none.
    #[cfg(feature = "cuda")]
    fn communicator(&self, memory: &CudaMemory) -> Result<&Communicator> {
        if let Some(connected) = self.nccl.get() {
            return Ok(connected);
        }
        let prepared = Communicator::prepare(memory)
            .and_then(|nccl| Ok((if self.rank() == 0 { nccl.new_address()? } else { [0; _] }, nccl)));
        let complaint = prepared.as_ref().err().map(|cause| format!("on rank {}, {cause}", self.rank()));
        self.hear_complaints(Call::AverageGradients, complaint)?;
        let (mut address, mut nccl) = prepared?;
        self.engine.broadcast(0, &mut address);
        self.or_abort(nccl.connect(address, self.rank(), self.world_size()))?;
        Ok(self.nccl.get_or_init(|| nccl))
    }
}

/// Hashes all that `describe_layout` says, without allocating.
fn layout_hash<M: Model>(gradients: &Gradients<M>) -> u64 {
    let mut hasher = DefaultHasher::new();
    <M::Device as Location>::IS_HOST.hash(&mut hasher);
    for slot in M::info().trained() {
        (slot.key, slot.shape, slot.encoding(gradients.memory()), slot.offset).hash(&mut hasher);
    }
    hasher.finish()
}

/// The ranks sum their allocations float by float, so they must agree on where each element lies.
fn describe_layout<M: Model>(gradients: &Gradients<M>) -> Vec<String> {
    let device = if <M::Device as Location>::IS_HOST { "them on the CPU" } else { "them on a GPU" };
    let tensors = M::info().trained().map(|slot| describe_tensor(slot.key, slot));
    let places = M::info().trained().map(|slot| {
        format!("`{}` encoded as {:?} at byte {}", slot.key, slot.encoding(gradients.memory()), slot.offset)
    });
    [device.into()].into_iter().chain(tensors).chain(places).collect()
}
