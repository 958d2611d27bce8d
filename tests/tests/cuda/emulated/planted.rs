//! The emulator catches each kind of fault that it claims to, when one is planted in a kernel's source.

use super::Child;
use crate::cuda;
use tensor_core::prelude::*;
use tensor_tests::random;

#[model]
mod victim {
    pub fn map(x: Tensor![5, 19]) -> Tensor![5, 19] {
        x.relu()
    }

    pub fn packs(x: Tensor![4099]) -> Tensor![4099] {
        x.relu()
    }

    pub fn matmul(x: Tensor![5, 19]) -> Tensor![5, 5] {
        x.matmul(x.t())
    }

    pub fn rows(x: Tensor![5, 19]) -> Tensor![5] {
        x.sum(1)
    }

    pub fn columns(x: Tensor![40, 19]) -> Tensor![19] {
        x.sum(0)
    }
}

#[test]
#[ignore = "needs the emulator"]
fn planted_faults_are_caught() {
    let child = Child::new(|entry| {
        let (device, x) = (cuda(), random(0, 5 * 19));
        match entry {
            "map" => victim::map(&mut Workspace::new(&device)?, &x)?.to_vec(),
            "matmul" => victim::matmul(&mut Workspace::new(&device)?, &x)?.to_vec(),
            "rows" => victim::rows(&mut Workspace::new(&device)?, &x)?.to_vec(),
            "columns" => victim::columns(&mut Workspace::new(&device)?, &random(0, 40 * 19))?.to_vec(),
            _ => victim::packs(&mut Workspace::new(&device)?, &random(0, 4099))?.to_vec(),
        }
        .map(|_| "no fault".into())
    });
    for (entry, old, new, expected) in [
        ("map", "if (row >= ", "if (row > ", "read out of bounds"),
        ("packs", "store_pack(&p1[i0], out0, count)", "store_pack(&p1[i0], out0, 4)", "write out of bounds"),
        ("packs", "i0 = 4 * row", "i0 = 4 * row + 1", "misaligned access"),
        ("matmul", "row < rows.end && ", "row <= rows.end && ", "write out of bounds"),
        ("matmul", "filled next.\n        __syncthreads();", "", "shared memory"),
        ("matmul", "wait_for_copies<STAGES - 2>", "wait_for_copies<STAGES - 1>", "shared memory"),
        ("rows", "if (is_live && member == 0)", "if (is_live)", "race in global memory"),
        ("rows", "const T other = ", "const T other = threadIdx.x % 2 ? value : ", "divergent warp operation"),
        ("columns", "if (first_row >= rows)", "if (first_row + threadIdx.x / 32 * 32 >= rows)", "divergent barrier"),
    ] {
        assert_eq!(child.run(entry, &[]), "no fault");
        let got = child.run(entry, &[("EMULATOR_PLANT", &format!("{old}=>{new}"))]);
        assert!(got.starts_with("CUDA emulator: ") && got.contains(expected), "`{new}` for `{old}` gives: {got}");
    }
}
