//! A new opaque kernel, and values of a narrow float, in graphs that are built by hand and run on the device.

use std::path::Path;
use std::rc::Rc;
use tensor_abi::{Backend, WORDS};
use tensor_compiler::autodiff::gradients;
use tensor_compiler::graph::opaque::{Array, Code, Cost, Routine, Views};
use tensor_compiler::graph::{DType, Function, Graph, Reduction, Role, Storage, Type, Value};
use tensor_compiler::interpret::{Tensors, interpret};
use tensor_compiler::size::Size;
use tensor_tests::batch::{Batch, Runner, plan};
use tensor_tests::device;

/// Of a vector, its doubles and its total. It has no definition.
#[derive(Debug, PartialEq, Eq, Hash)]
struct DoubleAndTotal {
    has_gradient: bool,
}

impl Routine for DoubleAndTotal {
    fn name(&self) -> &'static str {
        "double and total"
    }

    fn results(&self, operands: &[Type]) -> Option<Vec<Type>> {
        let [vector] = operands else { return None };
        (vector.shape.len() == 1).then(|| vec![vector.clone(), Type { shape: Vec::new(), dtype: DType::F32 }])
    }

    fn gradient(&self, graph: &mut Graph, _: Value, gradients: &[Option<Value>]) -> Option<Vec<Option<Value>>> {
        let (&[Some(doubles), Some(total)], true) = (gradients, self.has_gradient) else { return None };
        let twice = graph.broadcast(Function::Add, &[doubles, doubles]).ok()?;
        Some(vec![graph.broadcast(Function::Add, &[twice, total]).ok()])
    }

    fn evaluate(&self, operands: &[&Array]) -> Vec<Vec<f64>> {
        let elements = &operands[0].elements;
        vec![elements.iter().map(|x| 2.0 * x).collect(), vec![elements.iter().sum()]]
    }

    fn cost(&self, views: &Views) -> Cost {
        let axes = views.inputs[0].shape.clone();
        Cost { work: axes[0].clone(), operations: Some(&axes[0] * 2), axes }
    }

    fn code(&self, views: &Views, backend: Backend) -> Code {
        let [input, doubles, total] = [Some(&views.inputs[0]), views.results[0].as_ref(), views.results[1].as_ref()]
            .map(|view| view.map(|view| (view.operand, view.offset.code())).unwrap());
        let length = views.inputs[0].shape[0].code();
        match backend {
            Backend::Cpu => {
                let [input, doubles, total] =
                    [input, doubles, total].map(|(operand, at)| format!("p{operand}.offset({at})"));
                let statements = format!(
                    "let Some(_) = call.share(1, 1) else {{ return }};\n*{total} = 0.0;\n\
                     for i in 0..{length} {{ *{doubles}.offset(i) = 2.0 * *{input}.offset(i); *{total} += *{input}.offset(i); }}\n"
                );
                Code::Cpu { statements, scratch_bytes: "0".into() }
            }
            Backend::Cuda => {
                let [input, doubles, total] =
                    [input, doubles, total].map(|(operand, at)| format!("(p{operand} + {at})"));
                let statements = format!(
                    "if (threadIdx.x > 0) return;\n*{total} = 0.0f;\n\
                     for (int i = 0; i < {length}; i++) {{ {doubles}[i] = 2.0f * {input}[i]; *{total} += {input}[i]; }}\n"
                );
                Code::Cuda { statements, blocks: 1, shared_bytes: 0 }
            }
        }
    }
}

fn storage(graph: &mut Graph, name: &str, role: Role, shape: &[Size], dtype: DType) -> usize {
    let buffer = WORDS + 1 + graph.storages.len();
    graph.add_storage(Storage { buffer, ..Storage::new(name.into(), role, shape.into(), dtype) })
}

fn input(graph: &mut Graph, shape: &[i64]) -> Value {
    let storage = storage(graph, "x", Role::Input, &Vec::from_iter(shape.iter().map(|&size| size.into())), DType::F32);
    graph.load(storage)
}

fn output(graph: &mut Graph, name: &str, value: Value) {
    let storage = storage(graph, name, Role::Output, &graph[value].shape.clone(), graph[value].dtype);
    graph.writes.push((storage, value));
}

/// What the device computes from `x`, which must be exactly what the interpreter does.
fn run(name: &str, graph: &Graph, x: &[f64]) -> Tensors {
    let (plan, mut batch, folder) = (plan(graph), Batch::default(), Path::new(env!("CARGO_TARGET_TMPDIR")).join(name));
    batch.add(name, &plan);
    batch.build(&folder).unwrap_or_else(|errors| panic!("{errors}"));
    let given = Tensors::from([("x".into(), x.into())]);
    let (has_failed, mut found) = Runner::load(&folder, name, graph, &plan).run(&device(), &[1, 1], &given);
    found.remove("x");
    assert_eq!((has_failed, &found), (false, &interpret(graph, &[], &given)));
    found
}

/// The sum of the doubles of `x` reversed, each times the total.
fn loss_through(graph: &mut Graph, routine: DoubleAndTotal) -> (Value, Value) {
    let x = input(graph, &[3]);
    let reversed = graph.flip(x, 0);
    let call = graph.call(Rc::new(routine), &[reversed], &[]);
    let results = [0, 1].map(|position| graph.result(call, position));
    let terms = graph.broadcast(Function::Mul, &results).unwrap();
    output(graph, "terms", terms);
    (graph.reduce(Reduction::Sum, terms, &[0]), x)
}

#[test]
fn a_routine_with_two_results_runs_and_gives_its_gradient() {
    let mut graph = Graph::default();
    let (loss, x) = loss_through(&mut graph, DoubleAndTotal { has_gradient: true });
    let gradient = gradients(&mut graph, loss, &[x]).unwrap()[0].unwrap();
    output(&mut graph, "gradient", gradient);
    let found = run("routine", &graph, &[1.0, 2.0, 4.0]);
    assert_eq!((&found["terms"][..], &found["gradient"][..]), (&[56.0, 28.0, 14.0][..], &[28.0; 3][..]));
}

#[test]
fn a_routine_with_no_gradient_and_no_definition_is_not_differentiated() {
    let mut graph = Graph::default();
    let (loss, x) = loss_through(&mut graph, DoubleAndTotal { has_gradient: false });
    assert!(gradients(&mut graph, loss, &[x]).unwrap_err().contains("`double and total` has no gradient"));
}

#[test]
fn a_bf16_value_is_rounded_to_nearest_and_summed_in_f32() {
    let mut graph = Graph::default();
    let x = input(&mut graph, &[2, 18]);
    let narrow = graph.cast(x, DType::Bf16);
    let transposed = graph.permute(narrow, &[1, 0]);
    let squares = graph.matmul(narrow, transposed).unwrap();
    let loss = graph.reduce(Reduction::Sum, squares, &[0, 1]);
    let gradient = gradients(&mut graph, loss, &[x]).unwrap()[0].unwrap();
    [("narrow", narrow), ("squares", squares), ("gradient", gradient)]
        .into_iter()
        .for_each(|(name, value)| output(&mut graph, name, value));

    // Above 256 a `bf16` holds the even numbers, and a tie goes to a multiple of four.
    let found = run("narrow", &graph, &[[257.0, 259.0, 258.75].repeat(6), [1.0; 18].into()].concat());
    assert_eq!(found["narrow"][15..19], [256.0, 260.0, 258.0, 1.0]);
    assert_eq!((found["squares"][1], found["gradient"][0]), (6.0 * 774.0, 514.0));
}
