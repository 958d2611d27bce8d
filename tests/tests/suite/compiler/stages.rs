//! Each pass, from a model's text to a printed graph or plan.

use super::traced;
use insta::assert_snapshot;
use tensor_compiler::emit::cpu::Emitter;
use tensor_compiler::graph::Stage;
use tensor_compiler::kernel::Kernel;
use tensor_compiler::target::{CPU, CUDA, Target};
use tensor_compiler::{Options, compile_with, lower};
use tensor_tests::cpu_plan;

/// What `print` gives for each target, once if that is the same.
fn on_each_target(print: impl Fn(&Target) -> String) -> String {
    let [cpu, cuda] = [&CPU, &CUDA].map(print);
    if cpu == cuda { cpu } else { format!("CPU:\n{cpu}\nCUDA:\n{cuda}") }
}

fn at(stage: Stage, items: &str) -> String {
    on_each_target(|target| lower(&traced(items), target, stage).to_string())
}

fn planned(items: &str) -> String {
    on_each_target(|target| format!("{:#}", compile_with(&traced(items), target, Options::FOR_TESTS)))
}

#[test]
fn constants_fold_and_equal_nodes_merge() {
    let source = "pub fn f(x: Tensor![B <= 4, 3]) -> Tensor![B, 3] {
        let unused = x.sin();
        x.t().t().exp() * (ones([3]) * 2.0 - 1.0) + x.flatten().reshape([B, 3]).exp().pow(2)
    }";
    assert_snapshot!(at(Stage::Simplified, source));
}

#[test]
fn work_on_a_broadcast_is_done_before_it() {
    assert_snapshot!(at(
        Stage::Simplified,
        "pub fn f(x: Tensor![3, 1]) -> Tensor![3, 50] { x.expand([3, 50]).exp() + 1.0 }"
    ));
}

#[test]
fn a_gradient_undoes_a_broadcast() {
    let source = "pub fn f(x: Tensor![2, 1], y: Tensor![2, 3]) -> Tensor![2, 1] { grad((x * y).relu().sum(), x) }";
    assert_snapshot!(at(Stage::Simplified, source));
}

#[test]
fn a_weights_gradient_is_computed_in_the_order_of_its_encoding() {
    let source = "pub struct Net(Linear![20, 32, bias = false]);
        impl Net { pub fn f(&self, x: Tensor![8, 20]) -> Tensor![32, 20] { grad(self.0(x).exp().sum(), self.0.weight) } }";
    assert_snapshot!(format!("{}\n{}", at(Stage::Traced, source), at(Stage::Simplified, source)));
}

#[test]
fn a_checkpoint_is_computed_again_for_its_gradient() {
    let source = "#[checkpoint] fn inner(x: Tensor) -> Tensor { x.exp().sin() }
        pub fn f(x: Tensor![4]) -> Tensor![4] { grad(inner(x.tanh()).cos().sum(), x) }";
    assert_snapshot!(at(Stage::Simplified, source));
}

#[test]
fn convolutions_become_matmuls_and_what_lies_between_stays_channels_last() {
    let source = "pub fn f(x: Tensor![1, 2, 6, 6], w: Tensor![2, 2, 3, 3]) -> Tensor![1, 2, 2, 2] {
        conv2d(conv2d(x, w).relu(), w)
    }";
    assert_snapshot!(at(Stage::LaidOut, source));
}

#[test]
fn only_the_cpu_packs_a_loops_weight() {
    let source = "pub fn f(xs: Tensor![T <= 5, 8, 16], w: Tensor![16, 16]) -> Tensor![8, 16] {
        scan(|h, x| (h.matmul(w.t()) + x, h), zeros([8, 16]), xs).0
    }";
    assert_snapshot!(at(Stage::LaidOut, source));
}

#[test]
fn each_target_splits_long_sums_its_own_way() {
    let source = "pub fn f(x: Tensor![8192, 12]) -> (Tensor![12, 12], Tensor![12]) { (x.t().matmul(x), x.sum(0)) }";
    assert_snapshot!(at(Stage::Legal, source));
}

#[test]
fn an_operand_that_no_strides_describe_is_copied_once() {
    let source = "pub fn f(x: Tensor![1, 2, 4, 4], mask: Tensor![4, 1]) -> Tensor![1, 2, 4, 4] {
        let attend = |is_causal| scaled_dot_product_attention(x, x, x, mask, is_causal = is_causal);
        attend(false).matmul(attend(true).flip(-1))
    }";
    assert_snapshot!(at(Stage::Legal, source));
}

#[test]
fn a_plan_is_a_tree_with_dependencies_and_tilings() {
    let source = "pub fn f(xs: Tensor![T <= 9, 64, 128], w: Tensor![128, 128]) -> Tensor![2 * T, 64, 128] {
        let (_, states) = scan(|h, x| { let h = (h.matmul(w) + x).tanh(); (h, h) }, zeros([64, 128]), xs);
        cat([states.softmax(-1), xs.exp()]) * 2.0
    }";
    assert_snapshot!(planned(source));
}

#[test]
fn independent_small_loops_share_a_phase_and_no_memory() {
    let turn = |x: &str| format!("scan(|h, x| ((h.matmul(w) + x).softmax(0), h), zeros([64]), {x}).1");
    let (forward, backward) = (turn("x.sin()"), turn("x.flip([0]).cos()"));
    assert_snapshot!(planned(&format!(
        "pub fn f(x: Tensor![T <= 9, 64], w: Tensor![64, 64]) -> Tensor![T, 64] {{ {forward} * {backward} }}"
    )));
}

#[test]
fn neighbouring_windows_of_a_depthwise_convolution_are_summed_together() {
    let source = "pub fn f(x: Tensor![B <= 4, 9, 11, 32], w: Tensor![32, 1, 5, 5]) -> Tensor![B, 9, 11, 32] {
        conv2d(x.permute([0, 3, 1, 2]), w, padding = 2, groups = 32).permute([0, 2, 3, 1])
    }";
    let (plan, mut emitter) = (cpu_plan(&traced(source)), Emitter::default());
    emitter.program(&plan, 1);
    // Six windows of five weights cover ten pixels of a row.
    let code = emitter.finish().source;
    assert_eq!([".mul_add(", "load::<V"].map(|text| code.matches(text).count()), [6 * 5, 5 + 10]);
}

#[test]
fn small_independent_kernels_are_fused_horizontally() {
    let source =
        "pub fn f(a: Tensor![], b: Tensor![], x: Tensor![6], y: Tensor![6]) -> (f32, f32, Tensor![6], Tensor![6]) {
        (a.exp(), b.sin(), x.exp(), y.sin())
    }";
    assert_snapshot!(planned(source));
}

#[test]
fn a_softmax_is_three_sweeps_over_each_row() {
    let mut emitter = Emitter::default();
    emitter.program(&cpu_plan(&traced("pub fn f(x: Tensor![B <= 8, 10]) -> Tensor![B, 10] { x.softmax(-1) }")), 1);
    assert_snapshot!(emitter.finish().source.trim_end());
}

#[test]
fn more_layers_need_no_more_code() {
    let code = |layers: usize| {
        let source = format!(
            "pub struct Net {{ layers: [(Linear<32, 32>, Gelu, Dropout); {layers}] }}
            impl Net {{
                pub fn f(&mut self, opt: &mut AdamW<Self>, x: Tensor![B <= 8, 32]) {{
                    opt.step(self, self.layers(x).square().mean().backward());
                }}
            }}"
        );
        let mut emitter = Emitter::default();
        emitter.program(&cpu_plan(&traced(&source)), 1);
        emitter.finish().source.matches("static KERNEL").count()
    };
    assert_eq!(code(96), code(24));
}

#[test]
fn layers_of_other_widths_need_no_more_routines() {
    let routines = |layers: usize| {
        let types = Vec::from_iter((2..2 + layers).map(|at| format!("Linear<{}, {}>, Gelu", 64 * at, 64 * at + 64)));
        let source = format!(
            "pub struct Net {{ layers: ({}) }}
            impl Net {{
                pub fn f(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= 8, 128]) {{
                    opt.step(self, self.layers(x).square().mean().backward());
                }}
            }}",
            types.join(", ")
        );
        let mut emitter = Emitter::default();
        emitter.program(&cpu_plan(&traced(&source)), 1);
        emitter.finish().source.matches("struct Routine").count()
    };
    assert_eq!(routines(16), routines(8));
}

#[test]
fn an_activation_keeps_one_tensor_for_its_gradient() {
    for activation in ["gelu()", "gelu(approximate = \"tanh\")", "silu()", "relu6()", "hardswish()", "mish()"] {
        let source = format!(
            "pub fn f(x: Tensor![128, 16], v: Tensor![16, 48], w: Tensor![48, 16]) -> (Tensor![16, 48], Tensor![48, 16]) {{
                let loss = x.matmul(v).{activation}.matmul(w).square().sum();
                (grad(loss, v), grad(loss, w))
            }}"
        );
        let plan = cpu_plan(&traced(&source));
        // The other is the result, which the next matmul reads.
        let first = plan.timeline().steps[0].step.kernel.clone();
        let Kernel::Matmul(_, epilogue) = &*first else { panic!("{plan}") };
        assert_eq!(epilogue.stores.len(), 2, "{activation}: {plan}");
    }
}

#[test]
fn checkpoints_shrink_the_arena() {
    let arena = |attribute: &str| {
        let source = format!(
            "pub struct Layer {{ norm: LayerNorm<64>, mlp: (Linear<64, 256>, Gelu, Dropout, Linear<256, 64>) }}
            impl Layer {{
                {attribute}
                fn forward(&self, x: Tensor) -> Tensor {{
                    let y = self.norm(x);
                    x + self.mlp(scaled_dot_product_attention(y, y, y))
                }}
            }}
            pub struct Net([Layer; 12]);
            impl Net {{
                pub fn f(&mut self, opt: &mut Sgd<Self>, x: Tensor![4, 128, 64]) {{
                    opt.step(self, self.0(x).square().mean().backward());
                }}
            }}"
        );
        cpu_plan(&traced(&source)).arena_bytes
    };
    let (kept, recomputed) = (arena(""), arena("#[checkpoint]"));
    assert!(4 * recomputed < kept, "{recomputed} bytes against {kept}");
}

#[test]
fn the_architecture_page_shows_what_the_compiler_makes() {
    let page = include_str!("../../../../docs/architecture.md");
    let blocks: Vec<&str> =
        page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix("text\n")).collect();
    let graph = traced(blocks.iter().find(|block| block.starts_with("pub fn f")).unwrap());
    let stages = Stage::ALL.map(|stage| lower(&graph, &CPU, stage).to_string());
    let plans = [&CPU, &CUDA].map(|target| format!("{:#}", compile_with(&graph, target, Options::FOR_TESTS)));
    for text in stages.iter().chain(&plans) {
        assert!(page.contains(text), "the page lacks one of\n{}\n{}", stages.join("\n"), plans.join("\n"));
    }
}
