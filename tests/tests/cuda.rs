//! What only the CUDA back end has: replay, queued work, transfers, TF32 and the kernel cache.
//!
//! Ignored tests need the emulator or, where their names say so, another arrangement. `cuda/check` runs them.

use std::ffi::{CStr, c_char, c_long};
use tensor_core::distributed::ProcessGroup;
use tensor_core::prelude::*;
use tensor_core::{ErrorKind, Result};
use tensor_tests::diamond::{self, Parts, WIDTH};
use tensor_tests::{assert_close, random};

#[model]
mod net {
    pub struct Mlp {
        layers: (Linear<20, 40>, Relu, Dropout![0.3], Linear<40, 5>),
    }

    impl Mlp {
        pub fn train(&mut self, opt: &mut Sgd<Self>, x: Tensor![B <= 40, 20], y: Tensor![B, dtype = u32]) -> f32 {
            let loss = cross_entropy(self.layers(x), y);
            opt.step(self, loss.backward());
            loss
        }

        pub fn backward(&self, kept: &mut Gradients<Self>, x: Tensor![3, 20]) {
            kept.add(self.layers(x).sum().backward());
        }

        pub fn update(&mut self, opt: &mut Sgd<Self>, kept: &Gradients<Self>) {
            opt.step(self, kept);
        }
    }

    pub fn scaled(x: Tensor![N <= 300_000], y: Tensor![N], factor: f32) -> Tensor![N] {
        x * factor + y
    }

    /// One product for each size of tile.
    pub fn products(
        x: Tensor![B <= 96, 70, 11],
        y: Tensor![11, 70],
    ) -> (Tensor![B, 70, 70], Tensor![B, 40, 40], Tensor![B, 20, 20], Tensor![9, 9]) {
        let corner = |side| x[[.., ..side]].matmul(y[[None, .., ..side]]);
        (corner(70), corner(40), corner(20), x[0][..9].matmul(y[[.., ..9]]))
    }

    pub fn ragged(
        x: Tensor![B <= 9, 1001],
        keep: Tensor![1001, dtype = bool],
    ) -> (Tensor![B, 1001], Tensor![B, 1001, dtype = bool]) {
        (if_else(keep, x, x[[.., ..1]]), (x > 0.0) & keep)
    }

    pub fn cached(x: Tensor![3]) -> Tensor![3] {
        x * 12345.0
    }
}

fn cuda() -> Cuda {
    Cuda::new(0).unwrap()
}

/// Each step's loss and both models' weights, while everything that a replay could freeze changes.
fn changing_run<D: Device>(device: &D) -> Result<Vec<Vec<f32>>> {
    let mut models = [net::Mlp::init(device, 1)?, net::Mlp::init(device, 2)?];
    let mut opts = [Sgd::new(&models[0])?, Sgd::new(&models[1])?];
    let (mut ws, x, y) = (Workspace::new(device)?, random(0, 800), [0, 1, 2, 3, 4].repeat(8));
    let on_device = <Tensor![7, 20, device = D]>::from_slice(device, &x[100..240])?;
    let mut history = Vec::new();
    for (model, rate, batch) in
        [(0, 0.0, 40), (0, 0.0, 40), (0, 0.5, 40), (0, 0.1, 3), (1, 0.3, 33), (0, 0.2, 7), (1, 0.2, 1)]
    {
        let (model, opt) = (&mut models[model], &mut opts[model]);
        opt.lr = rate;
        history.push(vec![match batch {
            7 => model.train(&mut ws, opt, &on_device, &y[..7])?,
            _ => model.train(&mut ws, opt, &x[..batch * 20], &y[..batch])?,
        }]);
        history.extend([models[0].get("layers.0.weight")?, models[1].get("layers.0.weight")?]);
    }
    Ok(history)
}

#[test]
fn rate_mask_batch_model_and_input_all_take_effect_on_replay() -> Result<()> {
    let (got, expected) = (changing_run(&cuda())?, changing_run(&Cpu::with_threads(1))?);
    got.iter()
        .zip(&expected)
        .enumerate()
        .for_each(|(index, (got, expected))| assert_close(got, expected, 1e-5, &format!("record {index}")));
    let [loss, first, second] = [0, 1, 2].map(|column| got.iter().skip(column).step_by(3).collect::<Vec<_>>());
    assert!(first[0] == first[1] && loss[0] != loss[1], "only the mask is new");
    assert!(first[1] != first[2], "the rate is new");
    assert!(second[0] == second[3] && second[3] != second[4] && first[3] == first[4], "the model is new");
    Ok(())
}

#[test]
fn what_queued_work_uses_may_be_dropped_or_overwritten() -> Result<()> {
    let (device, length) = (cuda(), 300_000);
    let mut results: Vec<Tensor![N <= 300_000, device = Cuda]> =
        (0..3).map(|_| Tensor::zeros(&device)).collect::<Result<_>>()?;
    let (mut ws, mut host, mut pinned) = (Workspace::new(&device)?, vec![1.0; length], device.pinned(length)?);
    let input = <Tensor![N <= 300_000, device = Cuda]>::from_slice(&device, &host)?;
    pinned.fill(10.0);
    net::scaled_into(&mut ws, &host, &pinned, 2.0, &mut results[0])?;
    host.fill(3.0);
    pinned.fill(20.0);
    net::scaled_into(&mut ws, &pinned, &host, 4.0, &mut results[1])?;
    net::scaled_into(&mut ws, &input, &input, 6.0, &mut results[2])?;
    drop(input);
    let reuser = <Tensor![300_000, device = Cuda]>::from_slice(&device, &vec![f32::NAN; length])?;
    drop((ws, host, pinned, reuser, device));
    for (result, expected) in results.iter().zip([12.0, 83.0, 7.0]) {
        assert!(result.to_vec()? == vec![expected; length]);
    }
    Ok(())
}

#[test]
fn long_copies_arrive_whole() -> Result<()> {
    const LENGTH: usize = 2_700_001;
    let (device, data) = (cuda(), random(0, LENGTH));
    let (mut tensor, mut pinned) =
        (<Tensor![LENGTH, device = Cuda]>::from_slice(&device, &data)?, device.pinned(LENGTH + 3)?);
    assert!(tensor.to_vec()? == data);
    tensor.copy_to(&mut pinned[3..])?;
    assert!(pinned[..3] == [0.0; 3] && pinned[3..] == data);
    tensor.copy_from(&pinned[..LENGTH])?;
    pinned.fill(0.0);
    assert!(tensor.to_vec()?[3..] == data[..LENGTH - 3]);
    Ok(())
}

#[test]
fn a_model_moves_both_ways_and_saves_the_same_file() -> Result<()> {
    let (cpu, folder) = (Cpu::with_threads(1), tempfile::tempdir().unwrap());
    let (model, path) = (net::Mlp::init(&cpu, 3)?, folder.path().join("model"));
    let saved = |result: Result<()>| result.map(|()| std::fs::read(&path).unwrap());
    let (expected, moved) = (saved(model.save(&path))?, model.to(&cuda())?);
    assert!(saved(net::Mlp::load(&cuda(), &path)?.save(&path))? == expected);
    assert!(saved(moved.save(&path))? == expected);
    assert!(saved(moved.to(&cpu)?.save(&path))? == expected);
    Ok(())
}

#[test]
fn every_tile_in_full_precision_and_in_tf32() -> Result<()> {
    fn run<D: Device>(device: &D) -> Result<[Vec<f32>; 4]> {
        let mut ws = Workspace::new(device)?;
        let (large, medium, small, tiny) = net::products(&mut ws, &random(0, 2 * 770), &random(1, 770))?;
        Ok([large.to_vec()?, medium.to_vec()?, small.to_vec()?, tiny.to_vec()?])
    }
    let (expected, full, rounded) = (run(&Cpu::with_threads(1))?, run(&cuda())?, run(&cuda().with_tf32(true))?);
    for (tile, expected) in expected.iter().enumerate() {
        assert_close(&full[tile], expected, 1e-6, &format!("tile {tile}"));
        assert_close(&rounded[tile], expected, 2e-3, &format!("tile {tile} in TF32"));
        assert_eq!(rounded[tile] == full[tile], tile == 3, "all but the smallest use tensor cores");
    }
    Ok(())
}

#[test]
fn quads_at_odd_addresses_and_ends() -> Result<()> {
    let (mut ws, x, keep) =
        (Workspace::new(&cuda())?, random(0, 7 * 1001), (0..1001).map(|index| index % 3 > 0).collect::<Vec<_>>());
    let (chosen, positive) = net::ragged(&mut ws, &x, &keep)?;
    let expected =
        |at: usize| (if keep[at % 1001] { x[at] } else { x[at - at % 1001] }, x[at] > 0.0 && keep[at % 1001]);
    assert!((chosen.to_vec()?, positive.to_vec()?) == (0..x.len()).map(expected).unzip());
    Ok(())
}

#[test]
fn no_memory_and_no_such_gpu_are_errors() {
    let device = cuda();
    let error = <Tensor![1 << 20, 1 << 20, device = Cuda]>::zeros(&device).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    assert!(
        error.to_string().starts_with("cannot allocate 4398046511104 bytes")
            && error.to_string().contains("lower the model's bounds")
    );
    assert!(Cuda::new(1000).unwrap_err().to_string().starts_with("there is no GPU 1000"));
    assert_eq!(<Tensor![2, device = Cuda]>::zeros(&device).unwrap().to_vec().unwrap(), [0.0; 2]);
}

fn driver_calls(function: &CStr) -> c_long {
    type Count = unsafe extern "C" fn(*const c_char) -> c_long;
    unsafe { cudarc::driver::sys::culib().get::<Count>(b"standInCalls").unwrap()(function.as_ptr()) }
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
fn a_cached_program_is_reused_and_a_damaged_one_rebuilt() -> Result<()> {
    let device = cuda();
    let count = || unsafe {
        cudarc::nvrtc::sys::culib().get::<unsafe extern "C" fn() -> c_long>(b"standInCompilations").unwrap()()
    };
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

/// A whole step, with nothing between its calls that waits, so NCCL must keep the stream's order.
#[test]
#[ignore = "needs NCCL, or the emulator"]
fn one_rank_averages_through_nccl() -> Result<()> {
    let run = |group: ProcessGroup| {
        let device = cuda();
        let mut model = net::Mlp::init(&device, 1)?;
        let (mut opt, mut gradients) = (Sgd::new(&model)?, Gradients::new(&model)?);
        let (mut backward, mut update) = (Workspace::new(&device)?, Workspace::new(&device)?);
        group.broadcast(&mut [("model", &mut model), ("opt", &mut opt)])?;
        for step in 0..3 {
            model.backward(&mut backward, &mut gradients, &random(step, 60))?;
            assert_eq!(group.average_gradients(&mut gradients, 3)?, 3);
            model.update(&mut update, &mut opt, &gradients)?;
        }
        Ok::<_, tensor_core::Error>([model.get("layers.0.weight")?, gradients.get("layers.3.bias")?])
    };
    let through_nccl = run(ProcessGroup::__always_exchanging()?)?;
    assert!(through_nccl[1].iter().all(|gradient| gradient.is_normal()));
    assert_eq!(through_nccl, run(ProcessGroup::init()?)?);
    Ok(())
}

#[test]
#[ignore = "needs a machine with no driver"]
fn needs_no_driver() {
    assert_eq!(
        Cuda::new(0).unwrap_err().to_string(),
        "the NVIDIA driver (libcuda) was not found; install it, or use `Cpu::new()`"
    );
}

#[test]
#[ignore = "needs the stand-in driver alone"]
fn needs_a_driver_without_nvrtc() {
    assert!(Cuda::new(0).unwrap_err().to_string().starts_with("NVRTC (libnvrtc) was not found; install"));
}

/// The stand-in driver refuses a real cubin, so getting as far as that shows that NVRTC made one.
#[test]
#[ignore = "needs the stand-in driver and NVIDIA's NVRTC"]
fn needs_real_nvrtc() {
    assert!(
        Cuda::new(0)
            .unwrap_err()
            .to_string()
            .starts_with("the CUDA driver's cuModuleLoadData failed with CUDA_ERROR_INVALID_IMAGE")
    );
}
