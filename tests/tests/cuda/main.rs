//! What only the CUDA back end has: replay, queued work, transfers and TF32. These tests also hold on a GPU.

mod emulated;
mod instructions;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tensor_compiler::emit;
use tensor_compiler::interpret::{Tensors, interpret};
use tensor_core::distributed::ProcessGroup;
use tensor_core::prelude::*;
use tensor_core::{ErrorKind, Result, checkpoint};
use tensor_tests::batch::{self, Runner};
use tensor_tests::{assert_close, random, widened};

#[model]
mod net {
    pub struct Mlp {
        layers: (Linear<20, 40>, Relu, Dropout![0.3], Linear<40, 5>),
    }

    pub struct Filters {
        conv: Conv2d<3, 5, 2>,
    }

    impl Filters {
        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![1, 3, 4, 4]) {
            opt.step(self, self.conv(x).tanh().sum().backward());
        }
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

    pub fn product(x: Tensor![70, 11], y: Tensor![11, 40]) -> Tensor![70, 40] {
        x.matmul(y)
    }

    pub fn ragged(
        x: Tensor![B <= 9, 1001],
        keep: Tensor![1001, dtype = bool],
    ) -> (Tensor![B, 1001], Tensor![B, 1001, dtype = bool]) {
        (if_else(keep, x, x[[.., ..1]]), (x > 0.0) & keep)
    }

    /// Its first two phases have five matmuls each, and so meet in an empty node.
    pub fn branches(x: Tensor![6, 6]) -> Tensor![6] {
        let branch = |rows| x[..rows].matmul(x).matmul(x.t()).sum(0);
        branch(2) + branch(3) + branch(4) + branch(5) + branch(6)
    }

    pub fn ends(x: Tensor![N <= 20_000], factor: f32) -> Tensor![2] {
        cat([x[..1], x[N - 1..]], 0) * factor
    }

    pub fn cached(x: Tensor![3]) -> Tensor![3] {
        x * 12345.0
    }

    pub fn nested(x: Tensor![A <= 12, B <= 9, 3]) -> Tensor![A, B, 3] {
        let inner = |h, row| (h * 0.5 + row, h * row);
        scan(|h, rows| scan(inner, h, rows, reverse = true), zeros([3]), x).1
    }

    pub fn long(x: Tensor![T <= 100_000, 3]) -> Tensor![3] {
        scan(|h, row| (h * 0.5 + row, ()), zeros([3]), x).0
    }

    pub struct Many {
        terms: [Term; 180],
    }

    struct Term {
        #[init(uniform())]
        value: Param![5],
    }

    impl Many {
        /// The sum is a tree, so that one kernel reads all the terms.
        pub fn total(&self) -> Tensor![5] {
            let twelve = |first| (1..12).fold(self.terms[first].value, |sum, at| sum + self.terms[first + at].value);
            (1..15).fold(twelve(0), |sum, at| sum + twelve(12 * at))
        }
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

/// Whether several replays give the CPU's result.
fn branches_are_right(device: &Cuda) -> Result<bool> {
    let (mut ws, mut on_cpu) = (Workspace::new(device)?, Workspace::new(&Cpu::with_threads(1))?);
    (0..4).try_fold(true, |is_right, seed| {
        // Small whole numbers make every sum exact.
        let x: Vec<f32> = random(seed, 36).iter().map(|value| (4.0 * value).round()).collect();
        Ok(is_right && net::branches(&mut ws, &x)?.to_vec()? == net::branches(&mut on_cpu, &x)?.as_slice())
    })
}

#[test]
fn branches_join_before_their_results_are_read() -> Result<()> {
    branches_are_right(&cuda()).map(|are_right| assert!(are_right))
}

/// Whether each of several queued calls, most with large inputs, sees its own input and scalar.
fn queued_calls_are_right(device: &Cuda) -> Result<bool> {
    // With no more large calls than there are staging slots, the host waits for nothing until the end.
    let lengths = [20_000, 19_999, 10_000, 5, 15_000];
    let mut results: Vec<Tensor![2, device = Cuda]> =
        lengths.iter().map(|_| Tensor::zeros(device)).collect::<Result<_>>()?;
    let mut ws = Workspace::new(device)?;
    for ((result, length), call) in results.iter_mut().zip(lengths).zip(1u8..) {
        net::ends_into(&mut ws, &vec![f32::from(call); length], f32::from(10 * call), result)?;
    }
    let mut expected = (1u8..).map(|call| [10.0 * f32::from(call * call); 2]);
    results.iter().try_fold(true, |is_right, result| Ok(is_right && result.to_vec()? == expected.next().unwrap()))
}

#[test]
fn uploads_run_ahead_of_their_calls() -> Result<()> {
    queued_calls_are_right(&cuda()).map(|are_right| assert!(are_right))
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
fn a_weight_with_its_channels_last_trains_and_resumes_as_on_the_cpu() -> Result<()> {
    fn resume<D: Device>(device: &D, path: &Path) -> Result<Vec<f32>> {
        let mut model = net::Filters::init(device, 0)?;
        let (mut opt, mut ws) = (Adam::new(&model)?, Workspace::new(device)?);
        if path.exists() {
            checkpoint::restore(path, &mut [("model", &mut model), ("opt", &mut opt)])?;
        }
        (0..2).try_for_each(|step| model.train(&mut ws, &mut opt, &random(step, 48)))?;
        checkpoint::save(path, &[("model", &model), ("opt", &opt)])?;
        model.to(&Cpu::with_threads(1))?.get("conv.weight")
    }
    let (cpu, device, folder) = (Cpu::with_threads(1), cuda(), tempfile::tempdir().unwrap());
    let [plain, mixed] = ["plain", "mixed"].map(|name| folder.path().join(name));
    for got in [resume(&device, &mixed)?, resume(&cpu, &mixed)?, resume(&device, &mixed)?] {
        assert_close(&got, &resume(&cpu, &plain)?, 1e-5, "the weight");
    }
    Ok(())
}

#[test]
fn a_matmul_rounds_to_tf32_only_if_that_is_allowed() -> Result<()> {
    fn run<D: Device>(device: &D) -> Result<Vec<f32>> {
        net::product(&mut Workspace::new(device)?, &random(0, 770), &random(1, 440))?.to_vec()
    }
    let (expected, full, rounded) = (run(&Cpu::with_threads(1))?, run(&cuda())?, run(&cuda().with_tf32(true))?);
    assert_close(&full, &expected, 1e-6, "the result");
    assert_close(&rounded, &expected, 2e-3, "the result in TF32");
    assert!(rounded != full);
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
fn a_view_may_start_at_any_element() -> Result<()> {
    let (device, data) = (cuda(), random(0, 50_010));
    let (mut ws, tensor) = (Workspace::new(&device)?, <Tensor![50_010, device = Cuda]>::from_slice(&device, &data)?);
    for (start, length) in [(1, 40), (2, 7), (3, 50_000), (4, 40)] {
        let (x, y) = (tensor.view().narrow(0, start, length)?, &data[..length]);
        let expected: Vec<f32> = data[start..].iter().zip(y).map(|(x, y)| x * 2.0 + y).collect();
        assert!(net::scaled(&mut ws, x, y, 2.0)?.to_vec()? == expected, "{length} from {start}");
    }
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

#[test]
fn scans_give_the_same_with_and_without_a_graph() -> Result<()> {
    fn run<D: Device>(device: &D) -> Result<Vec<f32>> {
        let (x, mut all) = (random(0, 3 * 200), Vec::new());
        let (mut nested, mut long) = (Workspace::new(device)?, Workspace::new(device)?);
        for [a, b] in [[12, 9], [2, 3], [11, 7], [1, 1]] {
            all.extend(net::nested(&mut nested, View::from_slice(&x[..a * b * 3], [a, b, 3])?)?.to_vec()?);
            all.extend(net::long(&mut long, &x[..a * b * 3])?.to_vec()?);
        }
        Ok(all)
    }
    assert_close(&run(&cuda())?, &run(&Cpu::with_threads(1))?, 1e-6, "the scans");
    Ok(())
}

/// The input's bound alone widens the indices of each kernel that reads it. A `Runner` allocates only what a call has.
#[test]
fn indices_of_64_bits() {
    let source = "mod wide {
        pub fn run(x: Tensor![N <= 1 << 30]) -> (Tensor![1, 4, 5, 5], Tensor![20, 20], Tensor![20, 8], Tensor![2, 10, 8]) {
            let image = |count, side| x[..count * side * side * 4].reshape([count, side, side, 4]).permute([0, 3, 1, 2]);
            let (rows, heads) = (x[..160].reshape([20, 8]), x[..160].reshape([2, 10, 8]));
            let attended = scaled_dot_product_attention(heads, heads, heads, is_causal = true);
            (conv2d(image(1, 5), image(4, 3), padding = 1), rows.matmul(rows.t()), rows.softmax(-1), attended)
        }
    }";
    let (graph, dims) = (tensor_tests::graph(source, "run"), [160, 1]);
    let plan = batch::plan(&graph);
    let printed = emit::cuda::program(&plan, emit::cuda::Counts { buffers: 7, dims: 2 });
    assert!(printed.source.matches("using namespace wide;").count() >= 4, "{plan:#}");
    let given = Tensors::from([("x".into(), widened(&random(0, 160)))]);
    let (has_failed, found) = Runner::load(Path::new(""), "", &graph, &plan).run(&cuda(), &dims, &given);
    assert!(!has_failed);
    interpret(&graph, &dims, &given)
        .iter()
        .for_each(|(name, expected)| assert_close(&found[name], expected, 1e-5, name));
}

/// The emulator, like CUDA 12.0, takes 4,096 bytes of parameters.
#[test]
fn a_kernel_may_have_more_operands_than_its_parameters_hold() -> Result<()> {
    let (cpu, device) = (Cpu::with_threads(1), cuda());
    let (model, mut ws) = (net::Many::init(&cpu, 0)?, Workspace::new(&device)?);
    let got = model.to(&device)?.total(&mut ws)?.to_vec()?;
    assert!(ws.plan().kernels()[0].cuda().unwrap().contains(" p180 = "));
    assert_close(&got, model.total(&mut Workspace::new(&cpu)?)?.as_slice(), 1e-6, "the total");
    Ok(())
}

#[test]
fn a_new_graph_is_safe_beside_another_threads_frees() -> Result<()> {
    let is_done = AtomicBool::new(false);
    let churn = |device: Cuda| {
        while !is_done.load(Relaxed) {
            drop((<Tensor![1000, device = Cuda]>::zeros(&device)?, device.pinned::<f32>(1000)?));
            std::thread::yield_now();
        }
        Ok(())
    };
    let build = |device: Cuda| {
        let x = [1.0; 5];
        (0..20).map(|_| net::scaled(&mut Workspace::new(&device)?, &x, &x, 2.0)?.to_vec()).collect::<Result<Vec<_>>>()
    };
    let (own, other) = (cuda(), cuda());
    std::thread::scope(|scope| {
        let churning = scope.spawn(|| churn(other));
        let results = build(own);
        is_done.store(true, Relaxed);
        assert_eq!(results?, [[3.0; 5]; 20]);
        churning.join().unwrap()
    })
}

/// A whole step, whose backward pass nothing waits for, so NCCL must keep the stream's order.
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
