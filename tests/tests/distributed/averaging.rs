//! Sums over the ranks, against numbers that are exact.

use crate::failure;
use crate::job::Job;
use crate::net::Net;
use tensor_core::prelude::*;
use tensor_tests::allocations;

#[model]
mod net {
    pub struct Three {
        #[init(ones)]
        a: Param![1],
        #[init(ones)]
        b: Param![1],
        #[init(ones)]
        c: Param![1],
    }

    impl Three {
        pub fn pull_a(&self, kept: &mut Gradients<Self>, force: f32) {
            kept.add((self.a * force).sum().backward());
        }

        pub fn pull_b(&self, kept: &mut Gradients<Self>, force: f32) {
            kept.add((self.b * force).sum().backward());
        }

        pub fn pull_c(&self, kept: &mut Gradients<Self>, force: f32) {
            kept.add((self.c * force).sum().backward());
        }

        pub fn update(&mut self, opt: &mut Sgd<Self>, kept: &Gradients<Self>) {
            opt.step(self, kept);
        }
    }

    /// More floats than one all-reduce takes.
    pub const LARGE: usize = 4_200_000;

    pub struct Large {
        #[init(zeros)]
        weight: Param![LARGE],
    }

    impl Large {
        pub fn pull(&self, kept: &mut Gradients<Self>, forces: Tensor![LARGE]) {
            kept.add((self.weight * forces).sum().backward());
        }
    }
}

#[test]
fn a_parameter_is_stepped_if_a_rank_with_samples_reached_it() {
    let job = Job::new(|group, _, _| {
        let cpu = Cpu::with_threads(1);
        let mut model = net::Three::init(&cpu, 0)?;
        let (mut opt, mut kept, mut ws) = (Sgd::new(&model)?, Gradients::new(&model)?, Workspace::new(&cpu)?);
        (opt.lr, opt.weight_decay) = (1.0, 0.5);
        match group.rank() {
            0 => model.pull_a(&mut Workspace::new(&cpu)?, &mut kept, 4.0)?,
            1 => model.pull_b(&mut Workspace::new(&cpu)?, &mut kept, 8.0)?,
            _ => model.pull_c(&mut Workspace::new(&cpu)?, &mut kept, f32::NAN)?,
        }
        assert_eq!(group.average_gradients(&mut kept, [1, 3, 0][group.rank()])?, 4);
        assert_eq!([kept.get("a")?, kept.get("b")?, kept.get("c")?].concat(), [1.0, 6.0, 0.0]);
        model.update(&mut ws, &mut opt, &kept)?;

        // With no samples anywhere, a step changes nothing.
        assert_eq!(group.average_gradients(&mut kept, 0)?, 0);
        model.update(&mut ws, &mut opt, &kept)?;
        assert_eq!([model.get("a")?, model.get("b")?, model.get("c")?].concat(), [-0.5, -5.5, 1.0]);
        Ok(())
    });
    job.passes(3, "");
}

#[test]
fn sums_that_take_several_all_reduces_are_whole_and_allocate_nothing() {
    let job = Job::new(|group, _, _| {
        let (cpu, rank) = (Cpu::with_threads(1), group.rank());
        let ramp = |length: usize, factor: usize| (0..length).map(move |at| (at % 1009 * factor) as f32);
        let model = net::Large::init(&cpu, 0)?;
        let (mut kept, forces) = (Gradients::new(&model)?, Vec::from_iter(ramp(net::LARGE, [4, 8][rank])));
        model.pull(&mut Workspace::new(&cpu)?, &mut kept, &forces)?;
        let mut values: Vec<f64> = ramp(net::LARGE / 2, [4, 8][rank]).map(f64::from).collect();

        let allocations = allocations::during(|| {
            group.average_gradients(&mut kept, [1, 3][rank]).unwrap();
            group.all_reduce(&mut values).unwrap();
            group.barrier().unwrap();
        });
        assert_eq!(allocations, 0);
        assert!(kept.get("weight")?.into_iter().eq(ramp(net::LARGE, 7)));
        assert!(values.into_iter().eq(ramp(net::LARGE / 2, 12).map(f64::from)));
        Ok(())
    });
    job.passes(2, "");
}

#[test]
fn a_rank_without_nccl_is_an_error_on_all() {
    let job = Job::new(|group, _, _| {
        let mut gradients = Gradients::new(&Net::init(&Cuda::new(group.local_rank())?, 0)?)?;
        let error = failure(group.average_gradients(&mut gradients, 1));
        assert!(error.starts_with("Distributed: on rank 1, NCCL cannot be loaded ("), "{error}");
        group.barrier()
    });
    std::fs::create_dir(job.libraries(1)).unwrap();
    std::fs::write(job.libraries(1).join("libnccl.so.2"), "").unwrap();
    job.passes(2, "");
}

#[test]
fn ranks_on_one_gpu_are_told_to_take_their_own() {
    let job = Job::new(|group, _, _| {
        let mut gradients = Gradients::new(&Net::init(&Cuda::new(0)?, 0)?)?;
        group.average_gradients(&mut gradients, 1).map(drop)
    });
    let output = job.fails(2, "");
    assert!(output.contains("(Duplicate GPU detected); give each rank a GPU of its own"), "{output}");
}
