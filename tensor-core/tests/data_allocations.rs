//! A binary of its own, so that no other test allocates meanwhile.

#[expect(dead_code, reason = "only the counter is used here")]
#[path = "../../tests/src/allocations.rs"]
mod allocations;

use tensor_core::Result;
use tensor_core::data::{DataLoader, Dataset, StackDataset, TensorDataset, random_split};

#[global_allocator]
static ALLOCATOR: allocations::Counting = allocations::Counting;

#[test]
fn epochs_allocate_nothing() -> Result<()> {
    assert_eq!(allocations::during(|| drop(std::hint::black_box(Box::new(1)))), 1, "the counter counts");
    let pixels = TensorDataset::new(vec![1u8; 500 * 64], [500, 64])?;
    let pairs = StackDataset::new(pixels, TensorDataset::new(vec![1u32; 500], [500])?)?;
    // One worker, because the first epoch then proves that it has started, which allocates.
    for workers in [0, 1] {
        let [most, _] = random_split(pairs.clone(), [401, 99], 0)?;
        let nested = most.concat(pairs.clone())?;
        let mut loader = DataLoader::builder(nested).batch_size(8).shuffle(true).num_workers(workers).build()?;
        loader.epoch(0).next_batch()?;
        let mut seen = 0;
        let count = allocations::during(|| {
            for epoch in 1..=5 {
                loader.epoch(epoch).skip(3).next_batch().unwrap();
                let mut batches = loader.epoch(epoch);
                while let Some((_, labels)) = batches.next_batch().unwrap() {
                    seen += labels.len();
                }
            }
        });
        assert_eq!((count, seen), (0, 5 * 901), "with {workers} workers");
    }
    Ok(())
}
