//! Chooses the routine for a matmul of floats, by the machine's units and the matmul's sizes.
//!
//! Another unit is a file with its routine and a row here. It needs no rung in `Isa`, so users' crates compile nothing more.

use super::blocks::BlockSizes;
use super::matmul::Matmul;
use super::task::Task;
use super::{blocked, streamed, winograd};
use crate::features::Features;
#[cfg(target_arch = "x86_64")]
use {
    super::bf16::{self, OnTiles, x86::Avx512Bf16},
    crate::amx::Hardware,
};

/// Computes a thread's share. It may assume the contract of `Matmul::run`, and what its row asks.
type Routine = unsafe fn(&Task);

pub const BLOCKS: BlockSizes = if crate::IS_EMBEDDED {
    BlockSizes { kc: 48, mc_by_kc: 768, mc_by_nc: 768 }
} else {
    BlockSizes { kc: 400, mc_by_kc: 48 * 1024, mc_by_nc: 64 * 1024 }
};
/// With AVX-512 comes a larger second-level cache. Taller blocks of a matrix then pack the right operand less often.
const TALL_BLOCKS: BlockSizes = BlockSizes { mc_by_kc: 2 * BLOCKS.mc_by_kc, mc_by_nc: 2 * BLOCKS.mc_by_nc, ..BLOCKS };
const _: () = assert!(BLOCKS.are_valid() && TALL_BLOCKS.are_valid());

/// The blocks of a matmul, whose left operand `is_matrix` or else an image.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub const fn blocks(is_matrix: bool, features: Features) -> &'static BlockSizes {
    #[cfg(target_arch = "x86_64")]
    if is_matrix && features.contains(Features::AVX512F) {
        return &TALL_BLOCKS;
    }
    &BLOCKS
}

/// A routine that rounds its operands to `bf16`.
struct Rounding {
    /// The machine must have all of these.
    features: Features,
    suits: fn(&Matmul) -> bool,
    routine: Routine,
}

/// The rows go from the most to the least preferred.
const ROUNDING: &[Rounding] = &[
    #[cfg(target_arch = "x86_64")]
    Rounding {
        features: Features::AMX_BF16.with(Features::AVX512_BF16),
        suits: bf16::suits::<OnTiles<Hardware, Avx512Bf16>>,
        routine: bf16::run::<OnTiles<Hardware, Avx512Bf16>>,
    },
    #[cfg(target_arch = "x86_64")]
    Rounding {
        features: Features::FAST_BF16.with(Features::AVX512_BF16),
        suits: bf16::suits::<Avx512Bf16>,
        routine: bf16::run::<Avx512Bf16>,
    },
];

#[inline(always)]
pub fn select(matmul: &Matmul, features: Features) -> Routine {
    let rows = if matmul.may_round { ROUNDING } else { &[] };
    let row = rows.iter().find(|row| (row.suits)(matmul) && features.permitted().contains(row.features));
    row.map_or(run_on_f32_vectors, |row| row.routine)
}

/// Runs on the vectors of the call's instruction set. A `bf16` operand is widened as it is packed or streamed.
///
/// # Safety
/// The task meets the contract of `Matmul::run`.
#[inline(always)]
unsafe fn run_on_f32_vectors(task: &Task) {
    let others = streamed::routine_for(&task.matmul).unwrap_or(&blocked::BLOCKED);
    let routine = match winograd::routine_for(&task.matmul) {
        Some(routine) if winograd::is_quicker(&task.matmul) && unsafe { winograd::takes_every_batch(task) } => routine,
        _ => others,
    };
    unsafe { routine.run(task.call.isa, task) }
}
