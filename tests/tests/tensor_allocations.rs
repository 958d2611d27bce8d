//! What host tensors and views allocate. A binary of its own, so that no other test allocates meanwhile.

use tensor_core::prelude::*;
use tensor_core::shape::Axis;
use tensor_core::{Result, concat};
use tensor_tests::allocations::{Counting, during, peak_during};
use tensor_tests::{Target, device, random};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[model]
mod net {
    pub fn double(x: Tensor![B <= 4, 2]) -> Tensor![B, 2] {
        x * 2
    }
}

#[test]
fn a_tensor_is_one_allocation_and_a_copy_is_none() -> Result<()> {
    const COUNT: usize = 70_000;
    let (cpu, mut tensors) = (Cpu::with_threads(2), Vec::with_capacity(COUNT));
    let fill = |tensors: &mut Vec<Tensor![1]>| tensors.extend((0..COUNT).map(|_| Tensor::zeros(&cpu).unwrap()));
    assert_eq!(during(|| fill(&mut tensors)), COUNT);
    fastrand::Rng::with_seed(0).shuffle(&mut tensors);
    assert_eq!(during(|| tensors.clear()), 0);
    assert_eq!(peak_during(|| fill(&mut tensors)), 16 * COUNT);

    let (target, mut data) = (device(), random(0, 400 * 400));
    let tensor = <Tensor![400, 400, device = Target]>::from_slice(&target, &data)?;
    let (view, mut other) = (tensor.view(), <Tensor![R <= 400, C <= 400]>::zeros(&cpu)?);
    for view in [view.narrow(0, 3, 390)?, view.narrow(1, 3, 390)?, view.transpose(0, 1)?] {
        let length = view.shape().iter().product();
        assert_eq!(during(|| view.copy_to(&mut data[..length]).unwrap()), 0);
        assert_eq!(during(|| other.copy_from_view(view).unwrap()), 0);
        assert!(other.as_slice() == &data[..length]);
    }
    assert_eq!(during(|| drop(concat(&cpu, (&other, &other), Axis::<1>).unwrap())), 1);

    let (pairs, mut ws) = (<Tensor![4, 2, device = Target]>::zeros(&target)?, Workspace::new(&target)?);
    let mut call = |view| during(|| _ = net::double(&mut ws, view).unwrap());
    assert_eq!(call(pairs.view().narrow(0, 1, 2)?), 0, "a contiguous view is not gathered");
    assert!((1..=2).contains(&call(view.narrow(0, 0, 2)?.narrow(1, 0, 2)?)), "the room, and the list that holds it");
    assert_eq!(call(view.narrow(0, 0, 4)?.narrow(1, 0, 2)?), 0, "the room is kept, and fits the bounds");
    Ok(())
}
