//! Checks one expression and its gradients: compiled code against the interpreter, the interpreter's
//! gradients against finite differences, and both against PyTorch.

use crate::{Target, assert_close, families, graph, pytorch, random, widened};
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

/// Makes a test of each `name(x: [B, 3], ..) -> [B, 3] = expression;`, by calling `$check` on its `Case`.
/// A string after the expression gives PyTorch's spelling, where that differs.
#[macro_export]
macro_rules! cases {
    ($check:ident; $($name:ident($($input:ident: [$($size:tt)*]),*) -> [$($result:tt)*] = $body:expr $(, $torch:literal)?;)*) => {$(
        #[test]
        fn $name() {
            $crate::model_with_source! {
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
            $crate::cases::Case::new(stringify!($name), SOURCE, |device, inputs| {
                let mut ws = tensor_core::Workspace::new(device)?;
                ws.poison()?;
                let [batch, $($input,)* cotangent] = inputs else { unreachable!() };
                let (output, $($input),*) = case::run(&mut ws, batch, $($input,)* cotangent)?;
                Ok(vec![output.to_vec()?, $($input.to_vec()?),*])
            })
            .$check();
        }
    )*};
}

type Compiled = fn(&Target, &[Vec<f32>]) -> Result<Vec<Vec<f32>>>;

pub struct Case {
    name: &'static str,
    graph: Graph,
    compiled: Compiled,
}

impl Case {
    pub fn new(name: &'static str, source: &str, compiled: Compiled) -> Case {
        Case { name, graph: graph(source, "run"), compiled }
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
        let named: Tensors = self
            .lengths(batch)
            .iter()
            .zip(inputs)
            .map(|((name, _), input)| (name.to_string(), input.clone()))
            .collect();
        let results = interpret(&self.graph, &[batch], &named).into_iter();
        results.filter(|(name, _)| name.starts_with("result")).map(|(_, values)| values).collect()
    }
}
