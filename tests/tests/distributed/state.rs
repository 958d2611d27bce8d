//! What stays a rank's own, and what a broadcast does to it.

use crate::job::Job;
use crate::net::Net;
use tensor_core::prelude::*;
use tensor_tests::assert_close;

#[model]
mod net {
    pub struct Normed {
        norm: BatchNorm1d<1>,
    }

    impl Normed {
        pub fn backward(&mut self, kept: &mut Gradients<Self>, x: Tensor![2, 1]) {
            kept.add(self.norm(x).square().mean().backward());
        }
    }

    pub fn noise() -> Tensor![1] {
        rand([1])
    }
}

#[test]
fn batch_norm_statistics_are_each_ranks_own_until_a_broadcast() {
    let job = Job::new(|group, _, _| {
        let (cpu, rank) = (Cpu::with_threads(1), group.rank() as f32);
        let mut model = net::Normed::init(&cpu, 0)?;
        let mut kept = Gradients::new(&model)?;
        model.backward(&mut Workspace::new(&cpu)?, &mut kept, &[rank, rank + 2.0])?;
        group.average_gradients(&mut kept, 2)?;
        assert_close(&model.get("norm.running_mean")?, &[0.1 * (rank + 1.0)], 1e-6, "its own mean");
        group.broadcast(&mut [("model", &mut model)])?;
        assert_close(&model.get("norm.running_mean")?, &[0.1], 1e-6, "rank 0's mean");
        Ok(())
    });
    job.passes(2, "");
}

#[test]
fn a_broadcast_crosses_between_the_cpu_and_a_gpu() {
    let job = Job::new(|group, _, _| {
        let (cpu, seed) = (Cpu::with_threads(1), group.rank() as u64);
        let expected = Net::init(&cpu, 0)?.get("fc1.weight")?;
        for rank_on_gpu in [0, 1] {
            let (mut on_cpu, mut on_gpu) = (Net::init(&cpu, seed)?, Net::init(&Cuda::new(0)?, seed)?);
            let received = if group.rank() == rank_on_gpu {
                group.broadcast(&mut [("model", &mut on_gpu)]).and_then(|()| on_gpu.get("fc1.weight"))
            } else {
                group.broadcast(&mut [("model", &mut on_cpu)]).and_then(|()| on_cpu.get("fc1.weight"))
            };
            assert_eq!(received?, expected);
        }
        Ok(())
    });
    job.passes(2, "");
}

#[test]
fn each_rank_draws_its_own_numbers_and_rank_0s_state_resumes_them_all() {
    let job = Job::new(|group, _, _| {
        let cpu = Cpu::with_threads(1);
        let draw = |ws: &mut Workspace<net::Noise>| net::noise(ws).map(|noise| noise.as_slice()[0]);
        let (mut unbroken, mut resumed) = (Workspace::new(&cpu)?, Workspace::new(&cpu)?);
        let mut unasked = [0.0; 6];
        unasked[2 * group.rank()..][..2].copy_from_slice(&[draw(&mut unbroken)?.into(), draw(&mut resumed)?.into()]);
        group.all_reduce(&mut unasked)?;
        assert!((0..6).all(|at| !unasked[..at].contains(&unasked[at])), "{unasked:?}");

        [&mut unbroken, &mut resumed].into_iter().for_each(|ws| ws.seed(0));
        group.broadcast(&mut [("ws", &mut unbroken)])?;
        let mut draws = [0.0; 3];
        draws[group.rank()] = draw(&mut unbroken)?.into();
        group.all_reduce(&mut draws)?;
        assert!(draws[0] != draws[1] && draws[1] != draws[2] && draws[2] != draws[0], "{draws:?}");

        if group.rank() == 0 {
            assert_eq!(f64::from(draw(&mut resumed)?), draws[0], "rank 0 draws as it would alone");
        }
        group.broadcast(&mut [("ws", &mut resumed)])?;
        assert_eq!(draw(&mut resumed)?, draw(&mut unbroken)?);

        let file = tempfile::NamedTempFile::new().unwrap();
        tensor_core::checkpoint::save(&file, &[("ws", &unbroken)])?;
        let saved = std::fs::read(&file).unwrap();
        let mut first_ranks = String::from_utf8(saved[8..].into()).unwrap();
        group.broadcast(&mut [("header", &mut first_ranks)])?;
        assert_eq!(first_ranks.as_bytes(), &saved[8..], "every rank saves rank 0's state");
        resumed.seed(9);
        tensor_core::checkpoint::restore(&file, &mut [("ws", &mut resumed)])?;
        assert_eq!(draw(&mut resumed)?, draw(&mut unbroken)?);
        Ok(())
    });
    job.passes(3, "");
}

#[test]
fn ranks_that_are_bound_to_no_cores_divide_them() {
    let job = Job::new(|group, _, _| {
        assert_eq!(group.threads(), (Cpu::new().threads() / 2).max(1));
        assert_eq!([group.local_rank(), group.world_size()], [group.rank(), 2]);
        Ok(())
    });
    job.passes(2, "");
}
