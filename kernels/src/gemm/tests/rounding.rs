//! The units that round to `bf16`: each that the machine has, and a model of each.

use super::*;
use crate::gemm::bf16::{self, OnTiles, Unit, model::Model};

type Routine = unsafe fn(&Task);

fn routines() -> Vec<(&'static str, Routine)> {
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_mut))]
    let mut all: Vec<(_, unsafe fn(&Task))> = vec![
        ("a model of AVX-512 BF16", bf16::run::<Model>),
        ("a model of AMX", bf16::run::<OnTiles<crate::amx::Model, Model>>),
    ];
    #[cfg(target_arch = "x86_64")]
    {
        use crate::features::Features;
        use bf16::x86::Avx512Bf16;
        let has = |needed: Features| Isa::best().features().permitted().contains(needed.with(Features::AVX512_BF16));
        all.extend(has(Features::NONE).then_some(("AVX-512 BF16", bf16::run::<Avx512Bf16> as _)));
        all.extend(
            has(Features::AMX_BF16).then_some(("AMX", bf16::run::<OnTiles<crate::amx::Hardware, Avx512Bf16>> as _)),
        );
    }
    all
}

/// Each element is a whole number that is off by less than rounding takes away.
fn check_rounded([batches, m, k, n]: [usize; 4], forms: [Form; 2], first_step: usize) {
    let (mut lhs_data, lhs) = operand(forms[0], m, k, 0);
    let (mut rhs_data, rhs) = operand(forms[1], k, n, 5);
    for (at, number) in lhs_data.iter_mut().chain(&mut rhs_data).enumerate() {
        *number *= [1.0015, 0.9991][at % 2];
    }
    let (lhs, rhs) = (Matrix { data: lhs_data.as_ptr(), ..lhs }, Matrix { data: rhs_data.as_ptr(), ..rhs });
    let halves: Vec<Bf16> = rhs_data.iter().map(|number| Bf16::from_lane(number.to_bits())).collect();
    let rhs = if k % 2 == 0 {
        Rhs::F32(rhs)
    } else {
        Rhs::Bf16(Matrix { data: halves.as_ptr(), rows: rhs.rows, columns: rhs.columns })
    };
    let expected = sums([m, n], first_step..k, |row, step| element(row, step, 0)).repeat(batches);
    let matmul = Matmul { batches, m, k, n, lhs: Lhs::Matrix(lhs), rhs, rhs_padded: false, may_round: true };
    for (name, routine) in routines() {
        let mut memory = Fenced::new(bf16::scratch_bytes(matmul.bounds()));
        let result = run_threads(matmul, first_step..k, (Isa::best(), 1 + k % 3), memory.scratch(), |call| unsafe {
            routine(&Task { matmul, call, batches: BATCHES, epilogue: &STORE, blocks: &table::BLOCKS, part: None })
        });
        assert!(result == expected && !memory.is_overrun(), "{name}: {batches} of {m}x{k}x{n}, {forms:?}");
    }
}

#[test]
fn every_layout_is_rounded_as_it_is_packed() {
    use Form::*;
    let forms = [RowMajor, ColumnMajor, ColumnPanels, RowPanels, EveryOther];
    for (turn, lhs) in forms.into_iter().enumerate() {
        check_rounded([1, 33 + turn, 50 + turn, 47], [lhs, forms[(turn + 2) % 5]], 0);
    }
    check_rounded([2, 1, 1, 1], [RowMajor; 2], 0);
    check_rounded([2, 20, 65, 32], [RowMajor; 2], 16);
}

#[test]
fn sums_are_kept_between_blocks() {
    for sizes in [[1, 35, 530, 33], [1, 390, 8, 3], [1, 2, 513, 390]] {
        check_rounded(sizes, [Form::RowMajor, Form::ColumnMajor], 0);
    }
}

#[test]
fn a_tie_goes_to_the_even_neighbour() {
    let [low, high] = [0x3f80_8000, 0x3f81_8000].map(|bits| Vector::splat(f32::from_bits(bits)));
    assert_eq!(crate::lanes::to_bits(Model::pairs(low, high))[0], 0x3f82_3f80);
}
