//! Integers through the macro, on the device. The front end's own tests cover the rules case by case.

use tensor_core::prelude::*;
use tensor_core::{ErrorKind, Result};
use tensor_tests::device;

#[model]
mod net {
    pub const OFFSETS: [i32; 4] = [-2, 0, 3, i32::MIN];

    pub struct Ledger {
        #[init(constant(-5))]
        balance: Buffer![2, dtype = i32],
        count: Buffer![dtype = u32],
    }

    impl Ledger {
        pub fn pay(&mut self, amounts: Tensor![2, dtype = i32], refunds: i32) -> i32 {
            self.balance.assign(self.balance - amounts);
            self.count.assign(self.count + 1 - refunds);
            self.balance.amin()
        }
    }

    pub fn operators(a: Tensor![N <= 40, dtype = i32], b: Tensor![N, dtype = i32]) -> Tensor![12, N, dtype = i32] {
        let (amount, unsigned) = (b & 63, (a & i32::MAX) as u32);
        stack([
            a % b,
            a.floor_divide(b),
            a.fmod(b),
            a | b,
            a ^ !b,
            a >> amount,
            a.wrapping_shl(amount),
            a.wrapping_mul(b),
            a.maximum(b),
            a.minimum(b),
            (a < b) as i32 - (a <= 7) as i32,
            (unsigned % 1000) + (unsigned >> amount as u32).floor_divide(3),
        ])
    }

    pub fn positions(ids: Tensor![T <= 8, dtype = u32]) -> Tensor![T, dtype = u32] {
        ((ids > 0).cumsum(0) - 1).clamp(min = 0)
    }

    pub fn look_up(at: Tensor![N <= 20, dtype = i32], x: Tensor![2]) -> (Tensor![N, dtype = i32], Tensor![3]) {
        (tensor(OFFSETS).index_select(0, at), x.matmul(tensor([[1.0, 0.5, f32::INFINITY], [-2.0, 0.0, 1.0]])))
    }

    pub fn pick(x: Tensor![4], at: Tensor![1, dtype = i32]) -> Tensor![1] {
        x[at]
    }

    pub fn loss(scores: Tensor![2, 3], labels: Tensor![2, dtype = i32]) -> f32 {
        cross_entropy(scores, labels)
    }

    pub fn brightness(pixels: Tensor![N <= 38_500_000, dtype = u8]) -> f32 {
        pixels.sum() / pixels.numel()
    }

    pub fn reduced(x: Tensor![8, 256, dtype = i32]) -> (Tensor![2, 256, dtype = i32], i32) {
        (stack([x.sum(0), x.amin(0)]), x.sum())
    }

    pub fn folded(x: Tensor![3]) -> (Tensor![3], Tensor![3], Tensor![3, dtype = i32]) {
        ((full([3], 0.29) * 100.0).floor(), (x * 100.0).floor(), (x * -1e10) as i32)
    }
}

#[test]
fn each_operator_is_exact_in_whole_and_partial_vectors() -> Result<()> {
    let a: Vec<i32> = (0..37).map(|n| [i32::MIN + 1, i32::MAX, -7, 7, 0, -123_456_789, 1 << 20][n % 7]).collect();
    let b: Vec<i32> = (0..37).map(|n| [-1, 2, -3, 33, i32::MAX, 31][n % 6]).collect();
    let exact: [fn(i64, i64) -> i64; 12] = [
        |a, b| (a % b + b) % b,
        |a, b| (a - (a % b + b) % b) / b,
        |a, b| a % b,
        |a, b| a | b,
        |a, b| a ^ !b,
        |a, b| a >> (b & 63),
        |a, b| a << (b & 31),
        |a, b| a * b,
        i64::max,
        i64::min,
        |a, b| i64::from(a < b) - i64::from(a <= 7),
        |a, b| (a & 0x7fff_ffff) % 1000 + ((a & 0x7fff_ffff) >> (b & 63)) / 3,
    ];
    let pairs = || a.iter().zip(&b);
    let expected: Vec<i32> =
        exact.iter().flat_map(|exact| pairs().map(|(&a, &b)| exact(a.into(), b.into()) as i32)).collect();
    let mut ws = Workspace::new(&device())?;
    assert_eq!(net::operators(&mut ws, &a, &b)?.to_vec()?, expected);
    let error = net::operators(&mut ws, &[1, 2], &[1, 0]).unwrap_err();
    assert!(error.to_string().contains("divided by zero"), "{error}");
    Ok(())
}

#[test]
fn a_value_that_does_not_fit_fails_the_call_and_changes_nothing() -> Result<()> {
    let device = device();
    let (mut ledger, mut ws) = (net::Ledger::init(&device, 0)?, Workspace::new(&device)?);
    assert_eq!(ledger.pay(&mut ws, &[10, -20], -2)?, -15);
    let errors = [ledger.pay(&mut ws, &[0, 0], 9).unwrap_err(), ledger.pay(&mut ws, &[i32::MAX, 0], 0).unwrap_err()];
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::OutOfRange));
    assert!(errors[0].to_string().contains("needs a u32, but a value is -5"), "{}", errors[0]);
    assert!(errors[1].to_string().contains("does not fit i32; write `wrapping_sub`"), "{}", errors[1]);

    let folder = tempfile::tempdir().unwrap();
    ledger.save(folder.path().join("ledger.safetensors"))?;
    let loaded = net::Ledger::load(&device, folder.path().join("ledger.safetensors"))?;
    assert_eq!((loaded.get_as::<i32>("balance")?, loaded.get_as::<u32>("count")?), (vec![-15, 15], vec![3]));
    Ok(())
}

#[test]
fn signed_numbers_are_reduced_along_rows_and_across_them() -> Result<()> {
    let (x, mut ws) = (Vec::from_iter(-1500..548), Workspace::new(&device())?);
    let (columns, whole) = net::reduced(&mut ws, &x)?;
    let sums = (0..256).map(|column| x[column..].iter().step_by(256).sum::<i32>());
    assert_eq!((columns.to_vec()?, whole), (sums.chain(-1500..-1244).collect(), x.iter().sum()));
    Ok(())
}

#[test]
fn a_difference_is_signed() -> Result<()> {
    assert_eq!(net::positions(&mut Workspace::new(&device())?, &[0u32, 0, 5, 9])?.to_vec()?, [0, 0, 0, 1]);
    Ok(())
}

#[test]
fn constant_tensors_are_indexed_and_multiplied() -> Result<()> {
    let (mut ws, at) = (Workspace::new(&device())?, Vec::from_iter((0..19).map(|n| n * 3 % 4)));
    let (offsets, products) = net::look_up(&mut ws, &at, &[2.0, 1.0])?;
    assert_eq!(offsets.to_vec()?, Vec::from_iter(at.iter().map(|&at| net::OFFSETS[at as usize])));
    assert_eq!(products.to_vec()?, [0.0, 1.0, f32::INFINITY]);
    let error = net::look_up(&mut ws, &[1, -1], &[0.0; 2]).unwrap_err();
    assert!(error.to_string().contains("`at` holds the index -1, which is out of bounds for a size of 4"), "{error}");
    Ok(())
}

#[test]
fn an_index_before_the_start_is_named_as_it_was_given() -> Result<()> {
    let (mut ws, x) = (Workspace::new(&device())?, [1.0, 2.0, 3.0, 4.0]);
    assert_eq!(net::pick(&mut ws, &x, &[-4])?.to_vec()?, [1.0]);
    let error = net::pick(&mut ws, &x, &[-5]).unwrap_err();
    assert!(error.to_string().contains("`at` holds the index -5,"), "{error}");
    Ok(())
}

#[test]
fn a_signed_label_of_minus_100_is_ignored() -> Result<()> {
    let (mut ws, scores) = (Workspace::new(&device())?, [0.0, 0.0, 0.0, 9.0, 1.0, 2.0]);
    assert!((net::loss(&mut ws, &scores, &[2, -100])? - 3f32.ln()).abs() < 1e-6);
    assert!(net::loss(&mut ws, &scores, &[2, -1]).is_err());
    Ok(())
}

#[test]
fn a_sum_of_bytes_is_right_or_fails_the_call() -> Result<()> {
    let mut ws = Workspace::new(&device())?;
    assert_eq!(net::brightness(&mut ws, &vec![128u8; 70_000])?, 128.0);
    // The emulator would take minutes.
    if !cfg!(feature = "cuda") {
        let error = net::brightness(&mut ws, &vec![128u8; 38_500_000]).unwrap_err();
        assert!(error.to_string().contains("`sum`"), "{error}");
    }
    Ok(())
}

#[test]
fn constants_fold_as_the_kernel_computes() -> Result<()> {
    let mut ws = Workspace::new(&device())?;
    let (folded, computed, saturated) = net::folded(&mut ws, &[0.29; 3])?;
    assert_eq!((folded.to_vec()?, computed.to_vec()?), (vec![29.0; 3], vec![29.0; 3]));
    assert_eq!(saturated.to_vec()?, [i32::MIN; 3]);
    Ok(())
}
