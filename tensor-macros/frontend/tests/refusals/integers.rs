//! Integer arithmetic gives the answer of PyTorch's `int64`, or fails the call. The interpreter runs each case.

use crate::values::{are_close, call, graph};
use tensor_compiler::graph::{DType, Graph};

const U32: [i64; 9] = [0, 1, 2, 7, 33, 65_536, (1 << 31) - 1, 1 << 31, (1 << 32) - 1];
const I32: [i64; 11] = [-(1 << 31), -65_536, -7, -1, 0, 1, 2, 7, 33, 65_536, (1 << 31) - 1];

/// The result, unless a guard fails the call.
fn result(graph: &Graph, dims: &[usize], given: &[(&str, &[f64])]) -> Option<Vec<f64>> {
    let mut written = call(graph, dims, given).unwrap();
    let limit = |size: &tensor_compiler::size::Size| size.evaluate(&|dim| dims[dim.index] as i64) as f64;
    let holds =
        |guard: &tensor_compiler::graph::Guard| written[&graph.storages[guard.storage].name][0] < limit(&guard.limit);
    graph.guards.iter().all(holds).then(|| written.remove("result").unwrap())
}

/// The graph of `body`, with whichever type it gives, and that type.
fn typed(parameters: &str, shape: &str, body: &str) -> Result<(Graph, DType), String> {
    let probe = graph(&format!("pub fn run({parameters}) -> f32 {{ let y = {body}; (y as f32).sum() }}"))?;
    let dtype = probe[probe.names.iter().rfind(|(name, _)| name == "y").expect("it is a tensor").1].dtype;
    Ok((
        graph(&format!("pub fn run({parameters}) -> Tensor![{shape}, dtype = {dtype}] {{ ({body}).reshape([-1]) }}"))?,
        dtype,
    ))
}

#[test]
fn an_operator_gives_the_exact_answer_or_fails_the_call() {
    type Exact = fn(i128, i128) -> Option<i128>;
    let floored: Exact = |a, b| (b != 0).then(|| (a as f64 / b as f64).floor() as i128);
    let operators: [(&str, Exact); 21] = [
        ("a + b", |a, b| Some(a + b)),
        ("a - b", |a, b| Some(a - b)),
        ("a.sub(b)", |a, b| Some(a - b)),
        ("a * b", |a, b| Some(a * b)),
        ("a % b", |a, b| a.checked_rem(b).map(|rest| (rest + b) % b)),
        ("a.fmod(b)", i128::checked_rem),
        ("a.floor_divide(b)", floored),
        ("a & b", |a, b| Some(a & b)),
        ("a | b", |a, b| Some(a | b)),
        ("a ^ b", |a, b| Some(a ^ b)),
        ("a << b", |a, b| Some(if b < 0 { 0 } else { a << b.min(64) })),
        ("a >> b", |a, b| Some(a >> if b < 0 { 64 } else { b.min(64) })),
        ("a.maximum(b)", |a, b| Some(a.max(b))),
        ("a.minimum(b)", |a, b| Some(a.min(b))),
        ("a < b", |a, b| Some((a < b).into())),
        ("a >= b", |a, b| Some((a >= b).into())),
        ("a == b", |a, b| Some((a == b).into())),
        ("if_else(a > 1, a, b)", |a, b| Some(if a > 1 { a } else { b })),
        ("-a", |a, _| Some(-a)),
        ("!a", |a, _| Some(!a)),
        ("a.abs() + a.sign() * a.relu().minimum(0)", |a, _| Some(a.abs())),
    ];
    let types = [("u32", &U32[..]), ("i32", &I32[..])];
    for (body, exact) in operators {
        for ((left, lefts), (right, rights)) in
            types.iter().flat_map(|left| types.iter().map(move |right| (left, right)))
        {
            let parameters = format!("a: Tensor![1, dtype = {left}], b: Tensor![1, dtype = {right}]");
            let (graph, dtype) = typed(&parameters, "1", body).unwrap();
            let (least, greatest) = dtype.range().unwrap();
            for (&a, &b) in lefts.iter().flat_map(|a| rights.iter().map(move |b| (a, b))) {
                let expected =
                    exact(a.into(), b.into()).filter(|&value| (least.into()..=greatest.into()).contains(&value));
                let found =
                    result(&graph, &[], &[("a", &[a as f64]), ("b", &[b as f64])]).map(|found| found[0] as i128);
                // Beside an `i32`, some functions need the `u32` to be one too.
                let may_fail = left != right && a.max(b) > i32::MAX.into() && dtype == DType::I32;
                let may_fail = may_fail && !["a >> b", "a.minimum(b)"].contains(&body);
                assert!(
                    found == expected || (may_fail && found.is_none()),
                    "{body} of {left} {a} and {right} {b} is {found:?}"
                );
            }
        }
    }
}

#[test]
fn results_have_these_types_and_values() {
    let cases: [(&str, &str, &[f64]); 37] = [
        ("((x > 0).cumsum(0) - 1).clamp(min = 0)", "i32", &[0.0, 0.0, 1.0]),
        ("one_hot(x[1], 3) * 2 - 1", "i32", &[-1.0, -1.0, 1.0]),
        ("arange(3) - x", "i32", &[0.0, -1.0, -3.0]),
        ("x + -1", "i32", &[-1.0, 1.0, 4.0]),
        ("x.wrapping_sub(1)", "u32", &[4294967295.0, 1.0, 4.0]),
        ("x.wrapping_mul(2654435761) >> 28", "u32", &[0.0, 3.0, 1.0]),
        ("x.wrapping_shl(62)", "u32", &[0.0, 2147483648.0, 1073741824.0]),
        ("(x - 3) % 2", "i32", &[1.0, 1.0, 0.0]),
        ("x % -3", "i32", &[0.0, -1.0, -1.0]),
        ("(x - 3).floor_divide(2)", "i32", &[-2.0, -1.0, 1.0]),
        ("(x as f32 - 3.0) % 2.0", "f32", &[1.0, 1.0, 0.0]),
        ("x & !1", "u32", &[0.0, 2.0, 4.0]),
        ("!(x as u8)", "u8", &[255.0, 253.0, 250.0]),
        ("x as u8 - 1", "u8", &[255.0, 1.0, 4.0]),
        ("(x - 1) as u8", "u8", &[255.0, 1.0, 4.0]),
        ("(x as f32 - 2.5) as i32", "i32", &[-2.0, 0.0, 2.0]),
        ("x.masked_fill(x == 2, -100)", "i32", &[0.0, -100.0, 5.0]),
        ("x[1..].pad([1, 0], value = -1)", "i32", &[-1.0, 2.0, 5.0]),
        ("x.masked_fill(x == 2, -1.0)", "i32", &[0.0, -1.0, 5.0]),
        ("(x + 16777215).masked_fill(x == 0, 0.5)", "u32", &[0.0, 16777217.0, 16777220.0]),
        ("x[1..].pad([1, 0], value = -1.0)", "i32", &[-1.0, 2.0, 5.0]),
        ("x[1..].pad([1, 0], value = 16777217)", "u32", &[16777217.0, 2.0, 5.0]),
        ("(x[1..] + 16777215).pad([1, 0], value = x[1] as f32)", "i32", &[2.0, 16777217.0, 16777220.0]),
        ("(x[1..] as u8).pad([1, 0], value = -1)", "u8", &[255.0, 2.0, 5.0]),
        ("x.wrapping_shl(32 - x)", "u32", &[0.0, 2147483648.0, 671088640.0]),
        ("(x as u8 * 40).wrapping_shl(x)", "u8", &[0.0, 64.0, 0.0]),
        ("x.wrapping_sub(1) % (x[2] - 1)", "i32", &[3.0, 1.0, 0.0]),
        ("(x - 1).minimum(x.wrapping_sub(1))", "i32", &[-1.0, 1.0, 4.0]),
        ("cat([x[..2], x[2..] - 9])", "i32", &[0.0, 2.0, -4.0]),
        ("arange(-1, 2)", "i32", &[-1.0, 0.0, 1.0]),
        ("(1 - x).argsort()", "u32", &[2.0, 1.0, 0.0]),
        ("(-1 - x).topk(3).0", "i32", &[-1.0, -3.0, -6.0]),
        ("tensor([7, -8, 9]).index_select(0, 2 - x.minimum(2))", "i32", &[9.0, 7.0, 7.0]),
        ("tensor([[0.5], [2], [true]])", "f32", &[0.5, 2.0, 1.0]),
        ("tensor([1.9, 0, 255], u8)", "u8", &[1.0, 0.0, 255.0]),
        ("scan(|left, step| (left - step, left - step), 1, x).1", "i32", &[1.0, -1.0, -6.0]),
        ("ones([3, 3]).tril(x[1] - 3).sum(1)", "f32", &[0.0, 1.0, 2.0]),
    ];
    for (body, expected_type, expected) in cases {
        let (graph, dtype) =
            typed("x: Tensor![3, dtype = u32]", "3", body).unwrap_or_else(|error| panic!("{body}: {error}"));
        let found = result(&graph, &[], &[("x", &[0.0, 2.0, 5.0])]);
        assert_eq!((dtype.name(), found.as_deref()), (expected_type, Some(expected)), "{body}");
    }
}

#[test]
fn a_declared_type_takes_either_sign_if_the_values_fit() {
    let modules = [
        "pub fn run(x: Tensor![1, dtype = u32]) -> Tensor![1, dtype = u32] { x - 1 }",
        "pub fn run(x: Tensor![1, dtype = u32]) -> u32 { x - 1 }",
        "pub fn run(x: Tensor![1, dtype = u32]) -> f32 { ((x - 1) as u32) as f32 }",
        "fn same(x: Tensor![1, dtype = u32]) -> Tensor { x } pub fn run(x: Tensor![1, dtype = u32]) -> i32 { same(x - 1) }",
        "pub struct Net { count: Buffer![1, dtype = u32] }
         impl Net { pub fn run(&mut self, x: Tensor![1, dtype = u32]) -> i32 { self.count.assign(x - 1); self.count } }",
    ];
    for module in modules {
        let graph = graph(module).unwrap();
        let found = [3.0, 0.0].map(|x| result(&graph, &[], &[("x", &[x])]));
        assert_eq!(found, [Some(vec![2.0]), None], "{module}");
    }
}

#[test]
fn a_sum_that_does_not_fit_fails_the_call() {
    let bodies = ["x.sum()", "x.cumsum(0)[-1]", "zeros([1], x.dtype_of()).scatter_add(0, zeros([20], u32), x)"];
    for (body, (dtype, large)) in bodies.iter().flat_map(|body| [("u32", 3e8), ("i32", -2e8)].map(|ty| (body, ty))) {
        let body = body.replace("x.dtype_of()", dtype);
        let (graph, _) = typed(&format!("x: Tensor![20, dtype = {dtype}]"), "1", &body).unwrap();
        let found = [large / 2.0, large].map(|x| result(&graph, &[], &[("x", &[x; 20])]));
        assert_eq!(found, [Some(vec![10.0 * large]), None], "{body} of {dtype}");
    }
}

/// Sums of so many floats would lose the small terms.
#[test]
fn a_long_sum_is_checked_exactly() {
    const COUNT: usize = 70_000;
    for (dtype, limit) in [("u32", 4294967295.0), ("i32", 2147483647.0), ("i32", -2147483648.0_f64)] {
        for body in ["x.sum()".into(), format!("zeros([1], {dtype}).scatter_add(0, zeros([N], u32), x)")] {
            let (graph, _) = typed(&format!("x: Tensor![N <= 40_000_000, dtype = {dtype}]"), "1", &body).unwrap();
            let found = [0.0, 1.0].map(|excess| {
                let mut x = vec![63.0 * limit.signum(); COUNT];
                x[0] = limit + excess * limit.signum() - x[1..].iter().sum::<f64>();
                result(&graph, &[COUNT], &[("x", &x)])
            });
            assert_eq!(found, [Some(vec![limit]), None], "{body} of {dtype}");
        }
    }
}

/// Each guard is a kernel, and makes the writes of state wait.
#[test]
fn arithmetic_on_positions_needs_no_guard() {
    let bodies = [
        "arange(T) - arange(T).unsqueeze(1)",
        "(arange(T) * 3 - T).abs() % 7",
        "(x > 0.0).cumsum(1) - 1",
        "x.argmax(1) * 40 + x.argmin(1) - 1",
        "(x as u8).sum()",
        "x.argsort()",
        "x.topk(1).1",
        "randint(-3, 1000000, [T])",
        "x.tril(-1) + x.triu(T - 2)",
        "x.pad([3, 2], \"reflect\") + x.pad([3, 2], \"circular\") + x.pad([3, 2], \"replicate\")",
        "adaptive_avg_pool2d(x.unsqueeze(0), [2, 7])",
        "avg_pool2d(x.unsqueeze(0), 3, padding = 1, count_include_pad = false)",
        "max_pool2d(x.unsqueeze(0), 3, padding = 1)",
        "interpolate(x.unsqueeze(0), size = [77], mode = \"linear\")",
        "x.dropout() + randn_like(x)",
        "scaled_dot_product_attention(x, x, x, is_causal = true)",
    ];
    for body in bodies {
        let graph = graph(&format!("pub fn run(x: Tensor![T <= 512, 40]) -> f32 {{ (({body}) as f32).sum() }}"));
        assert_eq!(graph.unwrap_or_else(|error| panic!("{body}: {error}")).guards.len(), 0, "{body}");
    }
}

/// Each documented operation is tried on one and on two tensors of every integer type, with a dimension or a shape
/// where it needs one. Unless its result is a `u8`, which wraps around in PyTorch too, it must be that of the same floats.
#[test]
fn no_operation_wraps_around_inside() {
    let manual = include_str!("../../../../docs/operations.md");
    let rows = manual.lines().take_while(|line| *line != "## Gradients and state");
    let cells = rows.filter_map(|row| Some(row.strip_prefix("| `")?.split_once("` |")?.0));
    let names = cells.flat_map(|cell| cell.split("`, `")).filter_map(|signature| Some(signature.split_once('(')?.0));
    let (mut compared, mut wrong) = (0, Vec::new());
    // The type of a target says what it means.
    for name in names.filter(|&name| name != "cross_entropy") {
        for arguments in ["a", "a, b", "a, -1", "a, 2", "a, [2]", "a, b, 0.25", "a, b, b", "a.unsqueeze(0), 2"] {
            let run = |dtype: &str, a: [f64; 4], b: [f64; 4]| {
                let parameters = format!("a: Tensor![2, 2, dtype = {dtype}], b: Tensor![2, 2, dtype = {dtype}]");
                let module = format!("pub fn run({parameters}) {{ let y = {name}({arguments}); }}");
                let mut graph = graph(&module).ok()?;
                let y = graph.names.iter().rfind(|(name, _)| name == "y")?.1;
                let storage = tensor_compiler::graph::Storage::new(
                    "result".into(),
                    tensor_compiler::graph::Role::Output,
                    graph[y].shape.clone(),
                    graph[y].dtype,
                );
                let (dtype, storage) = (storage.dtype, graph.add_storage(storage));
                graph.writes.push((storage, y));
                result(&graph, &[], &[("a", &a), ("b", &b)]).filter(|_| dtype != DType::U8)
            };
            let samples = [
                ("u8", [30.0, 40.0, 0.0, 200.0], [100.0, 100.0, 3.0, 255.0]),
                ("u32", [70_000.0, 4.0, 1.0, 90_000.0], [2.0, 80_000.0, 3.0, 1.0]),
                ("i32", [-70_000.0, 4.0, -1.0, 90_000.0], [2.0, -80_000.0, 3.0, -5.0]),
            ];
            for (dtype, a, b) in samples {
                let Some(found) = run(dtype, a, b) else { continue };
                let Some(expected) = run("f32", a, b) else { continue };
                let is_near = |(x, y): (&f64, &f64)| are_close(&[*x], &[*y]) || (x - y).abs() <= 1e-6 * y.abs();
                compared += 1;
                if !found.iter().zip(&expected).all(is_near) {
                    wrong.push(format!("{name}({arguments}) of {dtype} is {found:?}, not {expected:?}"));
                }
            }
        }
    }
    assert!(wrong.is_empty() && compared > 500, "of {compared}:\n{}", wrong.join("\n"));
}
