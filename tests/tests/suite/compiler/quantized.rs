//! What the passes make of quantised weights.

use super::traced;
use insta::assert_snapshot;
use tensor_compiler::graph::{DType, Graph, Role, Stage};
use tensor_compiler::interpret::{Tensors, interpret};
use tensor_compiler::target::{CPU, CUDA};
use tensor_compiler::{Options, compile_with, lower};
use tensor_tests::{assert_close, random};

const LAYERS: &str = "#[int4] pub struct Net { stem: Conv2d![5, 40, 3, padding = 1], tokens: Embedding<9, 40>, gate: Linear<40, 32>, #[int8] up: Linear<40, 32> }
    impl Net {
        pub fn f(&self, image: Tensor![1, 5, 2, 2], ids: Tensor![4, dtype = u32]) -> Tensor![4, 32] {
            let x = self.stem(image)[0].flatten(1).t() + self.tokens(ids);
            self.gate(x).silu() * self.up(x)
        }
    }";

#[test]
fn matmuls_read_codes_and_share_their_rounded_operand() {
    let plans = [&CPU, &CUDA].map(|target| format!("{:#}", compile_with(&traced(LAYERS), target, Options::FOR_TESTS)));
    assert_snapshot!(plans.join("\n"));
}

/// Every word has the same codes, so each filter has the same sum.
fn inputs(graph: &Graph) -> Tensors {
    let given = graph.storages.iter().filter(|storage| matches!(storage.role, Role::Input | Role::State));
    let elements = |(seed, storage): (u64, &tensor_compiler::graph::Storage)| {
        let length = storage.shape.iter().map(|size| size.bound() as usize).product();
        let numbers = match (storage.name.rsplit('.').next(), storage.dtype) {
            (Some("codes"), _) => vec![f64::from(0x0201_0203); length],
            (Some("sums"), _) => vec![9.0 * 16.0; length],
            (_, DType::U32) => (0..length).map(|at| 2.0 * at as f64).collect(),
            _ => random(seed, length).into_iter().map(f64::from).collect(),
        };
        (storage.name.clone(), numbers)
    };
    (0..).zip(given).map(elements).collect()
}

#[test]
fn only_rounding_tells_the_matmuls_from_those_of_the_decoded_weights() {
    for target in [&CPU, &CUDA] {
        let [decoded, in_place] = [Stage::Simplified, Stage::Legal].map(|stage| lower(&traced(LAYERS), target, stage));
        let [expected, got] =
            [&decoded, &in_place].map(|graph| interpret(graph, &[], &inputs(&decoded)).remove("result").unwrap());
        assert_ne!(got, expected);
        assert_close(&got, &expected, 0.03, "the result");
    }
}

#[test]
fn a_gradient_through_many_layers_keeps_one_of_them_as_floats() {
    let graph = traced(
        "#[int4] pub struct Net([Linear<256, 256>; 12]);
        impl Net { pub fn f(&self, x: Tensor![2, 256]) -> Tensor![2, 256] { grad(self.0(x).square().sum(), x) } }",
    );
    for target in [&CPU, &CUDA] {
        let plan = compile_with(&graph, target, Options::FOR_TESTS);
        assert!(plan.arena_bytes < 3 * 4 * 256 * 256, "{plan:#}");
    }
}
