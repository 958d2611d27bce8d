//! Checks one expression and its gradients: compiled code against the interpreter, the interpreter's
//! gradients against finite differences, and both against PyTorch.

use crate::batch::{Batch, Runner};
use crate::{Target, assert_close, families, graph, pytorch, random, widened};
use std::path::{Path, PathBuf};

use tensor_compiler::graph::{Graph, Role};
use tensor_compiler::interpret::{Tensors, interpret};
use tensor_core::Result;

/// The bound of `B` in every case, and its size in the fixtures.
const BOUND: usize = 5;
const FIXTURE_BATCH: usize = 2;
/// `edges` has ties, kinks and large values. `nonfinite` has infinities and NaNs, and no gradients.
const SAMPLES: [&str; 3] = ["smooth", "edges", "nonfinite"];
/// Each finite difference interprets the graph twice, so a long input has only about so many taken.
const MOST_SLOPES: usize = 48;
/// `assert_close` always allows 2e-7 here, which must be a small part of each tensor.
const LEAST_SCALE: f32 = 1e-4;

/// Makes a test of each `name(x: [B, 3], ..) -> [B, 3] = expression;`, by calling the method of its `Case` that the
/// attribute above it names. A string after the expression gives PyTorch's spelling, where that differs.
///
/// The first test to run compiles them all, as one batch.
#[macro_export]
macro_rules! cases {
    ($(#[$check:ident] $($name:ident $inputs:tt -> $result:tt = $body:expr $(, $torch:literal)?;)*)*) => {
        static GROUP: std::sync::LazyLock<$crate::cases::Group> = std::sync::LazyLock::new(|| {
            let sources = &[$($((stringify!($name), $crate::case_module!(stringify, $inputs -> $result = $body)),)*)*];
            $crate::cases::Group::build(env!("CARGO_TARGET_TMPDIR"), module_path!(), sources)
        });
        $($(
            #[test]
            fn $name() {
                GROUP.check(stringify!($name), |case| case.$check());
            }
        )*)*
    };
}

/// As `cases!`, but each is a `#[model]` of its own, and is called as a user would call it.
#[macro_export]
macro_rules! expanded_cases {
    ($(#[$check:ident] $($name:ident($($input:ident: $size:tt),*) -> $result:tt = $body:expr $(, $torch:literal)?;)*)*) => {$($(
        #[test]
        fn $name() {
            use $crate::model_with_source;
            $crate::case_module!(model_with_source, ($($input: $size),*) -> $result = $body);
            $crate::cases::Case::new(stringify!($name), &$crate::graph(SOURCE, "run"), &|device, inputs| {
                let mut ws = tensor_core::Workspace::new(device)?;
                ws.poison()?;
                let [batch, $($input,)* cotangent] = inputs else { unreachable!() };
                let (output, $($input),*) = case::run(&mut ws, batch, $($input,)* cotangent)?;
                Ok(vec![output.to_vec()?, $($input.to_vec()?),*])
            })
            .$check();
        }
    )*)*};
}

/// Gives the macro `$then` the module of one case.
#[macro_export]
macro_rules! case_module {
    ($then:ident, ($($input:ident: [$($size:tt)*]),*) -> [$($result:tt)*] = $body:expr) => {
        $then! {
            mod case {
                pub fn run(
                    batch: Tensor![B <= 5],
                    $($input: Tensor![$($size)*],)*
                    cotangent: Tensor![$($result)*],
                ) -> (Tensor![$($result)*], $(Tensor![$($size)*]),*) {
                    let output = ($body) as f32;
                    // `floor` puts each input on the gradient's path, and adds nothing to it.
                    let loss = (output * cotangent).sum() $(+ $input.floor().sum())*;
                    (output, $(grad(loss, $input)),*)
                }
            }
        }
    };
}

/// Cases that are compiled together.
pub struct Group {
    folder: PathBuf,
    /// Each case's name and module.
    sources: &'static [(&'static str, &'static str)],
}

impl Group {
    pub fn build(target: &str, name: &str, sources: &'static [(&str, &str)]) -> Group {
        let (folder, mut batch) = (Path::new(target).join(name.replace("::", "-")), Batch::default());
        // A GPU compiles each program for itself.
        for (name, source) in sources.iter().filter(|_| !cfg!(feature = "cuda")) {
            // A panic here comes again in that case's own test, and leaves the others to run.
            _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                batch.add(name, &crate::batch::plan(&graph(source, "run")))
            }));
        }
        batch.build(&folder).unwrap_or_else(|errors| panic!("{errors}"));
        Group { folder, sources }
    }

    pub fn check(&self, name: &'static str, check: fn(&Case)) {
        let graph = graph(self.sources.iter().find(|(own, _)| *own == name).expect("it is listed").1, "run");
        let plan = crate::batch::plan(&graph);
        let runner = Runner::load(&self.folder, name, &graph, &plan);
        check(&Case::new(name, &graph, &|device, inputs| {
            let given = named(&graph, &inputs.iter().map(|input| widened(input)).collect::<Vec<_>>());
            let (has_failed, found) = runner.run(device, &[inputs[0].len(), 1], &given);
            assert!(!has_failed, "an index is out of range");
            Ok(results(found).map(|values| values.into_iter().map(|value| value as f32).collect()).collect())
        }));
    }
}

fn named(graph: &Graph, inputs: &[Vec<f64>]) -> Tensors {
    let storages = graph.storages.iter().filter(|storage| storage.role == Role::Input);
    storages.zip(inputs).map(|(storage, input)| (storage.name.clone(), input.clone())).collect()
}

fn results(tensors: Tensors) -> impl Iterator<Item = Vec<f64>> {
    tensors.into_iter().filter(|(name, _)| name.starts_with("result")).map(|(_, values)| values)
}

/// Takes the inputs in order, and gives the output and their gradients.
type Compiled<'a> = &'a dyn Fn(&Target, &[Vec<f32>]) -> Result<Vec<Vec<f32>>>;

pub struct Case<'a> {
    name: &'static str,
    graph: &'a Graph,
    compiled: Compiled<'a>,
}

impl<'a> Case<'a> {
    pub fn new(name: &'static str, graph: &'a Graph, compiled: Compiled<'a>) -> Case<'a> {
        Case { name, graph, compiled }
    }

    /// At the smallest, a middle and the largest batch, on every device.
    pub fn check_compiler(&self) {
        for batch in [1, 3, BOUND] {
            if self.graph.requirements.iter().any(|requirement| requirement.slack.evaluate(&|_| batch as i64) < 0) {
                continue;
            }
            let inputs = self.inputs(batch, |position, length| {
                random(position as u64, length).iter().map(|value| value * 3.0).collect()
            });
            let expected = self.interpreted(batch, &inputs.iter().map(|input| widened(input)).collect::<Vec<_>>());
            for family in families() {
                let run = |device| (self.compiled)(device, &inputs).expect("the call succeeds");
                let first = run(&family[0]);
                for (position, (got, expected)) in first.iter().zip(&expected).enumerate() {
                    assert_close(
                        got,
                        expected,
                        2e-5,
                        &format!("result {position} with B = {batch} on {:?}", family[0]),
                    );
                }
                let bits =
                    |results: &[Vec<f32>]| results.concat().iter().map(|value| value.to_bits()).collect::<Vec<u32>>();
                for device in &family[1..] {
                    assert!(bits(&run(device)) == bits(&first), "{device:?} differs from one thread, with B = {batch}");
                }
            }
        }
    }

    pub fn check_everything(&self) {
        self.check_compiler();
        self.check_differences();
        self.check_pytorch(&SAMPLES);
    }

    /// For an expression whose result for infinities depends on how it is computed.
    pub fn check_finite(&self) {
        self.check_compiler();
        self.check_differences();
        self.check_pytorch(&SAMPLES[..2]);
    }

    /// For an expression whose gradient is not its slope, such as one with `detach`.
    pub fn check_without_differences(&self) {
        self.check_compiler();
        self.check_pytorch(&SAMPLES);
    }

    fn check_differences(&self) {
        const STEP: f64 = 1e-6;
        let inputs = self.inputs(FIXTURE_BATCH, |position, length| random(position as u64, length));
        let inputs: Vec<Vec<f64>> =
            inputs.iter().map(|input| input.iter().map(|&value| 3.5 * f64::from(value)).collect()).collect();
        let gradients = self.interpreted(FIXTURE_BATCH, &inputs);
        for (position, gradient) in gradients.iter().enumerate().skip(1) {
            let loss = |element: usize, step: f64| {
                let mut moved = inputs.clone();
                moved[position][element] += step;
                let output = self.interpreted(FIXTURE_BATCH, &moved).swap_remove(0);
                output.iter().zip(&inputs[inputs.len() - 1]).map(|(value, weight)| value * weight).sum::<f64>()
            };
            let chosen = || (0..gradient.len()).step_by((gradient.len() / MOST_SLOPES) | 1);
            let slopes: Vec<f64> =
                chosen().map(|element| (loss(element, STEP) - loss(element, -STEP)) / (2.0 * STEP)).collect();
            let gradient: Vec<f64> = chosen().map(|element| gradient[element]).collect();
            assert_close(&gradient, &slopes, 1e-5, &format!("the gradient of input {position}"));
        }
    }

    fn check_pytorch(&self, samples: &[&str]) {
        for &sample in samples {
            let cotangent = self.lengths(FIXTURE_BATCH).len() - 1;
            let inputs = self.inputs(FIXTURE_BATCH, |position, length| {
                let key = if position == cotangent || position == 0 {
                    "cotangent".into()
                } else {
                    format!("{sample}.{position}")
                };
                pytorch(&key)[..length].to_vec()
            });
            for device in families().iter().map(|family| &family[0]) {
                let mut expected = pytorch(&format!("{}.{sample}", self.name));
                let results = (self.compiled)(device, &inputs).expect("the call succeeds");
                for (position, got) in
                    results.iter().enumerate().take(if sample == "nonfinite" { 1 } else { usize::MAX })
                {
                    let own = expected.split_off(..got.len()).expect("the fixture is as long as the results");
                    let largest = own.iter().fold(0.0, |largest, value| value.abs().max(largest));
                    assert!(
                        sample != "smooth" || largest == 0.0 || largest > LEAST_SCALE,
                        "result {position} is so small that the margin would hide a fault in it; rescale the case"
                    );
                    assert_close(got, own, 2e-5, &format!("result {position} for the {sample} sample on {device:?}"));
                }
                assert!(expected.is_empty(), "the fixture is longer than the results");
            }
        }
    }

    fn inputs(&self, batch: usize, values: impl Fn(usize, usize) -> Vec<f32>) -> Vec<Vec<f32>> {
        self.lengths(batch).into_iter().enumerate().map(|(position, (_, length))| values(position, length)).collect()
    }

    fn lengths(&self, batch: usize) -> Vec<(&str, usize)> {
        let inputs = self.graph.storages.iter().filter(|storage| storage.role == Role::Input);
        inputs
            .map(|input| {
                (&*input.name, input.shape.iter().map(|size| size.evaluate(&|_| batch as i64) as usize).product())
            })
            .collect()
    }

    fn interpreted(&self, batch: usize, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
        results(interpret(self.graph, &[batch], &named(self.graph, inputs))).collect()
    }
}
