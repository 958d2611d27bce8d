//! Ranks that differ get an error, where MPI by itself would hang or sum unrelated numbers.

use crate::failure;
use crate::job::Job;
use crate::net::{Net, Wider};
use tensor_core::data::{DataLoader, TensorDataset};
use tensor_core::distributed::ProcessGroup;
use tensor_core::prelude::*;

#[test]
fn a_mismatched_model_fails_at_start_up() {
    let job = Job::new(|group, _, _| match (group.rank(), Cpu::with_threads(1)) {
        (2, cpu) => group.broadcast(&mut [("model", &mut Wider::init(&cpu, 0)?)]),
        (_, cpu) => group.broadcast(&mut [("model", &mut Net::init(&cpu, 0)?)]),
    });
    job.fails(3, "");
    let expected = "the ranks disagree on what they broadcast: rank 0 has `model.fc1.weight` (f32 [19, 5]), \
                    but rank 2 has `model.fc1.weight` (f32 [20, 5])";
    assert_eq!([0, 1, 2].map(|rank| job.outcome(rank)), [expected; 3]);
}

#[test]
fn each_disagreement_is_named_on_every_rank_and_changes_nothing() {
    let job = Job::new(|group, _, _| {
        let (cpu, rank) = (Cpu::with_threads(1), group.rank());
        let assert_is = |error: String, expected: &str| assert_eq!(error, format!("Distributed: {expected}"));
        let (mut model, mut step) = (Net::init(&cpu, rank as u64)?, rank);
        let (mut gradients, before) = (Gradients::new(&model)?, model.get("fc1.weight")?);

        let parts: &mut [(&str, &mut dyn tensor_core::checkpoint::Part)] =
            &mut [("model", &mut model), ("step", &mut step)];
        assert_is(
            failure(group.broadcast(&mut parts[..=rank])),
            "the ranks disagree on what they broadcast: rank 0 has nothing more, \
             but rank 1 has `step` of the type `usize`",
        );
        assert_eq!((model.get("fc1.weight")?, step), (before, rank));

        let mut wider = Gradients::new(&Wider::init(&cpu, 0)?)?;
        assert_is(
            failure(match rank {
                0 => group.average_gradients(&mut gradients, 1),
                _ => group.average_gradients(&mut wider, 1),
            }),
            "the ranks disagree on their gradients: rank 0 has `fc1.weight` (f32 [19, 5]), \
             but rank 1 has `fc1.weight` (f32 [20, 5])",
        );
        assert_is(
            failure(match rank {
                0 => group.average_gradients(&mut gradients, 1),
                _ => group.average_gradients(&mut Gradients::new(&model.to(&Cuda::new(0)?)?)?, 1),
            }),
            "the ranks disagree on their gradients: rank 0 has them on the CPU, but rank 1 has them on a GPU",
        );
        assert_is(
            failure(if rank == 0 { group.barrier() } else { group.average_gradients(&mut gradients, 1).map(drop) }),
            "the ranks are out of step: rank 0 called `barrier`, but rank 1 called `average_gradients`",
        );

        let mut values = [1.0; 2];
        assert_is(failure(group.all_reduce(&mut values[rank..])), "`values` has 2 elements on rank 0, but 1 on rank 1");
        assert_eq!(values, [1.0; 2]);

        let loader = |samples| DataLoader::builder(TensorDataset::new(vec![0u8; samples], [samples]).unwrap());
        assert_is(
            failure(loader(9 + rank).build_sharded(group)),
            "the ranks disagree on their loaders: rank 0 has 9 samples, but rank 1 has 10 samples",
        );
        assert_is(
            failure(loader(9).seed(rank as u64).build_sharded(group)),
            "the ranks disagree on their loaders: rank 0 has `seed(0)`, but rank 1 has `seed(1)`",
        );
        assert_is(
            failure(ProcessGroup::init()),
            "this process has started MPI before; call `ProcessGroup::init` once, and pass it on",
        );
        group.barrier()
    });
    job.passes(2, "");
}

#[test]
fn tasks_that_mpi_cannot_join_do_not_train_alone() {
    let (status, output) = Job::new(|_, _, _| Ok(())).without_mpirun(&["SLURM_STEP_NUM_TASKS=2"]);
    assert!(output.contains("a launcher set SLURM_STEP_NUM_TASKS=2, but MPI finds no other rank"), "{output}");
    assert_eq!(status, 1);
}
