//! Convolutional layers as whole models use them.

use crate::failure;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, devices, pytorch, random, read_floats};

tensor_tests::model_with_source! {
    mod net {
        struct Stage<const IN: usize, const OUT: usize> {
            conv: Conv2d![IN, OUT, 3, padding = 1, bias = false],
            norm: BatchNorm2d<OUT>,
        }

        impl Stage {
            fn forward(&self, x: Tensor) -> Tensor {
                self.norm(self.conv(x)).silu()
            }
        }

        /// The twin of `UNet` in `fixtures/twins.py`. It mixes many kinds of layer, unlike that of the models crate.
        pub struct UNet {
            first: Stage<3, 6>,
            down: (Conv2d![6, 6, 3, stride = 2, padding = 1, groups = 6, padding_mode = "reflect"], GroupNorm<2, 6>),
            middle: (Stage<6, 17>, BatchNorm2d![17, momentum = None, affine = false]),
            up: ConvTranspose2d![17, 4, 4, stride = 4],
            last: Stage<10, 5>,
            head: Conv2d![5, 1, [1, 3], padding = "same"],
        }

        impl UNet {
            pub fn predict(&self, x: Tensor![B <= 3, 3, 4 * (H <= 4), 4 * (W <= 5)]) -> Tensor![B, 1, 4 * H, 4 * W] {
                let skip = self.first(x);
                let x = self.up(self.middle(self.down(skip).max_pool2d(2)));
                self.head(self.last(cat([skip, x], 1)))
            }

            pub fn train(
                &mut self,
                opt: &mut Sgd<Self>,
                x: Tensor![B <= 3, 3, 4 * (H <= 4), 4 * (W <= 5)],
                y: Tensor![B, 1, 4 * H, 4 * W],
            ) -> f32 {
                let loss = binary_cross_entropy_with_logits(self.predict(x), y.sigmoid());
                opt.step(self, loss.backward());
                loss
            }
        }

        pub struct Norms {
            layer: BatchNorm1d<1>,
            #[frozen]
            frozen: BatchNorm1d<1>,
            wide: LayerNorm![[2, 2]],
        }

        impl Norms {
            pub fn train_twice(&mut self, x: Tensor![B <= 4, 1]) -> Tensor![B, 1] {
                self.layer(self.frozen(x)) + self.layer(x * 2) * 0.0
            }

            pub fn evaluate(&self, x: Tensor![B <= 4, 1]) -> Tensor![B, 1] {
                self.layer(x)
            }

            pub fn large_mean(&self, x: Tensor![2, 2]) -> Tensor![2, 2] {
                self.wide(x)
            }
        }

        pub fn pool(x: Tensor![1, 2, 2]) -> (Tensor![1, 2, 2], Tensor![1, 2, 2], Tensor![1, 2, 2]) {
            let (padded, tiled) = (x.max_pool2d(3, 1, 1), x.max_pool2d(2));
            (padded, grad(padded.sum(), x), grad(tiled.sum(), x))
        }

        pub fn spread(x: Tensor![1, 3], w: Tensor![1, 1, 3]) -> Tensor![1, 7] {
            conv_transpose1d(x, w, stride = 2)
        }
    }
}

/// Batch, height and width. The last step has a short batch.
const STEPS: [[usize; 3]; 3] = [[3, 16, 20], [3, 8, 12], [1, 12, 4]];

#[test]
fn a_unet_trains_on_images_of_several_sizes_as_in_pytorch() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    for target in devices() {
        let mut model = net::UNet::load(target, "fixtures/unet_start.safetensors")?;
        let (mut opt, mut ws) = (Sgd::new(&model)?, Workspace::new(target)?);
        (opt.lr, opt.momentum) = (0.5, 0.9);
        let mut losses = Vec::new();
        for [batch, height, width] in STEPS {
            let (x, y) = (pytorch("unet.x"), pytorch("smooth.2"));
            let x = View::from_slice(&x[..batch * 3 * height * width], [batch, 3, height, width])?;
            ws.poison()?;
            losses.push(model.train(&mut ws, &mut opt, x, &y[..batch * height * width])?);
        }
        assert_close(&losses, pytorch("unet.losses"), 1e-5, "the losses");

        model.save(folder.path().join("end"))?;
        let (got, expected) = (read_floats(folder.path().join("end")), read_floats("fixtures/unet_end.safetensors"));
        assert!(got.keys().eq(expected.keys()));
        expected.iter().for_each(|(key, values)| assert_close(&got[key], values, 5e-5, key));
        assert_eq!(model.get("middle.1.num_batches_tracked")?, [3.0]);

        let x = View::from_slice(&pytorch("unet.x")[..2 * 3 * 8 * 4], [2, 3, 8, 4])?;
        let predicted = model.predict(&mut Workspace::new(target)?, x)?.to_vec()?;
        assert_close(&predicted, pytorch("unet.predicted"), 5e-5, "the prediction");
    }
    Ok(())
}

#[test]
fn layers_start_as_in_pytorch() -> Result<()> {
    let device = device();
    let model = net::UNet::init(&device, 0)?;
    for (key, fan_in) in [("middle.0.conv.weight", 6 * 9), ("up.weight", 4 * 16), ("down.0.weight", 9)] {
        let largest = model.get(key)?.iter().fold(0.0f32, |most, value| most.max(value.abs()));
        assert!((0.9..=1.0).contains(&(largest * (fan_in as f32).sqrt())), "{key} reaches {largest}");
    }
    assert!(model.get("up.bias")?.iter().all(|bias| *bias != 0.0 && bias.abs() <= 1.0 / 8.0));
    for (key, value) in [("weight", 1.0), ("bias", 0.0), ("running_mean", 0.0), ("running_var", 1.0)] {
        assert_eq!(model.get(&format!("last.norm.{key}"))?, [value; 5]);
    }
    Ok(())
}

#[test]
fn batch_norm_keeps_the_unbiased_variance_of_each_use() -> Result<()> {
    let device = device();
    let (mut model, mut ws) = (net::Norms::init(&device, 0)?, Workspace::new(&device)?);
    assert_close(&model.train_twice(&mut ws, &[1.0, 3.0])?.to_vec()?, &[-0.999995, 0.999995], 1e-6, "the batch");
    let statistics = |model: &net::Norms<_>, layer: &str| {
        ["running_mean", "running_var", "num_batches_tracked"]
            .map(|key| model.get(&format!("{layer}.{key}")).unwrap()[0])
    };
    assert_close(&statistics(&model, "layer"), &[0.58, 1.79, 2.0], 1e-5, "the statistics");
    assert_eq!(statistics(&model, "frozen"), [0.0, 1.0, 0.0]);
    let evaluated = model.evaluate(&mut Workspace::new(&device)?, &[1.0])?.to_vec()?;
    assert_close(&evaluated, &[0.42 / 1.79f32.sqrt()], 1e-5, "the evaluation");

    let before = statistics(&model, "layer");
    assert_eq!(
        failure(model.train_twice(&mut ws, &[1.0])),
        "Shape: `Norms::train_twice` cannot run with B = 1: batch norm needs more than one value a channel in \
         training, but its input is [B, 1]"
    );
    assert_eq!(statistics(&model, "layer"), before);
    Ok(())
}

#[test]
fn a_large_mean_does_not_cancel_the_variance() -> Result<()> {
    let device = device();
    let (model, mut ws) = (net::Norms::init(&device, 0)?, Workspace::new(&device)?);
    let normalised = model.large_mean(&mut ws, &[50000.0, 50001.0, 50002.0, 50003.0])?.to_vec()?;
    assert_close(&normalised, &[-1.341635, -0.4472118, 0.4472118, 1.341635], 1e-6, "the layer norm");
    assert_eq!(model.large_mean(&mut ws, &[777.0; 4])?.to_vec()?, [0.0; 4]);
    Ok(())
}

#[test]
fn pooling_never_chooses_padding_and_gives_a_tie_to_the_first() -> Result<()> {
    let device = device();
    let mut ws = Workspace::new(&device)?;
    for x in [[-1.0, -2.0, -3.0, -4.0], [5.0; 4], [f32::NEG_INFINITY; 4]] {
        let (padded, overlapping, tiled) = net::pool(&mut ws, &x)?;
        assert_eq!(padded.to_vec()?, [x[0]; 4]);
        assert_eq!([overlapping.to_vec()?, tiled.to_vec()?], [[4.0, 0.0, 0.0, 0.0], [1.0, 0.0, 0.0, 0.0]]);
    }
    Ok(())
}

#[test]
fn a_nan_reaches_only_the_outputs_that_depend_on_it() -> Result<()> {
    let device = device();
    let spread = net::spread(&mut Workspace::new(&device)?, &[1.0, f32::NAN, 2.0], &random(0, 3))?.to_vec()?;
    assert_eq!(
        spread.iter().map(|value| value.is_nan()).collect::<Vec<_>>(),
        [false, false, true, true, true, false, false]
    );
    Ok(())
}

#[test]
fn the_plan_of_an_evaluation() {
    let plan = tensor_tests::cpu_plan(&tensor_tests::graph(SOURCE, "UNet::predict")).to_string();
    insta::assert_snapshot!(
        plan.lines().map(|line| line.split("  line").next().unwrap()).collect::<Vec<_>>().join("\n")
    );
}

/// These join the source of the models crate's U-Net, since a module that is given as text cannot import.
const FULL_SIZE: &str = "
    struct Step<const WIDTH: usize, const BATCH: usize, const SIZE: usize>(UNet<WIDTH>);
    pub type Small = Step<16, 4, 128>;
    pub type Full = Step<64, 30, 96>;

    impl Step {
        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= BATCH, 3, SIZE, SIZE], y: Tensor![B, 1, SIZE, SIZE]) {
            opt.step(self, binary_cross_entropy_with_logits((self.0)(x), y).backward());
        }
    }
";

#[test]
fn a_unets_arena_is_little_more_than_its_live_tensors() {
    let (_, items) = include_str!("../../../models/src/families/unet.rs").split_once("pub mod unet {").unwrap();
    let mut sizes = Vec::new();
    for (_, graph) in tensor_frontend::graphs(&format!("mod net {{ {FULL_SIZE} {items}")).unwrap() {
        let plan = tensor_tests::cpu_plan(&graph);
        let live = plan.live_bytes();
        assert!(plan.arena_bytes as f64 <= 1.2 * live as f64, "{} bytes hold {live}", plan.arena_bytes);
        sizes.push(format!("{} kernels, {} bytes for {live} live", plan.timeline().steps.len(), plan.arena_bytes));
    }
    insta::assert_snapshot!(sizes.join("\n"));
}
