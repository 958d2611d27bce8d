//! What the CPU does where a short axis would leave its lanes idle, or make it move them one by one.

use super::traced;
use insta::assert_snapshot;
use tensor_compiler::emit::cpu::Emitter;
use tensor_tests::cpu_plan;

/// Each kernel's axes and tiling, for a function of `x` and `w` whose result has the shape `result`.
fn kernels(x: &str, w: &str, result: &str, body: &str) -> String {
    let source = format!("pub fn f(x: Tensor![{x}], w: Tensor![{w}]) -> Tensor![{result}] {{ {body} }}");
    format!("{body}\n{:#}\n", cpu_plan(&traced(&source)))
}

#[test]
fn convolutions_of_few_channels_fill_their_lanes() {
    let last = |options: &str| format!("conv2d(x.permute([0, 3, 1, 2]), w, {options}).permute([0, 2, 3, 1])");
    let few_filters = last("padding = 1");
    let plans = [
        kernels("2, 14, 14, 128", "128, 4, 3, 3", "2, 14, 14, 128", &last("padding = 1, groups = 32")),
        kernels("2, 96, 14, 14", "96, 1, 7, 7", "2, 96, 14, 14", "conv2d(x, w, padding = 3, groups = 96)"),
        kernels("2, 3, 28, 64", "3, 1, 11, 11", "2, 3, 28, 64", "conv2d(x, w, padding = 5, groups = 3)"),
        kernels("2, 14, 14, 64", "3, 64, 3, 3", "2, 14, 14, 3", &few_filters),
        kernels("2, 14, 14, 64", "3, 64, 3, 3", "3, 64, 3, 3", &format!("grad({few_filters}.sum(), w)")),
    ];
    assert_snapshot!(plans.join("\n"));
}

#[test]
fn narrow_matmuls_and_short_sums_fill_their_lanes() {
    let plans = [
        kernels("64, 2048", "2048, 2", "64, 2", "x.matmul(w)"),
        kernels("4096, 4, 4", "4096, 4, 4", "4096, 4, 4", "x.matmul(w)"),
        kernels("100, 3", "200, 3", "100, 200", "(x.unsqueeze(1) - w).square().sum(2)"),
        kernels("100, 64", "200, 64", "100, 200", "(x.unsqueeze(1) - w).square().sum(2)"),
        kernels("1000, 2", "1000, 1", "", "(x * w).sum()"),
    ];
    assert_snapshot!(plans.join("\n"));
}

#[test]
fn the_gradient_of_frames_visits_only_those_that_hold_a_sample() {
    let plan = kernels("16000", "98, 400", "16000", "grad((x.unfold(0, 400, 160) * w).sum(), x)");
    assert!(plan.contains("over [3]") && !plan.contains("over [400]"), "{plan}");
}

#[test]
fn no_image_is_moved_lane_by_lane_in_a_group_norms_gradient() {
    let source = "pub fn f(x: Tensor![2, 32, 32, 16], w: Tensor![64, 16, 1, 1]) -> Tensor![64, 16, 1, 1] {
        grad(group_norm(conv2d(x.permute([0, 3, 1, 2]), w), 32).silu().sum(), w)
    }";
    let (plan, mut emitter) = (cpu_plan(&traced(source)), Emitter::default());
    emitter.program(&plan, 1);
    let code = emitter.finish().source;
    let over_pixels = Vec::from_iter(code.split("impl Routine").filter(|routine| routine.contains("math::sigmoid")));
    assert!(!over_pixels.is_empty() && !over_pixels.iter().any(|routine| routine.contains("gather")), "{code}");
}

#[test]
fn the_gradient_of_a_flattened_image_is_transposed_by_a_kernel_of_its_own() {
    let body = "grad(conv2d(x, w).flatten(1).matmul(x.flatten(1).repeat([4, 2]).t()).square().sum(), w)";
    assert_snapshot!(kernels("4, 16, 8, 8", "32, 16, 1, 1", "32, 16, 1, 1", body));
}
