//! A loader keeps its place in a run, and a checkpoint keeps the loader's.

use crate::{failure, numbers};
use tempfile::NamedTempFile;
use tensor_core::data::DataLoader;
use tensor_core::{Result, checkpoint};

type Loader = DataLoader<Vec<u32>>;

fn loader(samples: u32, batch_size: usize, drop_last: bool) -> Loader {
    let builder = DataLoader::builder(numbers(0..samples)).batch_size(batch_size).drop_last(drop_last);
    builder.shuffle(true).num_workers(1).build().unwrap()
}

/// What the next calls give, the ends of epochs too.
fn next(loader: &mut Loader, calls: usize) -> Vec<Option<Vec<u32>>> {
    (0..calls).map(|_| loader.next_batch().unwrap().cloned()).collect()
}

#[test]
fn every_epoch_has_all_its_steps() -> Result<()> {
    for (samples, drop_last, steps) in [(100, true, 12), (100, false, 13), (96, true, 12), (7, true, 0), (0, false, 0)]
    {
        let (mut tracking, mut numbered) = (loader(samples, 8, drop_last), loader(samples, 8, drop_last));
        for epoch in 0..10 {
            assert_eq!((tracking.current_epoch(), tracking.position()), (epoch, epoch * samples as usize));
            let (got, mut expected) = (next(&mut tracking, steps + 1), numbered.epoch(epoch));
            assert_eq!(got.iter().position(Option::is_none), Some(steps));
            for batch in got {
                assert_eq!(batch.as_ref(), expected.next_batch()?);
            }
        }
    }
    Ok(())
}

#[test]
fn a_loader_resumes_after_any_call() -> Result<()> {
    let file = NamedTempFile::new().unwrap();
    for drop_last in [false, true] {
        let whole = next(&mut loader(5, 2, drop_last), 10);
        let (mut stopped, mut resumed) = (loader(5, 2, drop_last), loader(5, 2, drop_last));
        for calls in 0..whole.len() {
            checkpoint::save(&file, &[("seen", &stopped)])?;
            checkpoint::restore(&file, &mut [("seen", &mut resumed)])?;
            assert_eq!(next(&mut resumed, whole.len() - calls), whole[calls..]);
            stopped.next_batch()?;
        }
    }
    Ok(())
}

#[test]
fn a_count_of_samples_is_a_position_for_any_batch_size() -> Result<()> {
    let (file, mut resumed) = (NamedTempFile::new().unwrap(), loader(100, 3, false));
    let order = loader(100, 100, false).epoch(2).next_batch()?.unwrap().clone();
    for seen in [200usize, 216] {
        checkpoint::save(&file, &[("seen", &seen)])?;
        checkpoint::restore(&file, &mut [("seen", &mut resumed)])?;
        assert_eq!((resumed.current_epoch(), resumed.position()), (2, seen));
        assert_eq!(resumed.next_batch()?.unwrap(), &order[seen - 200..][..3]);
    }
    Ok(())
}

#[test]
fn the_position_in_another_dataset_is_refused() -> Result<()> {
    let (file, mut other) = (NamedTempFile::new().unwrap(), loader(120, 8, false));
    other.next_batch()?;
    checkpoint::save(&file, &[("seen", &loader(100, 8, false))])?;
    let refusal = failure(checkpoint::restore(&file, &mut [("seen", &mut other)]));
    assert!(refusal.ends_with("has the position of a loader of 100 samples, but this one has 120"), "{refusal}");
    assert_eq!(other.position(), 8);
    Ok(())
}

#[test]
fn counting_samples_across_a_dropped_batch_is_an_error() {
    let count_samples = |mut loader: Loader, derives_epoch: bool| {
        let mut seen = 0;
        for epoch in 0..10 {
            let mut batches = loader.epoch(if derives_epoch { seen / 100 } else { epoch }).skip_samples(seen % 100);
            while let Some(batch) = batches.next_batch()? {
                seen += batch.len();
            }
        }
        Ok(seen)
    };
    for (derives_epoch, epoch) in [(false, 1), (true, 0)] {
        let refusal = failure(count_samples(loader(100, 8, true), derives_epoch));
        assert!(
            refusal.starts_with(&format!("OutOfRange: `skip_samples(96)` leaves epoch {epoch} no batches")),
            "{refusal}"
        );
        for whole in [loader(100, 8, false), loader(100, 10, true)] {
            assert_eq!(count_samples(whole, derives_epoch).unwrap(), 1000);
        }
    }
}
