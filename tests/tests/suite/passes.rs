//! Passes, from a model's text to a printed form.

use insta::assert_snapshot;
use tensor_compiler::emit::cpu::Emitter;
use tensor_compiler::{compile, simplify};
use tensor_tests::graph;

fn function(text: &str) -> tensor_compiler::graph::Graph {
    graph(&format!("mod m {{ pub fn f{text} }}"), "f")
}

#[test]
fn constants_fold_and_equal_nodes_merge() {
    let source = "(x: Tensor![B <= 4, 3]) -> Tensor![B, 3] {
        let unused = x.sin();
        x.t().t().exp() * (ones([3]) * 2.0 - 1.0) + x.flatten().reshape([B, 3]).exp().pow(2)
    }";
    assert_snapshot!(simplify(&function(source)));
}

#[test]
fn work_on_a_broadcast_is_done_before_it() {
    assert_snapshot!(simplify(&function("(x: Tensor![3, 1]) -> Tensor![3, 50] { x.expand([3, 50]).exp() + 1.0 }")));
}

#[test]
fn a_gradient_undoes_a_broadcast() {
    let source = "(x: Tensor![2, 1], y: Tensor![2, 3]) -> Tensor![2, 1] { grad((x * y).relu().sum(), x) }";
    assert_snapshot!(simplify(&function(source)));
}

#[test]
fn a_softmax_is_three_passes_over_each_row() {
    let mut emitter = Emitter::default();
    emitter.program(&compile(&function("(x: Tensor![B <= 8, 10]) -> Tensor![B, 10] { x.softmax(-1) }")), 1);
    assert_snapshot!(emitter.kernels().trim_end());
}

#[test]
fn more_layers_need_no_more_code() {
    let code = |layers: usize| {
        let source = format!(
            "mod m {{
                pub struct Net {{ layers: [(Linear<32, 32>, Gelu, Dropout); {layers}] }}
                impl Net {{
                    pub fn f(&mut self, opt: &mut AdamW<Self>, x: Tensor![B <= 8, 32]) {{
                        opt.step(self, self.layers(x).square().mean().backward());
                    }}
                }}
            }}"
        );
        let mut emitter = Emitter::default();
        emitter.program(&compile(&graph(&source, "Net::f")), 1);
        emitter.kernels().matches("struct Kernel").count()
    };
    assert_eq!(code(96), code(24));
}
