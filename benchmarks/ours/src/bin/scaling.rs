//! How a call's time depends on its batch and its bound, and a training step's on the steps before it.
//!
//! Each line of JSON compares two calls.

use std::time::{Duration, Instant};
use tensor_benchmarks::{Case, Outcome};
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_timer::Timer;

/// By then the moments of dead units have decayed past the normal floats.
const LONG_RUN: usize = 20_000;
/// Two calls take turns this short, so that a change in the machine's speed meets both.
const TURN: Timer = Timer(Duration::from_millis(30));
const FEWEST_TURNS: usize = 3;

/// Compiles a network for a bound and for a batch far below it. `$item` and `$label` are the shapes after the batch.
macro_rules! compare_batches {
    (
        $timer:ident, $module:ident::$network:ident, few = $few:tt, usual = $usual:tt, bound = $bound:tt,
        $dtype:tt[$($item:tt),*] -> [$($label:tt),*], $random:expr
    ) => {{
        #[model]
        mod net {
            use tensor_benchmarks::models::$module::$network;

            pub type Net = $network;

            impl Net {
                fn learn(&mut self, opt: &mut Adam<Self>, x: Tensor, y: Tensor) {
                    opt.step(self, cross_entropy(self.forward(x).flatten(0, -2), y.flatten()).backward());
                }

                pub fn train(
                    &mut self,
                    opt: &mut Adam<Self>,
                    x: Tensor![B <= $bound, $($item,)* dtype = $dtype],
                    y: Tensor![B, $($label,)* dtype = u32],
                ) {
                    self.learn(opt, x, y);
                }

                pub fn train_few(
                    &mut self,
                    opt: &mut Adam<Self>,
                    x: Tensor![$few, $($item,)* dtype = $dtype],
                    y: Tensor![$few, $($label,)* dtype = u32],
                ) {
                    self.learn(opt, x, y);
                }

                pub fn infer(&self, x: Tensor![B <= $bound, $($item,)* dtype = $dtype]) -> Tensor![B, $($label,)*] {
                    self.forward(x).amax(-1)
                }

                pub fn infer_few(&self, x: Tensor![$few, $($item,)* dtype = $dtype]) -> Tensor![$few, $($label,)*] {
                    self.forward(x).amax(-1)
                }
            }
        }
        let (cpu, name) = (Cpu::new(), stringify!($module));
        let (item, label) = (1 $(* $item)*, 1 $(* $label)*);
        let x: Vec<$dtype> = std::iter::repeat_with($random).take($bound * item).collect();
        let y: Vec<u32> = std::iter::repeat_with(|| fastrand::u32(..10)).take($bound * label).collect();
        let mut model = net::Net::init(&cpu, 0)?;
        let batches = Batches { few: $few, usual: $usual, bound: $bound };

        let mut ws = (Workspace::new(&cpu)?, Workspace::new(&cpu)?);
        batches.compare($timer, &format!("{name}-infer"), |batch| match batch {
            Some(batch) => model.infer(&mut ws.0, &x[..batch * item]).map(drop),
            None => model.infer_few(&mut ws.1, &x[..$few * item]).map(drop),
        })?;
        let (mut opt, mut ws) = (Adam::new(&model)?, (Workspace::new(&cpu)?, Workspace::new(&cpu)?));
        batches.compare($timer, &format!("{name}-train"), |batch| match batch {
            Some(batch) => model.train(&mut ws.0, &mut opt, &x[..batch * item], &y[..batch * label]),
            None => model.train_few(&mut ws.1, &mut opt, &x[..$few * item], &y[..$few * label]),
        })?;
    }};
}

#[model]
mod veteran {
    use tensor_benchmarks::models::mlp::Mlp;

    pub type Net = Mlp;

    impl Net {
        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![64, 784], y: Tensor![64, dtype = u32]) {
            opt.step(self, cross_entropy(self.forward(x), y).backward());
        }
    }
}

fn main() -> Outcome {
    let timer = Case::from_arguments()?.timer.ok_or("give the seconds to sample for")?;
    compare_batches!(timer, mlp::Mlp, few = 8, usual = 64, bound = 1024, f32[784] -> [], fastrand::f32);
    compare_batches!(timer, cnn::Cnn, few = 8, usual = 64, bound = 1024, f32[1, 28, 28] -> [], fastrand::f32);
    compare_batches!(timer, gpt::Gpt, few = 1, usual = 8, bound = 128, u32[128] -> [128], || fastrand::u32(..256));
    Ok(compare_ages(timer)?)
}

struct Batches {
    few: usize,
    usual: usize,
    bound: usize,
}

impl Batches {
    /// `call` takes a batch for the bounded entry point, or `None` for the one that is compiled for `few`.
    fn compare(&self, timer: Timer, name: &str, mut call: impl FnMut(Option<usize>) -> Result<()>) -> Result<()> {
        let Self { few, usual, bound } = *self;
        let what = format!("batch {} against {usual}", 10 * usual);
        compare(timer, name, "batch", &what, |side| call(Some([10 * usual, usual][side])))?;
        let what = format!("batch {few} under a bound of {bound} against compiled for {few}");
        compare(timer, name, "bound", &what, |side| call([Some(few), None][side]))
    }
}

fn compare_ages(timer: Timer) -> Result<()> {
    let cpu = Cpu::new();
    let batch = |_| (0..64 * 784).map(|_| fastrand::f32()).collect::<Vec<_>>();
    let batches: Vec<_> = (0..64).map(batch).map(|x| (x, [(); 64].map(|()| fastrand::u32(..10)))).collect();
    let learner = || veteran::Net::init(&cpu, 0).and_then(|model| Ok((Adam::new(&model)?, model)));
    let (mut learners, mut ws, mut stream) = ([learner()?, learner()?], Workspace::new(&cpu)?, batches.iter().cycle());
    let mut step = |side: usize| {
        let ((opt, model), (x, y)) = (&mut learners[side], stream.next().expect("a cycle has no end"));
        model.train(&mut ws, opt, x, y)
    };
    (0..LONG_RUN).try_for_each(|_| step(0))?;
    compare(timer, "mlp-train", "age", &format!("after {LONG_RUN} steps against the first"), step)
}

/// Prints the times of `call(0)` and `call(1)` in the pair of turns with the median ratio.
fn compare(timer: Timer, name: &str, kind: &str, what: &str, mut call: impl FnMut(usize) -> Result<()>) -> Result<()> {
    let (start, mut turns) = (Instant::now(), Vec::new());
    while turns.len() < FEWEST_TURNS || start.elapsed() < 2 * timer.0 {
        turns.push((TURN.try_median(|| call(0))?, TURN.try_median(|| call(1))?));
    }
    turns.sort_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let (seconds, baseline) = turns[turns.len() / 2];
    println!(
        r#"{{"call": "{name}", "kind": "{kind}", "what": "{what}", "seconds": {seconds}, "baseline": {baseline}}}"#
    );
    Ok(())
}
