//! Host tensors and views: striding, joining, crossing devices, and `ndarray`.

use crate::arguments::net::{double, grid};
use crate::failure;
use ndarray::{Array, Array3, ArrayView, Dimension, s};
use tensor_core::prelude::*;
use tensor_core::shape::{Axis, Bounded, Concat, Const, Dynamic, Flatten, Shape};
use tensor_core::{Element, Host, Result, Strided, concat, stack};
use tensor_tests::{Target, device, random};

#[model]
mod net {
    pub struct Wide {
        layer: Linear<4096, 4096>,
    }
}

fn counting<S: Shape>(target: &Target, from: usize, count: usize) -> Result<Tensor<S, f32, Target>> {
    Tensor::from_slice(target, &(from..from + count).map(|number| number as f32).collect::<Vec<_>>())
}

fn row_major<E: Copy, D: Dimension>(array: ArrayView<E, D>) -> Vec<E> {
    array.iter().copied().collect()
}

/// Every order of three dimensions, whole and narrowed, against `ndarray`'s own iteration.
fn check_permutations<E: Element + PartialEq>(target: &Target, shape: [usize; 3], value: fn(usize) -> E) -> Result<()> {
    let array = Array3::from_shape_vec(shape, (0..shape.iter().product()).map(value).collect()).unwrap();
    let host = Strided::from_ndarray(array.view())?;
    let tensor = concat(target, [host], Axis::<0>)?;
    for dims in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let (view, expected) = (tensor.view().permute(dims)?, array.view().permuted_axes(dims));
        assert!(view.to_vec()? == row_major(expected), "{shape:?} as {dims:?}");
        let narrowed = view.narrow(2, 1, view.shape()[2] - 1)?;
        assert!(narrowed.to_vec()? == row_major(expected.slice(s![.., .., 1..])), "{shape:?} as {dims:?}, narrowed");
    }
    Ok(())
}

#[test]
fn permuted_and_narrowed_views_copy_in_row_major_order() -> Result<()> {
    let target = device();
    for shape in [[2, 3, 4], [1, 5, 1], [3, 8, 9], [2, 70, 17], [5, 2, 131]] {
        check_permutations(&target, shape, |at| at as f32)?;
        check_permutations(&target, shape, |at| 9 - at as i32)?;
        check_permutations(&target, shape, |at| (at % 251) as u8)?;
    }
    let view = View::from_slice(&[0.0; 6], [1, 2, 3])?;
    assert_eq!(failure(view.permute([0, 2, 2])), "Shape: `dims` is [0, 2, 2], which names dimension 2 twice");
    assert_eq!(failure(view.permute([0, 1, 3])), "Shape: there is no dimension 3 in a view of shape [1, 2, 3]");
    Ok(())
}

#[test]
fn contiguous_views_are_lent_where_they_lie() -> Result<()> {
    let mut tensor = <Tensor![4, 1, 3]>::zeros(&Cpu::with_threads(1))?;
    tensor.as_mut_slice()[4] = 7.0;
    let (view, start) = (tensor.view(), tensor.as_slice().as_ptr());
    let rows = view.narrow(0, 1, 2)?.transpose(0, 1)?.as_slice().unwrap();
    assert_eq!((rows.as_ptr(), rows), (start.wrapping_add(3), &[0.0, 7.0, 0.0, 0.0, 0.0, 0.0][..]));
    assert_eq!((view.narrow(2, 0, 2)?.as_slice(), view.transpose(0, 2)?.as_slice()), (None, None));
    let flat: View<(Const<12>,), f32, Host> = view.host().flatten(Axis::<0>, Axis::<2>)?;
    assert_eq!((flat.as_slice().as_ptr(), flat.shape()), (start, [12]));
    Ok(())
}

#[test]
fn calls_take_strided_views() -> Result<()> {
    let (target, cpu) = (device(), Cpu::with_threads(1));
    let (tensor, mut ws) = (counting::<(Const<2>, Const<3>)>(&target, 0, 6)?, Workspace::new(&target)?);
    let on_cpu = <Tensor![2, 3]>::from_slice(&cpu, &tensor.to_vec()?)?;
    let (view, host, bytes) = (tensor.view(), on_cpu.view().host(), ws.bytes());
    assert_eq!(double(&mut ws, view.narrow(0, 1, 1)?.narrow(1, 1, 2)?)?.to_vec()?, [8.0, 10.0]);
    assert_eq!(double(&mut ws, view.narrow(1, 1, 2)?)?.to_vec()?, [2.0, 4.0, 8.0, 10.0]);
    assert_eq!(double(&mut ws, view.transpose(0, 1)?)?.to_vec()?, [0.0, 6.0, 2.0, 8.0, 4.0, 10.0]);
    assert_eq!(double(&mut ws, host.transpose(0, 1)?)?.to_vec()?, [0.0, 6.0, 2.0, 8.0, 4.0, 10.0]);
    assert_eq!(ws.bytes(), bytes);

    let stepped = Strided::from_ndarray(ndarray::aview1(&[10.0, 0.0, 20.0]).slice_move(s![..;2]))?;
    assert_eq!(grid(&mut Workspace::new(&target)?, view.narrow(1, 0, 2)?, stepped)?.to_vec()?, [11.0, 27.0]);

    assert_eq!(
        failure(double(&mut ws, view.narrow(0, 0, 1)?.transpose(0, 1)?)),
        "Shape: `x` has shape [3, 1], but it must have shape [B, 2] with B = 3"
    );
    let foreign = counting::<(Const<2>, Const<3>)>(&device(), 0, 6)?;
    assert!(failure(double(&mut ws, foreign.view().transpose(0, 1)?)).starts_with("Device: `x` and the workspace"));
    Ok(())
}

#[test]
fn views_cross_devices_both_ways() -> Result<()> {
    let (target, cpu) = (device(), Cpu::with_threads(1));
    let source = counting::<(Const<2>, Const<3>)>(&target, 0, 6)?;
    let mut here = <Tensor![B <= 4, N <= 4]>::zeros(&cpu)?;
    let mut there = <Tensor![B <= 4, N <= 4, device = Target]>::zeros(&target)?;
    let (same, turned) = (([2, 3], source.to_vec()?), ([3, 2], vec![0.0, 3.0, 1.0, 4.0, 2.0, 5.0]));
    here.copy_from_view(&source)?;
    there.copy_from_view(&here)?;
    assert_eq!((there.shape(), there.to_vec()?), same);
    here.copy_from_view(source.view().transpose(0, 1)?)?;
    there.copy_from_view(here.view().host())?;
    assert_eq!((there.shape(), there.to_vec()?), turned);
    there.copy_from_view(source.view())?;
    assert_eq!((there.shape(), there.to_vec()?), same);
    there.copy_from_view(source.view().transpose(0, 1)?)?;
    assert_eq!((there.shape(), there.to_vec()?), turned);

    assert!(failure(there.copy_from_view(View::from_slice(&[0.0; 5], [1, 5])?)).contains("has shape [1, 5]"));
    #[cfg(feature = "cuda")]
    assert!(
        failure(there.copy_from_view(&counting::<(Const<1>, Const<1>)>(&device(), 0, 1)?)).contains("different GPUs")
    );
    assert_eq!((there.shape(), there.to_vec()?), turned);
    Ok(())
}

#[test]
fn joins_have_pytorchs_order_and_computed_types() -> Result<()> {
    let target = device();
    let a: Tensor![2, 2, device = Target] = counting(&target, 0, 4)?;
    let b: Tensor![2, 1, device = Target] = counting(&target, 4, 2)?;
    let wide: Tensor![2, 5, device = Target] = concat(&target, (&a, b.view(), &a), Axis::<1>)?;
    assert_eq!(wide.to_vec()?, [0.0, 1.0, 4.0, 0.0, 1.0, 2.0, 3.0, 5.0, 2.0, 3.0]);
    let tall: Tensor![6, 1, device = Target] = concat(&target, [&b; 3], Axis::<0>)?;
    assert_eq!(tall.to_vec()?, [4.0, 5.0].repeat(3));
    let front: Tensor![3, 2, 1, device = Target] = stack(&target, [&b; 3], Axis::<0>)?;
    assert_eq!(front.to_vec()?, tall.to_vec()?);

    let (turned, host) = (a.view().transpose(0, 1)?, View::from_slice(&[6.0, 7.0, 8.0, 9.0], [2, 2])?);
    let middle: Tensor![2, 2, 2, device = Target] = stack(&target, (host, &a), Axis::<1>)?;
    assert_eq!(middle.to_vec()?, [6.0, 7.0, 0.0, 1.0, 8.0, 9.0, 2.0, 3.0]);
    let last: Tensor![2, 2, 3, device = Target] = stack(&target, (&a, turned, host.transpose(0, 1)?), Axis::<2>)?;
    assert_eq!(last.to_vec()?, [0.0, 0.0, 6.0, 1.0, 2.0, 8.0, 2.0, 1.0, 7.0, 3.0, 3.0, 9.0]);
    let scalar = View::from_slice(&[true], [])?;
    let flags: Tensor![2, dtype = bool, device = Target] = stack(&target, [scalar; 2], Axis::<0>)?;
    assert_eq!((flags.to_vec()?, scalar.flatten(Axis::<0>, Axis::<0>)?.shape()), (vec![true; 2], [1]));
    Ok(())
}

#[test]
fn bounded_and_dynamic_sizes_are_checked_when_joined() -> Result<()> {
    let target = device();
    let few: Tensor![B <= 4, 2, device = Target] = counting(&target, 0, 2)?;
    let fixed: Tensor![3, 2, device = Target] = counting(&target, 2, 6)?;
    let mut rows: Tensor![B <= 7, 2, device = Target] = concat(&target, (&few, &fixed), Axis::<0>)?;
    assert_eq!((rows.shape(), rows.to_vec()?), ([4, 2], (0..8).map(|number| number as f32).collect()));
    let flat: View<(Bounded<14>,), f32, Target> = rows.view().flatten(Axis::<0>, Axis::<1>)?;
    assert_eq!(flat.shape(), [8]);
    rows.copy_from(&[1.0; 14])?;
    assert_eq!(rows.to_vec()?, [1.0; 14]);

    let views = vec![few.view(); 3];
    let mut batch: Tensor<(Dynamic, Bounded<4>, Const<2>), f32, Target> = stack(&target, &views, Axis::<0>)?;
    assert_eq!(batch.shape(), [3, 1, 2]);
    batch.copy_from(&[2.0; 24])?;
    assert_eq!((batch.shape(), batch.to_vec()?), ([3, 4, 2], vec![2.0; 24]));
    assert_eq!(concat(&target, (fixed.view().narrow(0, 3, 0)?, &few), Axis::<0>)?.to_vec()?, [0.0, 1.0]);

    let vast = View::from_slice(&[0.0; 0], [usize::MAX, 2, 0])?;
    let errors = [
        failure(concat(&target, (&few, &fixed), Axis::<1>)),
        failure(stack(&target, (&fixed, &fixed, &few), Axis::<0>)),
        failure(stack(&target, &views[..0], Axis::<0>)),
        failure(concat(&device(), (&few, &few), Axis::<0>)),
        failure(batch.copy_from_view(View::from_slice(&[0.0; 8], [4, 1, 2])?)),
        failure(Tensor::<(Dynamic,), f32, Target>::zeros(&target)),
        failure(concat(&target, [vast; 2], Axis::<0>)),
        failure(vast.flatten(Axis::<0>, Axis::<1>)),
    ];
    let expected = [
        "Shape: part 1 has shape [3, 2] and part 0 has [1, 2], but they must differ only in dimension 1",
        "Shape: part 2 has shape [1, 2] and part 0 has [3, 2], but they must be equal",
        "Shape: `parts` is empty, so the result has no shape",
        "Device: part 0 was made on another device than `device`; use that one, or its clones",
        "Shape: `source` has shape [4, 1, 2], which does not fit a tensor of shape [3, 1..=4, 2]",
        "Shape: a dynamic dimension has no size to allocate; give it a constant size or a bound",
        "Shape: the parts' sizes in dimension 0 add up to more than can be counted",
        &format!("Shape: dimensions 0 to 1 of {:?} have more positions than can be counted", vast.shape()),
    ];
    assert_eq!(errors, expected);
    Ok(())
}

#[test]
fn generic_code_joins_and_flattens() -> Result<()> {
    fn pair<const N: usize, D: Device>(device: &D, row: &Tensor![N, device = D]) -> Result<Tensor![2, N, device = D]> {
        stack(device, (row, row), Axis::<0>)
    }
    fn features<A: Shape, B: Shape, S: Flatten<0, 1>, E: Element, D: Device>(
        device: &D,
        (a, b): (&Tensor<A, E, D>, &Tensor<B, E, D>),
    ) -> Result<Tensor<S::Output, E, D>>
    where
        (A, B): Concat<1, Output = S>,
    {
        let (joined, mut flat) = (concat(device, (a, b), Axis::<1>)?, Tensor::zeros(device)?);
        flat.copy_from_view(joined.view().flatten(Axis::<0>, Axis::<1>)?.dynamic()).map(|()| flat)
    }
    let target = device();
    let (a, b) = (pair::<2, _>(&target, &counting(&target, 0, 2)?)?, pair::<1, _>(&target, &counting(&target, 2, 1)?)?);
    let flat: Tensor![6, device = Target] = features(&target, (&a, &b))?;
    assert_eq!(flat.to_vec()?, [0.0, 1.0, 2.0].repeat(2));
    Ok(())
}

#[test]
fn ndarray_conversions_keep_the_address() -> Result<()> {
    let array = Array::from_shape_fn((4, 5, 6), |(a, b, c)| (100 * a + 10 * b + c) as u32);
    let row = array.slice(s![1..2, 2..3, ..]);
    for original in [array.view(), array.t(), array.slice(s![1.., ..;2, 2..5]), row.broadcast((2, 3, 6)).unwrap()] {
        let view = Strided::from_ndarray(original)?;
        let back = view.as_ndarray()?;
        assert_eq!((back.as_ptr(), back.strides(), back), (original.as_ptr(), original.strides(), original));
        assert_eq!(view.to_vec()?, row_major(original));
    }
    assert_eq!(Strided::from_ndarray(array.view())?.as_slice().unwrap().as_ptr(), array.as_ptr());
    assert_eq!(Strided::from_ndarray(array.slice(s![..0, .., ..]))?.as_ndarray()?.shape(), [0, 5, 6]);
    assert_eq!(
        failure(Strided::from_ndarray(array.slice(s![.., ..;-1, ..]))),
        "Shape: dimension 1 of `array` has the negative stride -6; pass `array.as_standard_layout().view()`"
    );

    let tensor = <Tensor![4, 5, 6, dtype = u32]>::from_slice(&Cpu::with_threads(1), array.as_slice().unwrap())?;
    assert_eq!((tensor.as_ndarray()?.as_ptr(), tensor.as_ndarray()?), (tensor.as_slice().as_ptr(), array.view()));
    Ok(())
}

#[test]
fn large_tensors_need_no_large_stack() -> Result<()> {
    let work = || -> Result<()> {
        let (target, data) = (device(), random(0, 1024 * 512));
        let mut half = <Tensor![1024, 512, device = Target]>::zeros(&target)?;
        half.copy_from(&data)?;
        let host = View::from_slice(&data, [512, 1024])?.transpose(0, 1)?;
        let whole = concat(&target, (&half, host), Axis::<1>)?;
        assert!(whole.view().narrow(1, 0, 512)?.to_vec()? == data);
        assert!(whole.view().narrow(1, 512, 512)?.transpose(0, 1)?.to_vec()? == data);

        let (model, folder) = (net::Wide::init(&target, 0)?, tempfile::tempdir().unwrap());
        let (weight, path) = (model.get("layer.weight")?, folder.path().join("wide"));
        model.save(&path)?;
        assert!(weight.len() == 4096 * 4096 && weight[weight.len() - 1] != 0.0);
        assert!(net::Wide::load(&target, &path)?.get("layer.weight")? == weight);
        Ok(())
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap()
}
