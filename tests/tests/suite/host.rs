//! The host API in generic code, and at the ends of its ranges.

use crate::failure;
use std::path::Path;
use tensor_core::prelude::*;
use tensor_core::{Optimizer, Result, checkpoint};
use tensor_tests::device;

#[model]
mod net {
    pub struct Net {
        weight: Param![2],
        ids: Buffer![2, dtype = u32],
        mask: Buffer![2, dtype = bool],
    }

    /// It has a gigabyte.
    pub struct Empty {
        cache: KvCache![8, 1 << 17, 64],
        zeros: Buffer![1 << 27],
    }
}

/// The margin is for the tests that run beside it.
#[test]
fn zeros_take_no_memory_until_they_are_written() -> Result<()> {
    let resident = || memory_stats::memory_stats().unwrap().physical_mem;
    let (cpu, before) = (Cpu::with_threads(1), resident());
    let model = net::Empty::init(&cpu, 0)?;
    assert!(resident() < before + (400 << 20), "{model}");
    Ok(())
}

#[test]
fn large_integers_are_never_rounded() -> Result<()> {
    let mut model = net::Net::init(&device(), 0)?;
    model.set_as("ids", &[16_777_217, u32::MAX])?;
    assert_eq!(model.get_as::<u32>("ids")?, [16_777_217, u32::MAX]);
    assert_eq!(
        failure(model.get("ids")),
        "OutOfRange: `ids` holds 16777217, which no f32 equals; read it with `get_as::<u32>`"
    );
    assert!(failure(model.get_as::<u8>("ids")).contains("no u8 equals"));
    assert!(failure(model.set("ids", &[1.0, 4_294_967_296.0])).contains("holds u32, so it cannot take"));
    assert!(failure(model.get_as::<i32>("ids")).contains("holds 4294967295, which no i32 equals"));
    assert!(failure(model.set_as("ids", &[1, -1i32])).ends_with("holds u32, so it cannot take -1"));
    assert_eq!(model.get_as::<u32>("ids")?, [16_777_217, u32::MAX]);
    model.set_as("weight", &[-3i32, 4])?;
    assert_eq!((model.get("weight")?, model.get_as::<i32>("weight")?), (vec![-3.0, 4.0], vec![-3, 4]));

    model.set("ids", &[3.0, 2_147_483_648.0])?;
    assert_eq!(model.get("ids")?, [3.0, 2_147_483_648.0]);
    model.set_as("mask", &[true, false])?;
    assert_eq!((model.get_as::<bool>("mask")?, model.get("mask")?), (vec![true, false], vec![1.0, 0.0]));
    model.set("weight", &[1.0, 0.5])?;
    assert!(failure(model.get_as::<u32>("weight")).contains("holds 0.5, which no u32 equals"));
    Ok(())
}

#[test]
fn generic_code_makes_saves_and_loads_any_optimizer() -> Result<()> {
    fn round_trip<O: Optimizer>(model: &O::Model, path: &Path) -> Result<()> {
        let mut opt = O::new(model)?;
        *opt.lr_mut().unwrap() = 0.125;
        opt.group("weight")?;
        opt.save(path)?;
        assert_eq!(format!("{:?}", O::load(model, path)?), format!("{opt:?}"));

        let mut restored = O::new(model)?;
        checkpoint::save(path, &[("opt", &opt)])?;
        checkpoint::restore(path, &mut [("opt", &mut restored)])?;
        assert_eq!(restored.lr_mut(), Some(&mut 0.125));
        Ok(())
    }
    let (model, file) = (net::Net::init(&device(), 0)?, tempfile::NamedTempFile::new().unwrap());
    round_trip::<Sgd<_>>(&model, file.path())?;
    round_trip::<AdamW<_>>(&model, file.path())
}

#[test]
fn extreme_arguments_neither_panic_nor_abort() -> Result<()> {
    for step in [0, 1, usize::MAX] {
        let factors =
            [schedule::step_decay(step, 0, 0.5), schedule::cosine(step, 0, 0.0), schedule::warm_up(step, 0, 0.0)];
        assert_eq!(factors, [1.0; 3]);
    }
    assert!(failure(Executor::new(usize::MAX, || Ok(0u64))).starts_with("OutOfMemory: `capacity` is "));
    let tensor = <Tensor![2]>::from_slice(&Cpu::with_threads(1), &[0.5, 1e-9])?;
    assert!(format!("{tensor:.*}", usize::from(u16::MAX)).starts_with("tensor([5.000"));
    Ok(())
}
