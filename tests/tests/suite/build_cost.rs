//! What rustc is given grows no faster than a program, and no routine grows with it.

use tensor_compiler::emit::cpu::Emitter;

/// The routines of `body`, in which `N` is the length.
fn routines(body: &str, length: usize) -> Vec<String> {
    let source = format!(
        "mod net {{ const N: usize = {length}; pub fn run(x: Tensor![B <= 64, N]) -> Tensor![B, N] {{ {body} }} }}"
    );
    let mut emitter = Emitter::default();
    emitter.program(&tensor_tests::cpu_plan(&tensor_tests::graph(&source, "run")), 1);
    emitter
        .finish()
        .source
        .split_terminator('\x0c')
        .filter(|items| items.contains("impl Routine"))
        .map(String::from)
        .collect()
}

#[test]
fn repeated_steps_share_their_routines() {
    for body in [
        "cat((0..N).map(|i| x[[.., i..i + 1]]), 1)",
        "cat((0..N).map(|i| x.matmul(x.t()).matmul(x[[.., i..i + 1]])), 1)",
        "grad((0..N).fold(x, |y, _| y + 0.001 * y.sin()).sum(), x)",
        "grad((0..N).fold(x, |y, i| y + y.softmax(1) * (i as f32 + 2.0)).square().sum(), x)",
    ] {
        for length in [100, 300] {
            let count = routines(body, length).len();
            assert!(count <= 12, "{count} routines for {length} of {body}");
        }
    }
}

#[test]
fn no_routine_inlines_many_bulky_operations() {
    for body in [
        "grad((0..N).fold(x, |y, i| (y * (i as f32)).tanh() + y.gelu()).sum(), x)",
        "grad(cat((0..N).map(|i| x[[.., i..i + 1]].sin()), 1).square().sum(), x)",
    ] {
        for routine in routines(body, 100) {
            let count = |names: &[&str]| names.iter().map(|name| routine.matches(name).count()).sum::<usize>();
            let bulky = count(&["tanh(", "erf(", "exp(", "sin(", "cos(", "gather::<", "scatter("]);
            assert!(bulky <= 16 || routine.contains("use outlined::"), "{routine}");
        }
        let most_operands = |length| routines(body, length).iter().map(|own| own.matches("call.operand").count()).max();
        assert!(most_operands(400) <= most_operands(100), "{body}");
    }
}
