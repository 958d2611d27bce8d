//! What the whole-model tests share: devices, comparisons, an allocation counter and the oracle.

pub mod allocations;
pub mod batch;
pub mod cases;
pub mod diamond;
mod target;

pub use target::{Target, device, devices, families};

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;
use tensor_compiler::graph::Graph;
use tensor_compiler::plan::Plan;
use tensor_compiler::target::CPU;
use tensor_compiler::{Options, compile_with};

/// Declares a `#[model]` module, and keeps its text in `SOURCE` for the oracle.
#[macro_export]
macro_rules! model_with_source {
    ($($module:tt)*) => {
        #[tensor_core::model]
        $($module)*
        const SOURCE: &str = stringify!($($module)*);
    };
}

/// The CPU's plan, with every stage verified.
pub fn cpu_plan(graph: &Graph) -> Plan {
    compile_with(graph, &CPU, Options::FOR_TESTS)
}

/// The graph of the entry point `path` in the text of a module, before any pass.
pub fn graph(source: &str, path: &str) -> Graph {
    let graphs = tensor_frontend::graphs(source).unwrap_or_else(|error| panic!("the model has an error: {error}"));
    graphs.into_iter().find(|(name, _)| name == path).unwrap_or_else(|| panic!("there is no entry point {path}")).1
}

/// Uniform in `-1..1`.
pub fn random(seed: u64, length: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| random.f32() * 2.0 - 1.0).collect()
}

pub fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

/// Each element is within `tolerance`, relative to itself plus the typical size of its neighbours.
/// Infinities and NaNs must be in the same places.
#[track_caller]
pub fn assert_close(got: &[impl Into<f64> + Copy], expected: &[impl Into<f64> + Copy], tolerance: f64, what: &str) {
    assert_eq!(got.len(), expected.len(), "the length of {what}");
    let mut sizes: Vec<f64> =
        expected.iter().map(|&value| value.into().abs()).filter(|size| size.is_finite()).collect();
    sizes.sort_by(f64::total_cmp);
    let typical = sizes.get(sizes.len() * 3 / 4).map_or(0.0, |size| size.max(1e-2));
    for (index, (&got, &expected)) in got.iter().zip(expected).enumerate() {
        let (got, expected): (f64, f64) = (got.into(), expected.into());
        let is_close = if expected.is_finite() {
            (got - expected).abs() <= tolerance * (expected.abs() + typical)
        } else {
            got == expected || (got.is_nan() && expected.is_nan())
        };
        assert!(is_close, "element {index} of {what} is {got}, not {expected}");
    }
}

/// The `F32` tensors of a safetensors file.
pub fn read_floats(path: impl AsRef<Path>) -> BTreeMap<String, Vec<f32>> {
    floats_in(&std::fs::read(path).expect("the file exists"))
}

pub fn floats_in(bytes: &[u8]) -> BTreeMap<String, Vec<f32>> {
    let file = safetensors::SafeTensors::deserialize(bytes).expect("it is a safetensors file");
    let floats = file.iter().filter(|(_, tensor)| tensor.dtype() == safetensors::Dtype::F32);
    floats.map(|(key, tensor)| (key.into(), bytemuck::pod_collect_to_vec(tensor.data()))).collect()
}

/// What PyTorch computed, from `fixtures/make.py`.
pub fn pytorch(key: &str) -> &'static [f32] {
    static FIXTURES: LazyLock<BTreeMap<String, Vec<f32>>> =
        LazyLock::new(|| floats_in(include_bytes!("../fixtures/pytorch.safetensors")));
    FIXTURES.get(key).unwrap_or_else(|| panic!("there is no fixture {key}; run tests/fixtures/make.py"))
}

/// Makes the manual's examples into tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/architecture.md")]
    struct Architecture;
    #[doc = include_str!("../../docs/backends.md")]
    struct Backends;
    #[doc = include_str!("../../docs/benchmarks.md")]
    struct Benchmarks;
    #[doc = include_str!("../../docs/checkpoints.md")]
    struct Checkpoints;
    #[doc = include_str!("../../docs/cuda.md")]
    struct Cuda;
    #[doc = include_str!("../../docs/data.md")]
    struct Data;
    #[doc = include_str!("../../docs/debugging.md")]
    struct Debugging;
    #[doc = include_str!("../../docs/distributed.md")]
    struct Distributed;
    #[doc = include_str!("../../docs/host-api.md")]
    struct HostApi;
    #[doc = include_str!("../../docs/language.md")]
    struct Language;
    #[doc = include_str!("../../docs/language-models.md")]
    struct LanguageModels;
    #[doc = include_str!("../../docs/limits.md")]
    struct Limits;
    #[doc = include_str!("../../docs/models.md")]
    struct Models;
    #[doc = include_str!("../../docs/onnx.md")]
    struct Onnx;
    #[doc = include_str!("../../docs/operations.md")]
    struct Operations;
    #[doc = include_str!("../../docs/ownership.md")]
    struct Ownership;
    #[doc = include_str!("../../docs/plans.md")]
    struct Plans;
    #[doc = include_str!("../../docs/portable.md")]
    struct Portable;
    #[doc = include_str!("../../docs/precision.md")]
    struct Precision;
    #[doc = include_str!("../../docs/profiling.md")]
    struct Profiling;
    #[doc = include_str!("../../docs/pytorch.md")]
    struct Pytorch;
    #[doc = include_str!("../../docs/streaming.md")]
    struct Streaming;
    #[doc = include_str!("../../docs/testing.md")]
    struct Testing;
    #[doc = include_str!("../../docs/training.md")]
    struct Training;
    #[doc = include_str!("../../docs/extending.md")]
    struct Extending;
    #[doc = include_str!("../../docs/tutorial.md")]
    struct Tutorial;
}
