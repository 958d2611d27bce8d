//! Which of the driver's functions the run time calls, and how often.

use super::function;
use crate::{cuda, net};
use std::ffi::{CStr, c_char, c_long, c_void};
use std::ptr::null_mut;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::diamond::{self, Parts, WIDTH};
use tensor_tests::{assert_close, random};

fn driver_calls(name: &CStr) -> c_long {
    unsafe { function::<unsafe extern "C" fn(*const c_char) -> c_long>("libcuda.so.1", "standInCalls")(name.as_ptr()) }
}

#[test]
#[ignore = "needs the emulator"]
fn a_step_is_one_upload_and_one_replay_and_everything_is_returned() -> Result<()> {
    let device = cuda();
    let mut model = net::Mlp::init(&device, 0)?;
    let mut opt = Sgd::new(&model)?;
    let watched = [
        c"cuMemAlloc_v2",
        c"cuStreamBeginCapture_v2",
        c"cuGraphLaunch",
        c"cuMemcpyHtoDAsync_v2",
        c"cuMemcpyDtoHAsync_v2",
    ];
    let since = |before: [c_long; 5]| std::array::from_fn(|index| driver_calls(watched[index]) - before[index]);

    let before = since([0; 5]);
    let mut ws = Workspace::new(&device)?;
    assert_eq!(since(before), [1, 1, 0, 0, 0]);
    let (before, launches) = (since([0; 5]), driver_calls(c"cuLaunchKernel"));
    (1..=6).try_for_each(|batch| model.train(&mut ws, &mut opt, &random(0, 20 * batch), &vec![1; batch]).map(drop))?;
    assert_eq!((since(before), driver_calls(c"cuLaunchKernel")), ([0, 0, 6, 6, 6], launches));

    for _ in 0..3 {
        let model = model.to(&device)?;
        let _dropped = (Adam::new(&model)?, Gradients::new(&model)?, Executor::new(2, || Parts::new(&device))?);
    }
    drop((device, model, opt, ws));
    for (make, free) in [
        (c"cuMemAlloc_v2", c"cuMemFree_v2"),
        (c"cuMemHostAlloc", c"cuMemFreeHost"),
        (c"cuModuleLoadData", c"cuModuleUnload"),
        (c"cuGraphInstantiateWithFlags", c"cuGraphExecDestroy"),
        (c"cuStreamEndCapture", c"cuGraphDestroy"),
        (c"cuEventCreate", c"cuEventDestroy_v2"),
        (c"cuStreamCreate", c"cuStreamDestroy_v2"),
    ] {
        assert_eq!(driver_calls(make), driver_calls(free), "{make:?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs the emulator"]
fn a_tensor_crosses_between_devices_once_and_between_parts_never() -> Result<()> {
    let (gpu, cpu, x) = (cuda(), Cpu::with_threads(1), random(0, 8 * WIDTH));
    let on_cpu = diamond::net::Diamond::init(&cpu, 0)?;
    let (on_gpu, mut here, mut there) = (on_cpu.to(&gpu)?, Parts::new(&cpu)?, Parts::new(&gpu)?);
    let mut landing: Tensor![B <= 64, WIDTH] = Tensor::zeros(&cpu)?;
    // Whole tensors and copies down. Each call also sends up a frame of a few dozen bytes.
    let counts = || [c"bytes to the device", c"bytes to the host", c"cuMemcpyDtoHAsync_v2"].map(driver_calls);
    let mut last = counts();
    let mut moved = || {
        let ([up, down, copies], bytes) = (std::mem::replace(&mut last, counts()), size_of_val(&x[..]) as c_long);
        [(last[0] - up) / bytes, (last[1] - down) / bytes, last[2] - copies]
    };

    let stem = on_cpu.stem(&mut here.stem, &x)?;
    let left = on_gpu.left(&mut there.left, stem.host())?;
    assert_eq!(moved(), [1, 0, 0]);
    let halved = diamond::net::right(&mut there.right, left)?;
    assert_eq!(moved(), [0, 0, 0]);
    landing.copy_from_view(halved)?;
    let got = diamond::net::merge(&mut here.merge, &landing, stem, 7)?.to_vec()?;
    assert_eq!(moved(), [0, 1, 1]);

    let halved = diamond::net::right(&mut here.right, on_cpu.left(&mut here.left, stem)?)?;
    assert_close(&got, diamond::net::merge(&mut here.merge, halved, stem, 7)?.as_slice(), 1e-5, "the result");
    Ok(())
}

#[test]
#[ignore = "needs the emulator"]
fn only_a_misaligned_view_is_copied_and_a_failed_call_still_writes_nothing() -> Result<()> {
    let device = cuda();
    let mut model = net::Mlp::init(&device, 0)?;
    let (mut opt, mut ws) = (Sgd::new(&model)?, Workspace::new(&device)?);
    let labels = <Tensor![9, dtype = u32, device = Cuda]>::from_slice(&device, &[0, 1, 2, 3, 4, 0, 1, 2, 5])?;
    let counts = || [c"cuMemcpyDtoDAsync_v2", c"cuMemAlloc_v2"].map(driver_calls);
    for (start, copies) in [(0, 0), (1, 1), (4, 0), (6, 1)] {
        let (weight, before) = (model.get("layers.0.weight")?, counts());
        let outcome = model.train(&mut ws, &mut opt, &random(0, 60), labels.view().narrow(0, start, 3)?);
        assert_eq!(counts(), [before[0] + copies, before[1]], "from {start}");
        assert_eq!([outcome.is_err(), model.get("layers.0.weight")? == weight], [start == 6; 2]);
    }
    Ok(())
}

#[test]
#[ignore = "needs the emulator"]
fn a_scan_makes_no_huge_graph_and_few_idle_turns() -> Result<()> {
    let (device, x) = (cuda(), random(0, 12 * 9 * 3));
    let counts = || [c"captured nodes", c"cuGraphLaunch", c"cuLaunchKernel"].map(driver_calls);
    let mut last = counts();
    let mut made = || {
        let before = std::mem::replace(&mut last, counts());
        [0, 1, 2].map(|index| last[index] - before[index])
    };

    let mut ws = Workspace::new(&device)?;
    assert_eq!(made(), [0; 3]);
    let mut launches = |turns: usize| net::long(&mut ws, &x[..3 * turns]).map(|_| made()[2]);
    let [five, six, sixty] = [launches(5)?, launches(6)?, launches(60)?];
    assert!(five < 20 && six > five && sixty - five == 55 * (six - five), "{five}, {six} and {sixty}");

    let mut ws = Workspace::new(&device)?;
    let [nodes, ..] = made();
    net::nested(&mut ws, View::from_slice(&x, [12, 9, 3])?)?;
    assert!(nodes >= 12 * 9 && made() == [0, 1, 0]);
    net::nested(&mut ws, View::from_slice(&x[..18], [2, 3, 3])?)?;
    let [_, replays, launches] = made();
    assert!(replays == 0 && (6..nodes / 4).contains(&launches), "{launches} of {nodes}");
    Ok(())
}

#[test]
#[ignore = "needs the emulator"]
fn the_callers_context_stays_current() -> Result<()> {
    type Get = unsafe extern "C" fn(*mut *mut c_void) -> u32;
    let get = |name: &str| {
        let mut context = null_mut();
        unsafe { function::<Get>("libcuda.so.1", name)(&mut context) };
        context
    };
    let use_and_drop =
        || net::scaled(&mut Workspace::new(&cuda())?, &[1.0], &[1.0], 2.0)?.to_vec().map(|_| get("cuCtxGetCurrent"));
    assert_eq!(use_and_drop()?, null_mut());
    // The stand-in takes any address, and never looks at one that is not on top.
    let theirs = std::ptr::dangling_mut();
    unsafe { function::<unsafe extern "C" fn(*mut c_void) -> u32>("libcuda.so.1", "cuCtxPushCurrent_v2")(theirs) };
    assert_eq!((use_and_drop()?, get("cuCtxPopCurrent_v2")), (theirs, theirs));
    Ok(())
}

#[test]
#[ignore = "needs the emulator"]
fn a_cached_program_is_reused_and_a_damaged_one_rebuilt() -> Result<()> {
    let device = cuda();
    let count = || unsafe { function::<unsafe extern "C" fn() -> c_long>("libnvrtc.so.13", "standInCompilations")() };
    let compilations = || -> Result<c_long> {
        let before = count();
        assert_eq!(net::cached(&mut Workspace::new(&device)?, &[0.0, 1.0, 2.0])?.to_vec()?, [0.0, 12345.0, 24690.0]);
        Ok(count() - before)
    };
    compilations()?;
    assert_eq!(compilations()?, 0);

    let entries =
        std::fs::read_dir(std::env::var("TENSOR_CACHE_DIR").unwrap()).unwrap().map(|entry| entry.unwrap().path());
    let find = |path| {
        Some((std::fs::read(&path).ok()?, path))
            .and_then(|(bytes, path)| Some((bytes.windows(7).position(|text| text == b"12345.0")?, bytes, path)))
    };
    let (at, mut bytes, path) = entries.into_iter().find_map(find).unwrap();
    bytes[at] = b'9';
    for damaged in [&bytes[..], &bytes[..at], &[]] {
        std::fs::write(&path, damaged).unwrap();
        assert_eq!((compilations()?, compilations()?), (1, 0));
    }
    Ok(())
}
