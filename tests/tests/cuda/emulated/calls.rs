//! Which of the driver's functions the run time calls, and how often.

use super::function;
use crate::{cuda, net};
use std::ffi::{CStr, c_char, c_long, c_void};
use std::ptr::null_mut;
use tensor_core::__private::Compiled;
use tensor_core::__private::generated::cuda::Program;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::diamond::{self, Parts, WIDTH};
use tensor_tests::{assert_close, random};

fn driver_calls(name: &CStr) -> c_long {
    unsafe { function::<unsafe extern "C" fn(*const c_char) -> c_long>("libcuda.so.1", "standInCalls")(name.as_ptr()) }
}

/// Each call of the result gives the counts since the last.
fn counter<const COUNT: usize>(names: [&CStr; COUNT]) -> impl FnMut() -> [c_long; COUNT] {
    let mut last = names.map(driver_calls);
    move || {
        let before = std::mem::replace(&mut last, names.map(driver_calls));
        std::array::from_fn(|index| last[index] - before[index])
    }
}

#[test]
#[ignore = "needs the emulator"]
fn a_step_is_one_upload_and_one_replay_and_everything_is_returned() -> Result<()> {
    let device = cuda();
    let mut model = net::Mlp::init(&device, 0)?;
    let mut opt = Sgd::new(&model)?;
    let mut made = counter([
        c"cuMemAlloc_v2",
        c"cuGraphCreate",
        c"cuGraphLaunch",
        c"cuMemcpyHtoDAsync_v2",
        c"cuMemcpyDtoHAsync_v2",
        c"cuLaunchKernel",
    ]);

    let mut ws = Workspace::new(&device)?;
    assert_eq!(made(), [1, 1, 0, 0, 0, 0]);
    (1..=6).try_for_each(|batch| model.train(&mut ws, &mut opt, &random(0, 20 * batch), &vec![1; batch]).map(drop))?;
    assert_eq!(made(), [0, 0, 6, 6, 6, 0]);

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
        (c"cuGraphCreate", c"cuGraphDestroy"),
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
    let mut made = counter([c"cuMemcpyDtoDAsync_v2", c"cuMemAlloc_v2"]);
    for (start, copies) in [(0, 0), (1, 1), (4, 0), (6, 1)] {
        let weight = model.get("layers.0.weight")?;
        let outcome = model.train(&mut ws, &mut opt, &random(0, 60), labels.view().narrow(0, start, 3)?);
        assert_eq!(made(), [copies, 0], "from {start}");
        assert_eq!([outcome.is_err(), model.get("layers.0.weight")? == weight], [start == 6; 2]);
    }
    Ok(())
}

#[test]
#[ignore = "needs the emulator"]
fn a_scan_is_one_replay_of_about_its_own_length() -> Result<()> {
    let (device, x) = (cuda(), random(0, 12 * 9 * 3));
    let mut built = counter([c"cuGraphCreate", c"cuGraphAddKernelNode"]);
    let mut made = counter([c"cuGraphLaunch", c"replayed nodes", c"cuLaunchKernel"]);
    let launches = |program: &Program, lengths: &[usize]| program.launch_count(lengths) as c_long;

    let (mut ws, program) = (Workspace::new(&device)?, net::Long::info().cuda.unwrap());
    let [graphs, nodes] = built();
    assert!((10..=32).contains(&graphs) && nodes <= 16_384, "{graphs} graphs of {nodes} nodes");
    for length in [1, 5, 6, 60, 100] {
        net::long(&mut ws, &x[..3 * length])?;
        let ([replays, nodes, direct], needed) = (made(), launches(program, &[length]));
        assert!([replays, direct] == [1, 0] && (needed..2 * needed).contains(&nodes), "{nodes} nodes for {needed}");
    }
    device.synchronize()?;
    assert_eq!(built(), [0, 0]);

    let (mut ws, program) = (Workspace::new(&device)?, net::Nested::info().cuda.unwrap());
    for [a, b] in [[12, 9], [12, 1], [1, 9], [3, 5]] {
        net::nested(&mut ws, View::from_slice(&x[..a * b * 3], [a, b, 3])?)?;
        let ([replays, nodes, direct], needed) = (made(), launches(program, &[a, b]));
        assert!([replays, direct] == [1, 0] && (needed..2 * needed).contains(&nodes), "{nodes} nodes for {needed}");
    }
    Ok(())
}

#[test]
#[ignore = "needs the emulator"]
fn a_scan_that_no_graph_covers_launches_its_own_length() -> Result<()> {
    let (mut ws, mut made) = (Workspace::new(&cuda())?, counter([c"cuGraphLaunch", c"cuLaunchKernel"]));
    let sum = net::long(&mut ws, &vec![1.0; 3 * 8200])?.to_vec()?;
    assert_eq!((sum, made()), (vec![2.0; 3], [0, net::Long::info().cuda.unwrap().launch_count(&[8200]) as c_long]));
    Ok(())
}

#[test]
#[ignore = "needs the emulator"]
fn a_phase_is_parallel_branches() -> Result<()> {
    let (device, mut built) = (cuda(), counter([c"cuGraphAddKernelNode", c"cuGraphAddEmptyNode", c"joins"]));
    let launches = net::Branches::info().cuda.unwrap().launches;
    let widths: Vec<usize> = launches.chunk_by(|left, right| left.phase == right.phase).map(<[_]>::len).collect();
    Workspace::<net::Branches, _>::new(&device)?;
    let [kernels, empty, joins] = built();
    assert_eq!((&widths[..2], kernels), (&[5, 5][..], launches.len() as c_long));
    assert!(empty >= 1 && joins > empty, "{empty} empty nodes and {joins} joins");
    Ok(())
}

#[test]
#[ignore = "needs the emulator"]
fn only_large_inputs_take_the_upload_stream_and_the_host_never_waits_for_the_stream() -> Result<()> {
    let mut ws = Workspace::new(&cuda())?;
    let mut made = counter([
        c"cuMemcpyHtoDAsync_v2",
        c"cuStreamWaitEvent",
        c"cuMemcpyDtoDAsync_v2",
        c"cuGraphLaunch",
        c"cuStreamSynchronize",
        c"cuMemAlloc_v2",
    ]);
    for (length, expected) in [(8192, [1, 0, 0, 1, 0, 0]), (8193, [1, 2, 1, 1, 0, 0]), (20_000, [1, 2, 1, 1, 0, 0])] {
        net::ends(&mut ws, &vec![1.0; length], 2.0)?;
        assert_eq!(made(), expected, "{length} floats");
    }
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
