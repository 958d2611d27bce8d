//! One parameter or buffer: where it lies, how it starts, and its elements in PyTorch's order.

mod pieces;

pub(crate) use pieces::PIECE;

use crate::device::Memory;
use crate::element::ElementKind;
use crate::error::Result;
use std::f64::consts::TAU;

#[derive(Clone, Copy)]
pub struct Slot {
    pub key: &'static str,
    pub shape: &'static [usize],
    pub element: ElementKind,
    /// Whether `[N, rest..]` is stored as `[ceil(N / 16), rest.., 16]`, padded with zeros.
    pub packed: bool,
    pub offset: usize,
    pub init: Init,
    /// A row that starts at zero whatever `init` says.
    pub zero_row: Option<usize>,
    pub role: SlotRole,
}

#[derive(Clone, Copy)]
pub enum Init {
    /// From the first to the second. Equal ends give a constant.
    Uniform(f32, f32),
    /// With this mean and standard deviation.
    Normal(f32, f32),
    /// The part of that distribution from the third to the fourth.
    TruncatedNormal(f32, f32, f32, f32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SlotRole {
    Trained,
    Frozen,
    Buffer,
    Transient,
    /// A `u32` that counts a cache's rows.
    CacheLength,
    /// What lies beyond the length is never read.
    CacheRows,
}

impl SlotRole {
    pub(crate) fn is_saved(self) -> bool {
        matches!(self, SlotRole::Trained | SlotRole::Frozen | SlotRole::Buffer)
    }
}

/// The methods move elements as one word each, in row-major order.
impl Slot {
    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// One number about this slot, such as its count of steps, at the byte `offset` of another allocation.
    pub(crate) fn scalar_at(&self, offset: usize) -> Slot {
        Slot { shape: &[], packed: false, offset, ..*self }
    }

    pub(crate) fn initial_words(&self, random: &mut fastrand::Rng) -> Vec<u32> {
        let mut draw = || match self.init {
            Init::Uniform(low, high) if low == high => f64::from(low),
            Init::Uniform(low, high) => f64::from(low) + (f64::from(high) - f64::from(low)) * random.f64(),
            Init::Normal(mean, std) => {
                let radius = (-2.0 * (1.0 - random.f64()).ln()).sqrt();
                f64::from(mean) + f64::from(std) * radius * (TAU * random.f64()).cos()
            }
            Init::TruncatedNormal(mean, std, low, high) => {
                truncated_normal([mean, std, low, high].map(f64::from), random)
            }
        };
        let is_zero = |position: usize| self.zero_row.is_some_and(|row| position / (self.len() / self.shape[0]) == row);
        let numbers = (0..self.len()).map(|position| if is_zero(position) { 0.0 } else { draw() });
        numbers.map(|number| self.element.encode(number).expect("the macro checks constants")).collect()
    }

    /// Writes its first contents again. A constant takes no allocation.
    ///
    /// # Safety
    /// As for `write`.
    pub(crate) unsafe fn restart(&self, memory: &dyn Memory) -> Result<()> {
        let (low, size) = match self.init {
            Init::Uniform(low, high) if low == high && !self.packed => (low, self.element.bytes()),
            _ => return unsafe { self.write(memory, &self.initial_words(&mut fastrand::Rng::with_seed(0))) },
        };
        let word = self.element.encode(low.into()).expect("the macro checks constants");
        let words = [if size == 1 { word * 0x0101_0101 } else { word }; 4096];
        let (filler, bytes) = (bytemuck::cast_slice::<u32, u8>(&words), self.len() * size);
        let mut starts = (0..bytes).step_by(filler.len());
        starts.try_for_each(|start| unsafe {
            memory.upload(self.offset + start, &filler[..filler.len().min(bytes - start)])
        })
    }

    /// # Safety
    /// `memory` has this slot, and nothing writes it meanwhile.
    pub(crate) unsafe fn read(&self, memory: &dyn Memory) -> Result<Vec<u32>> {
        let mut words = vec![0; self.len()];
        let sink = |first: usize, run: &[u32]| {
            words[first..][..run.len()].copy_from_slice(run);
            Ok(())
        };
        unsafe { self.read_into(memory, sink) }.map(|()| words)
    }

    /// # Safety
    /// `memory` has this slot, and nothing else uses it meanwhile.
    pub(crate) unsafe fn write(&self, memory: &dyn Memory, words: &[u32]) -> Result<()> {
        assert_eq!(words.len(), self.len());
        let source = |first: usize, run: &mut [u32]| {
            run.copy_from_slice(&words[first..][..run.len()]);
            Ok(())
        };
        unsafe { self.write_from(memory, source) }
    }
}

/// Draws evenly, and keeps a draw with a chance that follows its density. That is quick even far out in a tail.
fn truncated_normal([mean, std, low, high]: [f64; 4], random: &mut fastrand::Rng) -> f64 {
    let peak = mean.clamp(low, high);
    let distance = (peak - mean) / std;
    // Further from the peak, the density is below 2e-14 of what it is there.
    let reach = 64.0 / (distance.hypot(8.0) + distance.abs());
    let (first, last) = (((low - peak) / std).max(-reach), ((high - peak) / std).min(reach));
    loop {
        let step = first + (last - first) * random.f64();
        if random.f64() < (-step * (distance + step / 2.0)).exp() {
            return (peak + std * step).clamp(low, high);
        }
    }
}
