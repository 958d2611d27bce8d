use crate::job::Job;
use tensor_core::Result;
use tensor_core::data::{DataLoader, Epoch, TensorDataset};
use tensor_core::distributed::ProcessGroup;

const BATCH_SIZES: [usize; 3] = [2, 5, 1];

/// Every rank's batches, joined in the order of the ranks. Ranks with unequal numbers of batches would fail.
fn joined(group: &ProcessGroup, mut epoch: Epoch<Vec<u32>>) -> Result<Vec<Vec<u32>>> {
    let mut steps = Vec::new();
    while let Some(batch) = epoch.next_batch()? {
        assert!(batch.len() <= BATCH_SIZES[group.rank()]);
        let mut places = [0.0; 8];
        let share = &mut places[BATCH_SIZES[..group.rank()].iter().sum()..];
        share.iter_mut().zip(batch).for_each(|(place, &sample)| *place = sample.into());
        group.all_reduce(&mut places)?;
        steps.push(places.into_iter().filter(|&sample| sample != 0.0).map(|sample| sample as u32).collect());
    }
    Ok(steps)
}

#[test]
fn the_joined_batches_are_those_of_one_loader() {
    let job = Job::new(|group, _, _| {
        for (samples, drop_last, workers) in
            [(0, false, 0), (1, false, 1), (16, false, 0), (17, false, 2), (23, true, 1)]
        {
            let builder = |batch_size| {
                let numbers = TensorDataset::new((1..=samples).collect(), [samples as usize]).unwrap();
                DataLoader::builder(numbers).batch_size(batch_size).shuffle(true).drop_last(drop_last)
            };
            let mut whole = builder(8).build()?;
            let mut shard = builder(BATCH_SIZES[group.rank()]).num_workers(workers).build_sharded(group)?;
            assert_eq!(shard.len(), whole.len());
            for skipped in [0, 3] {
                let mut epoch = whole.epoch(skipped).skip_samples(skipped);
                let expected: Vec<_> = std::iter::from_fn(|| epoch.next_batch().unwrap().cloned()).collect();
                assert_eq!(joined(group, shard.epoch(skipped).skip_samples(skipped))?, expected);
            }
            let mut all = joined(group, shard.epoch(1))?.concat();
            all.sort();
            assert!(drop_last || all.into_iter().eq(1..=samples));
        }
        Ok(())
    });
    job.passes(3, "");
}

#[test]
fn all_ranks_go_on_from_the_position_of_rank_0() {
    let job = Job::new(|group, _, _| {
        let builder = |batch_size| {
            let numbers = TensorDataset::new((0..100u32).collect(), [100]).unwrap();
            DataLoader::builder(numbers).batch_size(batch_size).drop_last(true)
        };
        let mut loader = builder(BATCH_SIZES[group.rank()]).num_workers(1).build_sharded(group)?;
        if group.rank() == 0 {
            loader.epoch(1).skip(8).next_batch()?;
        }
        group.broadcast(&mut [("seen", &mut loader)])?;
        let (mut steps, own_start) = (Vec::new(), BATCH_SIZES[..group.rank()].iter().sum::<usize>());
        for _ in loader.current_epoch()..4 {
            let mut count = 0;
            while let Some(first) = loader.next_batch()?.map(|batch| batch[0] as usize) {
                assert_eq!(first, loader.position() % 100 - 8 + own_start);
                count += 1;
            }
            steps.push(count);
        }
        assert_eq!(steps, [3, 12, 12]);
        Ok(())
    });
    job.passes(3, "");
}
