//! Judges a workload's results.

use super::Precision;
use std::collections::BTreeMap;

pub type Tensors = BTreeMap<String, Vec<f32>>;

/// About so many elements of a tensor are compared with the reference. `gpu_peers.py` keeps the same ones.
const SAMPLES: usize = 16384;
/// A gradient that is zero in theory, as that of a bias before a norm, is all rounding. So a tensor's error is measured
/// against at least this share of the largest one's size.
const SMALLEST_SHARE: f64 = 1e-3;

/// The step is odd, so that it does not stay in a few columns.
pub fn sampled(tensors: &Tensors) -> Tensors {
    let sample = |values: &[f32]| values.iter().step_by((values.len() / SAMPLES) | 1).copied().collect();
    tensors.iter().map(|(key, values)| (key.clone(), sample(values))).collect()
}

pub fn assert_equal_bits(first: &Tensors, second: &Tensors) {
    for (key, values) in first {
        let [first, second] = [values, &second[key]].map(|values| bytemuck::cast_slice::<f32, u8>(values));
        assert!(first == second, "two runs give different bits for `{key}`");
    }
}

/// The greatest error of any tensor. This panics if one is too large. `peers` are PyTorch's own results in bf16.
pub fn greatest_error(got: &Tensors, expected: &Tensors, precision: Precision, peers: Option<&Tensors>) -> f64 {
    let (errors, peers_errors) = (errors(got, expected), peers.map(|peers| errors(peers, expected)));
    for (key, error) in &errors {
        let limit = limit(key, precision, peers_errors.as_ref().map(|errors| errors[key]));
        assert!(
            *error <= limit,
            "in {}, `{key}` is off by {error:.1e} of its size, above {limit:.1e}",
            precision.name()
        );
    }
    errors.into_values().fold(0.0, f64::max)
}

/// A tensor's error is a root mean square, relative to that of the expected values.
fn errors<'a>(got: &Tensors, expected: &'a Tensors) -> BTreeMap<&'a str, f64> {
    assert!(got.keys().eq(expected.keys()), "the results are {:?}, not {:?}", got.keys(), expected.keys());
    let size = |values: &[f32]| root_mean_square(values.iter().map(|&value| f64::from(value)));
    let gradients = expected.iter().filter(|(key, _)| is_gradient(key));
    let least_size = SMALLEST_SHARE * gradients.map(|(_, values)| size(values)).fold(0.0, f64::max);
    let error = |(key, expected): (&'a String, &Vec<f32>)| {
        assert_eq!(got[key].len(), expected.len(), "the length of `{key}`");
        let differences = got[key].iter().zip(expected).map(|(&got, &expected)| f64::from(got) - f64::from(expected));
        (key.as_str(), root_mean_square(differences) / size(expected).max(least_size))
    };
    expected.iter().map(error).collect()
}

/// A gradient's limit is wider. Rounding moves some activations across a ReLU's kink. Their share is about the rounding
/// error, and they change a gradient by about the square root of that share.
fn limit(key: &str, precision: Precision, peers_error: Option<f64>) -> f64 {
    match (precision, is_gradient(key), peers_error) {
        (Precision::F32, false, _) => 1e-4,
        (Precision::F32, true, _) => 5e-3,
        (Precision::Tf32, false, _) => 5e-3,
        (Precision::Tf32, true, _) => 1e-1,
        // PyTorch's error on a tensor of a few elements may be small by chance.
        (Precision::Bf16, _, Some(peers_error)) => (2.0 * peers_error).max(limit(key, Precision::Tf32, None)),
        (Precision::Bf16, false, None) => 1e-2,
        (Precision::Bf16, true, None) => 2e-1,
    }
}

fn is_gradient(key: &str) -> bool {
    key.ends_with(".exp_avg")
}

fn root_mean_square(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    (values.map(|value| value * value).sum::<f64>() / count).sqrt()
}
