//! What tensors and models print as.

use tensor_core::prelude::*;
use tensor_core::{Element, Result};
use tensor_tests::{Target, device};

#[model]
mod net {
    pub struct Net {
        #[frozen]
        stem: Linear<784, 128>,
        norm: BatchNorm1d<128>,
        head: Linear![128, 10, bias = false],
        #[transient]
        seen: Buffer![3],
    }

    pub struct Plain(Linear<1, 1>);
}

/// `values` repeat until they fill the shape.
fn printed<E: Element>(values: impl Iterator<Item = E> + Clone, shape: &[usize], precision: usize) -> Result<String> {
    let data: Vec<E> = values.cycle().take(shape.iter().product()).collect();
    Ok(match *shape {
        [] => format!("{:.precision$}", View::from_slice(&data, [])?),
        [a] => format!("{:.precision$}", View::from_slice(&data, [a])?),
        [a, b] => format!("{:.precision$}", View::from_slice(&data, [a, b])?),
        [a, b, c] => format!("{:.precision$}", View::from_slice(&data, [a, b, c])?),
        [a, b, c, d] => format!("{:.precision$}", View::from_slice(&data, [a, b, c, d])?),
        _ => unreachable!("no case has more dimensions"),
    })
}

/// `fixtures/printing.py` writes the cases.
#[test]
fn elements_print_as_in_pytorch() -> Result<()> {
    let cases: Vec<&str> = include_str!("../../fixtures/printing.txt").split("# ").skip(1).collect();
    assert!(cases.len() > 50);
    for case in cases {
        let (heading, expected) = case.split_once('\n').unwrap();
        let (form, values) = heading.split_once(':').unwrap();
        let (element, numbers) = form.split_once(' ').unwrap();
        let numbers: Vec<usize> = numbers.split(' ').map(|number| number.parse().unwrap()).collect();
        let (precision, shape) = (numbers[0], &numbers[1..]);
        let values = values.split_whitespace().map(|value| value.parse::<f64>().unwrap());
        let text = match element {
            "f32" => printed(values.map(|value| value as f32), shape, precision),
            "u32" => printed(values.map(|value| value as u32), shape, precision),
            "u8" => printed(values.map(|value| value as u8), shape, precision),
            _ => printed(values.map(|value| value != 0.0), shape, precision),
        };
        assert_eq!(text?, expected.trim_end(), "{heading}");
    }
    Ok(())
}

#[test]
fn an_i32_prints_as_pytorchs_int64_does() -> Result<()> {
    assert_eq!(printed([i32::MIN].into_iter(), &[], 4)?, "tensor(-2147483648)");
    assert_eq!(printed([-1, 20, 0, -300].into_iter(), &[2, 2], 4)?, "tensor([[  -1,   20],\n        [   0, -300]])");
    assert_eq!(printed([-1].into_iter(), &[0], 4)?, "tensor([], dtype=torch.int32)");
    Ok(())
}

#[test]
fn a_tensor_and_its_strided_views_print_from_their_device() -> Result<()> {
    let suffix = if cfg!(feature = "cuda") { ", device='cuda:0'" } else { "" };
    let data: Vec<f32> = (0..1200).map(|position| 1000.0 + position as f32 / 2.0).collect();
    let tensor: Tensor![B <= 50, 30, device = Target] = Tensor::from_slice(&device(), &data)?;
    let corner = tensor.view().narrow(0, 1, 2)?.narrow(1, 0, 2)?.transpose(0, 1)?;
    assert_eq!(
        corner.to_string(),
        format!("tensor([[1015.0000, 1030.0000],\n        [1015.5000, 1030.5000]]{suffix})")
    );

    let transposed = tensor.view().transpose(0, 1)?;
    let copy = transposed.to_vec()?;
    let text = format!("{:.1}", View::from_slice(&copy, [30, 40])?);
    assert!(text.ends_with("[1014.5, 1029.5, 1044.5,  ..., 1569.5, 1584.5, 1599.5]])"), "{text}");
    assert!(format!("{transposed:.1}").starts_with(text.trim_end_matches(')')));
    assert!(format!("{tensor:.1}").starts_with("tensor([[1000.0, 1000.5, 1001.0,  ..., 1013.5, 1014.0, 1014.5],"));
    Ok(())
}

#[test]
fn a_model_prints_its_tensors_and_their_totals() -> Result<()> {
    let models = format!("{}\n\n{}", net::Net::init(&device(), 0)?, net::Plain::init(&device(), 0)?);
    insta::assert_snapshot!(models);
    Ok(())
}
