//! Padded batches, buckets and weights.

use crate::{failure, numbers};
use tensor_core::Result;
use tensor_core::data::{DataLoader, Dataset, Padded, SequenceDataset, StackDataset};

fn epoch(loader: &mut DataLoader<Vec<u32>>) -> Result<Vec<Vec<u32>>> {
    std::iter::from_fn(|| loader.next_batch().map(|batch| batch.cloned()).transpose()).collect()
}

#[test]
fn each_batch_is_padded_to_its_own_longest() -> Result<()> {
    let texts = SequenceDataset::new([&[1i32][..], &[2, 3, 4], &[], &[5, 6], &[7], &[8], &[]]);
    let mut loader =
        DataLoader::builder(StackDataset::new(texts, numbers(0..7))?).batch_size(3).num_workers(1).build()?;
    for (rows, lengths) in
        [(&[1, 0, 0, 2, 3, 4, 0, 0, 0][..], &[1, 3, 0][..]), (&[5, 6, 7, 0, 8, 0], &[2, 1, 1]), (&[0], &[0])]
    {
        let (ids, _) = loader.next_batch()?.unwrap();
        assert_eq!((ids.view()?.as_slice(), ids.lengths()), (rows, lengths));
        assert!(ids.mask().iter().copied().eq(rows.iter().map(|&id| id != 0)));
    }
    Ok(())
}

/// Its samples have so many elements, as up to three steps of two.
struct Frames(&'static [usize]);

impl Dataset for Frames {
    type Batch = Padded<f32>;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn shapes(&self) -> Vec<Vec<usize>> {
        vec![vec![3, 2]]
    }

    fn read(&self, index: usize, batch: &mut Padded<f32>) -> Result<()> {
        batch.push(&[1.0; 8][..self.0[index]]);
        Ok(())
    }
}

#[test]
fn a_sequence_has_whole_steps_up_to_the_greatest_length() -> Result<()> {
    let mut loader = DataLoader::builder(Frames(&[2, 4, 2, 3, 8])).batch_size(2).build()?;
    let batch = loader.next_batch()?.unwrap();
    assert_eq!((batch.frames()?.shape(), batch.lengths()), ([2, 2, 2], &[1, 2][..]));
    assert_eq!(batch.frames()?.as_slice(), [1.0, 1.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0]);
    assert!(batch.view().is_err());
    assert!(failure(loader.next_batch()).contains("sample 3 added 3 elements"));
    assert!(failure(loader.next_batch()).contains("sample 4 added 8 elements"));
    Ok(())
}

#[test]
fn buckets_hold_each_sample_once_among_similar_ones() -> Result<()> {
    let build = || DataLoader::builder(numbers(0..1003)).batch_size(10).shuffle(true).group_by_length(0..1003).build();
    let mut loader = build()?;
    let [first, second] = [epoch(&mut loader)?, epoch(&mut loader)?];
    let mut all = first.concat();
    all.sort_unstable();
    assert!(all.into_iter().eq(0..1003) && first != second && !first.is_sorted());
    assert!(first[..100].iter().all(|batch| batch[9] - batch[0] < 80), "{first:?}");
    assert_ne!(first[100], [1000, 1001, 1002]);
    assert_eq!(build()?.epoch(1).skip(7).next_batch()?, Some(&second[7]));
    Ok(())
}

#[test]
fn weights_set_how_often_a_sample_comes() -> Result<()> {
    let build = |weights: Vec<f64>| DataLoader::builder(numbers(0..4000)).batch_size(4000).weights(weights).build();
    let drawn = epoch(&mut build([0.0, 1.0, 3.0, 0.0].repeat(1000))?)?.concat();
    let counts = [0, 1, 2, 3].map(|kind| drawn.iter().filter(|&&index| index % 4 == kind).count());
    assert!(counts[0] + counts[3] == 0 && (900..1100).contains(&counts[1]) && drawn.len() == 4000, "{counts:?}");
    for (weights, cause) in [
        (vec![1.0; 3], "4000 samples, but there are 3 weights"),
        (vec![0.0; 4000], "all 4000 weights are zero"),
        ([1.0, -1.0].repeat(2000), "sample 1 has the weight -1"),
        (vec![f64::NAN; 4000], "sample 0 has the weight NaN"),
    ] {
        assert!(failure(build(weights)).contains(cause), "{cause}");
    }
    Ok(())
}
