//! What autocast rounds, at a GPU's sizes.

use super::traced;
use insta::assert_snapshot;
use tensor_compiler::graph::{DType, Function, Graph, Op, Role, Stage, Value};
use tensor_compiler::plan::Plan;
use tensor_compiler::target::{CPU, CUDA, Target};
use tensor_compiler::{Options, compile_with, lower};

const TRANSFORMER: &str = "
    pub struct Net { norm: LayerNorm<512>, qkv: Linear<512, 1536>, mlp: (Linear<512, 2048>, Gelu, Linear<2048, 512>) }
    impl Net {
        #[autocast(bf16)]
        pub fn f(&self, sums: &mut Gradients<Self>, x: Tensor![B <= 8, 512, 512]) {
            let [q, k, v] = self.qkv(self.norm(x)).chunk(3, -1).map(|x| x.unflatten(-1, [8, -1]).transpose(1, 2));
            let heads = scaled_dot_product_attention(q, k, v, is_causal = true).transpose(1, 2).flatten(2);
            sums.add((x + self.mlp(heads)).square().mean().backward());
        }
    }";

const CONVOLUTIONS: &str = "
    struct Unit(Conv2d![32, 32, 3, padding = 1, bias = false], BatchNorm2d<32>);
    impl Unit { fn forward(&self, x: Tensor) -> Tensor { self.1(self.0(x)).relu() } }
    pub struct Net([Unit; 4]);
    impl Net {
        #[autocast(bf16)]
        pub fn f(&mut self, opt: &mut Sgd<Self>, x: Tensor![B <= 32, 32, 128, 128]) {
            let x = self.0[1](self.0[0](x).max_pool2d(2));
            opt.step(self, self.0[3](self.0[2](x) + x).mean([2, 3]).square().sum().backward());
        }
    }";

/// No K is split, since the partial sums would be large `f32` temporaries.
fn cuda_plan(items: &str) -> Plan {
    compile_with(&traced(items), &Target { split_k: |_, _, _| None, ..CUDA }, Options::FOR_TESTS)
}

fn image_types(plan: &Plan) -> Vec<DType> {
    let images = plan.storages.iter().filter(|storage| storage.role == Role::Temporary && storage.bytes() >= 8 << 20);
    images.map(|storage| storage.dtype).collect()
}

fn laid_out(items: &str) -> Graph {
    lower(&traced(items), &CUDA, Stage::LaidOut)
}

/// For each matmul, whether it reads bf16. Those of a loop follow in its place.
fn rounded_matmuls(graph: &Graph) -> Vec<bool> {
    let of_node = |value| match &graph[value].op {
        Op::Matmul => vec![graph[value].inputs.iter().all(|&input| graph[input].dtype == DType::Bf16)],
        Op::Scan(scan) => rounded_matmuls(&scan.body),
        _ => Vec::new(),
    };
    graph.values().flat_map(of_node).collect()
}

/// The operation that each rounding reads, outside loops.
fn rounded_operations(graph: &Graph) -> Vec<Op> {
    let nodes = graph.values().map(|value| &graph[value]);
    let casts = nodes.filter(|node| node.op == Op::Apply(Function::Cast) && node.dtype == DType::Bf16);
    casts.map(|cast| graph[cast.inputs[0]].op.clone()).collect()
}

#[test]
fn a_transformer_stores_only_its_residual_stream_in_f32() {
    let plan = cuda_plan(TRANSFORMER);
    let large = plan.storages.iter().filter(|storage| storage.role == Role::Temporary && storage.bytes() >= 1 << 20);
    let types: Vec<String> = large.map(|storage| format!("{}: {}", storage.name, storage.dtype)).collect();
    // Tilings are left out, since they have their own tests.
    let text = format!("{plan:#}");
    let kernels: Vec<&str> =
        text.lines().skip(1).filter_map(|line| line.split_once(": ")?.1.split(';').next()).collect();
    assert_snapshot!(format!("{}\n\n{}", kernels.join("\n"), types.join("\n")));
}

#[test]
fn convolutions_and_batch_norms_store_no_image_in_f32() {
    let plan = cuda_plan(CONVOLUTIONS);
    let types = image_types(&plan);
    assert!(types.contains(&DType::Bf16) && !types.contains(&DType::F32), "{plan:#}");
}

#[test]
fn a_pooled_image_and_a_shortcut_are_stored_in_bf16() {
    let plan = cuda_plan(
        "#[autocast(bf16)] pub fn f(x: Tensor![32, 32, 128, 128], w: Tensor![4, 32, 32, 3, 3]) -> Tensor![32, 32] {
            let conv = |x, layer| conv2d(x, w[layer], padding = 1);
            let x = conv(x, 0).max_pool2d(3, stride = 2, padding = 1);
            conv((conv(x, 1) + conv(x, 2) + x).relu(), 3).mean([2, 3])
        }",
    );
    assert_eq!(image_types(&plan), [DType::Bf16; 6], "{plan:#}");
}

#[test]
fn the_cpu_has_the_same_plans_with_and_without_it() {
    for items in [TRANSFORMER, CONVOLUTIONS] {
        let plan = |items: &str| format!("{:#}", compile_with(&traced(items), &CPU, Options::FOR_TESTS));
        assert_eq!(plan(items), plan(&items.replace("#[autocast(bf16)]", "")));
    }
}

#[test]
fn the_cpus_matmuls_may_round_all_but_positions_and_angles() {
    let graph = traced(
        "#[autocast(f32)] fn exact(x: Tensor) -> Tensor { x.matmul(x) }
        #[autocast(bf16)] pub fn f(x: Tensor![64, 64], ids: Tensor![64, 64, dtype = u32]) -> Tensor![64, 64] {
            let (turned, _) = scan(|carry, _| (carry.matmul(x), carry), x, x);
            x.matmul(x) + exact(x) + (ids as f32).matmul(x) + x.matmul(x.t()).sin() + turned.cos()
        }",
    );
    let plan = compile_with(&graph, &CPU, Options::FOR_TESTS);
    let rounds = plan.timeline().steps.into_iter().filter_map(|placed| match &*placed.step.kernel {
        tensor_compiler::kernel::Kernel::Matmul(matmul, _) => Some(matmul.may_round),
        _ => None,
    });
    assert_eq!(Vec::from_iter(rounds), [true, false, false, false, false], "{plan:#}");
}

#[test]
fn only_products_are_kept_apart_by_their_marks() {
    let graph = laid_out(
        "#[autocast(f32)] fn exact(x: Tensor) -> Tensor { x.exp().matmul(x) }
        #[autocast(bf16)] pub fn f(x: Tensor![32, 32]) -> Tensor![32, 32] { x.exp().matmul(x) - exact(x) * exact(x) }",
    );
    assert_eq!(rounded_matmuls(&graph), [true, false]);
    assert_eq!(graph.values().filter(|&value| graph[value].op == Op::Apply(Function::Exp)).count(), 1);
}

#[test]
fn a_mark_reaches_gradients_through_loops_and_checkpoints() {
    let rounded = |outer: &str, inner: &str| {
        rounded_matmuls(&laid_out(&format!(
            "#[autocast({inner})] fn times(h: Tensor, w: Tensor) -> Tensor {{ h.matmul(w) }}
            #[checkpoint] fn layer(h: Tensor, w: Tensor) -> Tensor {{ times(h, w).tanh().exp() }}
            #[autocast({outer})] pub fn f(xs: Tensor![T <= 4, 32, 32], w: Tensor![32, 32]) -> Tensor![32, 32] {{
                let last = scan(|h, x| ((times(h, w) + x).tanh(), x), xs[0], xs).0;
                grad(layer(last, w).sum(), w)
            }}"
        )))
    };
    assert_eq!(rounded("f32", "bf16"), [true; 6]);
    assert_eq!(rounded("bf16", "f32"), [false; 6]);
}

#[test]
fn a_weight_is_rounded_once_before_a_loop_and_never_if_it_is_stored_in_bf16() {
    let graph = |attribute: &str| {
        laid_out(&format!(
            "{attribute} pub struct Net(Linear<32, 32>);
            impl Net {{
                #[autocast(bf16)] pub fn f(&self, xs: Tensor![T <= 4, 32, 32]) -> Tensor![32, 32] {{
                    self.0(scan(|h, x| ((self.0(h) + x).tanh(), x), xs[0], xs).0).exp()
                }}
            }}"
        ))
    };
    let weights = |graph: &Graph| rounded_operations(graph).iter().filter(|op| matches!(op, Op::Load(_))).count();
    for (graph, copies) in [(graph(""), 1), (graph("#[bf16]"), 0)] {
        assert_eq!((rounded_matmuls(&graph), weights(&graph)), (vec![true; 2], copies), "{graph}");
        for value in graph.values() {
            if let Op::Scan(scan) = &graph[value].op {
                assert_eq!(weights(&scan.body), 1, "only the carry is rounded in\n{graph}");
            }
        }
    }
}

#[test]
fn small_products_and_caches_are_not_rounded() {
    let linear = |rows: usize, terms: usize| {
        rounded_matmuls(&laid_out(&format!(
            "#[autocast(bf16)] pub fn f(x: Tensor![{rows}, {terms}], w: Tensor![64, {terms}]) -> Tensor![{rows}, 64] {{
                linear(x, w)
            }}"
        )))
    };
    assert_eq!([linear(17, 16), linear(16, 16), linear(17, 15)], [[true], [false], [false]]);
    let decoder = "pub struct Net(KvCache<2, 256, 32>);
        impl Net {
            #[autocast(bf16)] pub fn f(&mut self, x: Tensor![2, T <= 256, 32]) -> Tensor![2, T, 32] { self.0.attend(x, x, x) }
        }";
    assert_eq!(rounded_operations(&laid_out(decoder)), []);
}

#[test]
fn a_result_is_stored_in_bf16_only_before_a_mask_and_only_if_it_is_not_written() {
    let rounded = |expression: &str| {
        let graph = laid_out(&format!(
            "#[autocast(bf16)] pub fn f(q: Tensor![1024, 16], mask: Tensor![1024], seen: Tensor![1024, dtype = bool]) -> Tensor![1024] {{
                let scores = q.matmul(q.t());
                {expression}
            }}"
        ));
        rounded_operations(&graph).split_off(1)
    };
    assert_eq!(rounded("scores.logsumexp(1)"), [Op::Matmul]);
    assert_eq!(rounded("(scores * 0.25).logsumexp(1)"), [Op::Apply(Function::Mul)]);
    assert_eq!(rounded("scores.logsumexp(1) + scores[0]"), []);
    assert_eq!(rounded("(scores + mask).logsumexp(1)"), []);
    assert_eq!(rounded("scores.masked_fill(!seen, f32::MIN).logsumexp(1)"), []);
}

#[test]
fn attention_and_its_gradient_round_alike() {
    for (keys, loss) in [(2, "(y * w).sum()"), (64, "y.sin().sum()"), (64, "(y * w).sum()")] {
        let graph = laid_out(&format!(
            "#[autocast(bf16)] pub fn f(q: Tensor![17, 16], w: Tensor![17, 16], k: Tensor![{keys}, 16]) -> Tensor![{keys}, 16] {{
                let y = scaled_dot_product_attention(q * 2.0, k, k);
                grad({loss}, k)
            }}"
        ));
        let calls = graph.values().filter(|&value| matches!(graph[value].op, Op::Opaque(_)));
        let types: Vec<DType> = calls.map(|call| graph[graph[call].inputs[0]].dtype).collect();
        assert_eq!(types, [if loss.contains("sin") { DType::F32 } else { DType::Bf16 }; 2], "{graph}");
    }
}

/// Whether some user of a value of the operation `op` sees it rounded.
fn is_seen_rounded(graph: &Graph, op: &Op) -> bool {
    let source = |value: Value| (graph[value].op == Op::Apply(Function::Cast)).then(|| graph[value].inputs[0]);
    graph.values().filter_map(|value| source(source(value)?)).any(|rounded| graph[rounded].op == *op)
}

#[test]
fn only_a_matmul_sees_a_softmax_rounded() {
    let graph = |weights: &str| {
        laid_out(&format!(
            "#[autocast(bf16)] pub fn f(x: Tensor![1024, 16]) -> f32 {{
                let p = x.matmul(x.t()).{weights};
                p.matmul(x).square().sum() + (1.0 - p).log().sum()
            }}"
        ))
    };
    assert!(!is_seen_rounded(&graph("softmax(-1)"), &Op::Apply(Function::Div)));
    assert!(is_seen_rounded(&graph("tanh()"), &Op::Apply(Function::Tanh)));
}

#[test]
fn a_value_that_an_exact_function_also_computes_is_not_rounded_for_it() {
    let graph = laid_out(
        "#[autocast(f32)] fn penalty(x: Tensor) -> Tensor { (1.0 - x.tanh()).log().sum() }
        #[autocast(bf16)] pub fn f(x: Tensor![1024, 16]) -> f32 {
            let scores = x.matmul(x.t());
            scores.tanh().matmul(x).square().sum() + penalty(scores)
        }",
    );
    assert!(!is_seen_rounded(&graph, &Op::Apply(Function::Tanh)), "{graph}");
}

#[test]
fn the_parts_of_a_shared_weights_gradient_are_not_rounded() {
    let graph = laid_out(
        "#[autocast(bf16)] pub fn f(w: Tensor![256, 256], x: Tensor![16, 256, 32], g: Tensor![16, 256, 32]) -> Tensor![256, 256] {
            grad((w.matmul(x) * g).sum(), w)
        }",
    );
    assert!(rounded_matmuls(&graph) == [true] && !is_seen_rounded(&graph, &Op::Matmul), "{graph}");
}
