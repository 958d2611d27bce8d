//! The table of microkernels: what each needs of the machine and the operands, its routine, and its block sizes.
//!
//! A microkernel for another unit, such as AMX or VNNI, is a file with its routine and a row above those that it beats.
//! It needs no rung in `Isa`, so users' crates compile nothing more.

use super::blocks::BlockSizes;
use super::task::Task;
use super::{blocked, winograd};
use crate::features::Features;
use tensor_abi::DType;

pub struct Microkernel {
    /// The machine must have all of these.
    pub features: Features,
    /// The types that the left operand may have in memory.
    pub lhs: &'static [DType],
    /// The types that the right operand may have in memory.
    pub rhs: &'static [DType],
    /// Computes a thread's share, in no more scratch than `blocks` ask for. It may assume `features`, the operands'
    /// types, and the contract of `Matmul::run`.
    pub routine: unsafe fn(&Task),
    pub blocks: BlockSizes,
}

/// The rows go from the most to the least preferred. The last needs no feature, and takes every operand.
pub const MICROKERNELS: &[Microkernel] = &[
    #[cfg(target_arch = "x86_64")]
    Microkernel { features: Features::AVX512F, ..F32_VECTORS },
    #[cfg(target_arch = "x86_64")]
    Microkernel { features: Features::AVX2, ..F32_VECTORS },
    #[cfg(target_arch = "aarch64")]
    Microkernel { features: Features::NEON, ..F32_VECTORS },
    F32_VECTORS,
];

/// `microkernel.rs`, on the vectors of the call's instruction set. A `bf16` operand is widened as it is packed or streamed.
const F32_VECTORS: Microkernel = Microkernel {
    features: Features::NONE,
    lhs: &[DType::F32],
    rhs: &[DType::F32, DType::Bf16],
    routine: run_on_f32_vectors,
    blocks: BlockSizes { kc: 400, mc_by_kc: 48 * 1024, mc_by_nc: 64 * 1024 },
};

/// Scratch is sized before the machine is known, so it has room for the largest blocks of any row.
pub const LARGEST_BLOCKS: BlockSizes = largest_blocks(MICROKERNELS);

/// The first row that the features and the operands' types satisfy.
#[inline(always)]
pub fn select(table: &[Microkernel], features: Features, lhs: DType, rhs: DType) -> &Microkernel {
    let suits =
        |row: &&Microkernel| features.contains(row.features) && row.lhs.contains(&lhs) && row.rhs.contains(&rhs);
    table.iter().find(suits).expect("the last microkernel takes every operand")
}

const fn largest_blocks(table: &[Microkernel]) -> BlockSizes {
    let [row, rest @ ..] = table else { return BlockSizes { kc: 0, mc_by_kc: 0, mc_by_nc: 0 } };
    assert!(row.blocks.are_valid());
    row.blocks.max(largest_blocks(rest))
}

/// # Safety
/// The task meets the contract of `Matmul::run`.
unsafe fn run_on_f32_vectors(task: &Task) {
    let winograd = winograd::routine_for(&task.matmul)
        .filter(|_| winograd::is_quicker(&task.matmul) && unsafe { winograd::takes_every_batch(task) });
    unsafe { winograd.unwrap_or(&blocked::BLOCKED).run(task.call.isa, task) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::Isa;

    #[test]
    fn each_instruction_set_gets_its_own_row_for_either_right_operand() {
        for (isa, rhs) in Isa::available().flat_map(|isa| [(isa, DType::F32), (isa, DType::Bf16)]) {
            let expected = match isa.name() {
                #[cfg(target_arch = "x86_64")]
                "AVX-512" => Features::AVX512F,
                #[cfg(target_arch = "x86_64")]
                "AVX2" => Features::AVX2,
                #[cfg(target_arch = "aarch64")]
                "NEON" => Features::NEON,
                _ => Features::NONE,
            };
            assert_eq!(select(MICROKERNELS, isa.features(), DType::F32, rhs).features, expected, "{}", isa.name());
        }
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn a_row_needs_all_its_features_and_both_its_types() {
        let needed = Features::AVX512F.with(Features::AMX_BF16);
        let table = [Microkernel { features: needed, rhs: &[DType::Bf16], ..F32_VECTORS }, F32_VECTORS];
        let is_chosen = |features, rhs| select(&table, features, DType::F32, rhs).features == needed;
        assert!(is_chosen(needed, DType::Bf16) && is_chosen(needed.with(Features::AVX2), DType::Bf16));
        assert!(!is_chosen(needed, DType::F32));
        assert!(!is_chosen(Features::AVX512F, DType::Bf16) && !is_chosen(Features::AMX_BF16, DType::Bf16));

        let table = [Microkernel { features: needed, lhs: &[DType::Bf16], ..F32_VECTORS }, F32_VECTORS];
        let chosen = [DType::Bf16, DType::F32].map(|lhs| select(&table, needed, lhs, DType::Bf16).features);
        assert_eq!(chosen, [needed, Features::NONE]);
    }

    #[test]
    fn the_largest_blocks_cover_every_row() {
        let row = |kc, mc_by_kc, mc_by_nc| Microkernel { blocks: BlockSizes { kc, mc_by_kc, mc_by_nc }, ..F32_VECTORS };
        let largest = largest_blocks(&[row(512, 1 << 14, 1 << 16), row(256, 1 << 16, 1 << 17)]);
        assert_eq!(largest, BlockSizes { kc: 512, mc_by_kc: 1 << 16, mc_by_nc: 1 << 17 });
    }
}
