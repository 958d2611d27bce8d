//! The code that errors advise gives PyTorch's values. `advice.txt` has the cases.

use crate::values::{are_close, call, graph};

const INPUTS: [(&str, &[f64]); 5] = [
    ("x", &[1.5, -2.25, 0.5, 7.0, -0.75, 3.0, 3.0, -8.5]),
    ("y", &[2.0, 0.25, -1.5, 4.0, 1.0, -3.0, 0.5, 2.5]),
    ("edges", &[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -2.5, 1.0 / 1_048_576.0, 89.0, 3.0]),
    ("big", &[16_777_219.0, 4_294_967_295.0, 4_294_967_294.0, 0.0, 7.0, 2_147_483_648.0]),
    ("ids", &[3.0, 0.0, 1.0, 1.0]),
];

fn cases() -> impl Iterator<Item = [&'static str; 6]> {
    let (_, lines) = include_str!("advice.txt").split_once("\n\n").expect("the file has a heading");
    lines
        .lines()
        .map(|line| line.split('~').map(str::trim).collect::<Vec<_>>().try_into().expect("a case has six parts"))
}

fn entry_point(body: &str, shape: &str, dtype: &str) -> String {
    let sizes: String = shape.trim_matches(['[', ']']).split_terminator(',').map(|size| format!("{size},")).collect();
    format!(
        "pub fn run(
            x: Tensor![2, 4], y: Tensor![2, 4], edges: Tensor![8], big: Tensor![6, dtype = u32], ids: Tensor![2, 2, dtype = u32]
        ) -> Tensor![{sizes} dtype = {dtype}] {{ ({{ {body} }}) as {dtype} }}"
    )
}

#[test]
fn advised_code_gives_the_values_of_pytorch() {
    let mut failures = Vec::new();
    for [habit, code, usage, _, shape, values] in cases() {
        let expected: Vec<f64> = values.split(' ').map(|value| value.parse().expect("it is a number")).collect();
        // An `f32` would round the largest integers.
        let dtype = if values.split(' ').all(|value| value.parse::<u32>().is_ok()) { "u32" } else { "f32" };
        let with = |code: &str| graph(&entry_point(&usage.replace('@', code), shape, dtype));
        if !habit.is_empty() && !with(habit).is_err_and(|error| error.contains(&format!("`{code}`"))) {
            failures.push(format!("{habit} should advise {code}, but gives {:?}", with(habit).err()));
        }
        let result = with(code).and_then(|graph| call(&graph, &[], &INPUTS)).map(|written| written["result"].clone());
        if !result.as_ref().is_ok_and(|got| are_close(got, &expected)) {
            failures.push(format!("{code} gives {result:?}, not {expected:?}"));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn each_formula_among_the_habits_has_a_case() {
    // Their advice leaves a gap, or computes no tensor.
    const WITHOUT_VALUES: [&str; 4] = ["backward_step", "clip_grad_norm", "mm", "range"];
    let habits = include_str!("../../src/diagnostic/habits.txt").lines();
    let operations = habits.skip_while(|line| *line != "[Operation]").take_while(|line| !line.is_empty());
    let formulas = operations.filter_map(|line| line.split_once(": ").filter(|(_, advice)| advice.contains("write `")));
    let is_tested = |(names, advice): &(&str, &str)| {
        names.split(' ').any(|name| {
            let is_its_case = |[habit, code, ..]: [&str; 6]| habit.contains(name) && advice.contains(code);
            WITHOUT_VALUES.contains(&name) || cases().any(is_its_case)
        })
    };
    assert_eq!(formulas.filter(|formula| !is_tested(formula)).collect::<Vec<_>>(), []);
}
