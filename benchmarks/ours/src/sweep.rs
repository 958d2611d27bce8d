//! One layer at many sizes, with its three passes each on their own.
//!
//! With no arguments a sweep lists its sizes. Otherwise it runs those that the case's file `sizes` names.

use crate::{Case, Outcome};
use tensor_core::prelude::*;

#[model]
pub mod layers {
    pub struct Product<const ROWS: usize, const IN: usize, const OUT: usize> {
        layer: Linear![IN, OUT, bias = false],
    }

    impl Product {
        pub fn forward(&self, x: Tensor![ROWS, IN]) -> Tensor![ROWS, OUT] {
            self.layer(x)
        }

        pub fn input_gradient(&self, x: Tensor![ROWS, IN], dy: Tensor![ROWS, OUT]) -> Tensor![ROWS, IN] {
            grad((self.forward(x) * dy).sum(), x)
        }

        pub fn weight_gradient(&mut self, x: Tensor![ROWS, IN], dy: Tensor![ROWS, OUT]) {
            self.layer.weight.assign(grad((self.forward(x) * dy).sum(), self.layer.weight));
        }
    }

    /// Its images are channels-last, as they are between the layers of a network.
    pub struct Convolution<
        const BATCH: usize,
        const SIZE: usize,
        const IN: usize,
        const OUT: usize,
        const KERNEL: usize,
        const STRIDE: usize,
        const GROUPS: usize,
    > {
        layer: Conv2d![IN, OUT, KERNEL, stride = STRIDE, padding = KERNEL / 2, groups = GROUPS, bias = false],
    }

    impl Convolution {
        pub fn forward(
            &self,
            x: Tensor![BATCH, SIZE, SIZE, IN],
        ) -> Tensor![BATCH, (SIZE - 1) / STRIDE + 1, (SIZE - 1) / STRIDE + 1, OUT] {
            self.layer(x.permute([0, 3, 1, 2])).permute([0, 2, 3, 1])
        }

        pub fn input_gradient(
            &self,
            x: Tensor![BATCH, SIZE, SIZE, IN],
            dy: Tensor![BATCH, (SIZE - 1) / STRIDE + 1, (SIZE - 1) / STRIDE + 1, OUT],
        ) -> Tensor![BATCH, SIZE, SIZE, IN] {
            grad((self.forward(x) * dy).sum(), x)
        }

        pub fn weight_gradient(
            &mut self,
            x: Tensor![BATCH, SIZE, SIZE, IN],
            dy: Tensor![BATCH, (SIZE - 1) / STRIDE + 1, (SIZE - 1) / STRIDE + 1, OUT],
        ) {
            self.layer.weight.assign(grad((self.forward(x) * dy).sum(), self.layer.weight));
        }
    }
}

/// The body of a program that compiles a block of [`layers`] for each list of sizes.
#[macro_export]
macro_rules! sweep {
    ($layer:ident, $([$($size:tt),*]),* $(,)?) => {
        $crate::sweep::run(&[$((&[$($size),*], |case, x, dy| {
            #[model]
            mod net {
                use tensor_benchmarks::sweep::layers::$layer;

                pub type Layer = $layer<$($size),*>;
            }
            let device = $crate::device()?;
            let mut layer = net::Layer::load(&device, case.weights())?;

            let mut ws = Workspace::new(&device)?;
            case.write("forward", &layer.forward(&mut ws, x)?.to_vec()?)?;
            case.time(|| layer.forward(&mut ws, x).map(drop))?;

            let mut ws = Workspace::new(&device)?;
            case.write("input-gradient", &layer.input_gradient(&mut ws, x, dy)?.to_vec()?)?;
            case.time(|| layer.input_gradient(&mut ws, x, dy).map(drop))?;

            let mut ws = Workspace::new(&device)?;
            layer.weight_gradient(&mut ws, x, dy)?;
            case.write("weight-gradient", &layer.get("layer.weight")?)?;
            case.time(|| layer.weight_gradient(&mut ws, x, dy))
        })),*])
    };
}

/// Runs one layer on an input and an output's gradient.
type Passes = fn(&Case, &[f32], &[f32]) -> Outcome;

pub fn run(layers: &[(&[u32], Passes)]) -> Outcome {
    if std::env::args().len() == 1 {
        layers.iter().for_each(|(sizes, _)| println!("{sizes:?}"));
        return Ok(());
    }
    let case = Case::from_arguments()?;
    let wanted = case.read::<u32>("sizes")?;
    let (_, passes) = layers.iter().find(|(sizes, _)| *sizes == wanted).ok_or(format!("no layer has {wanted:?}"))?;
    passes(&case, aligned(&mut case.read("x")?), aligned(&mut case.read("dy")?))
}

/// Moves the values to the start of a cache line, where a tensor's are.
fn aligned(values: &mut Vec<f32>) -> &[f32] {
    const LINE: usize = 64;
    let length = values.len();
    values.resize(length + LINE, 0.0);
    let start = values.as_ptr().align_offset(LINE);
    values.copy_within(..length, start);
    &values[start..][..length]
}
