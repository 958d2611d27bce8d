//! Writes follow program order, however the compiler arranges them.

use std::collections::BTreeMap;
use tensor_compiler::interpret::interpret;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, devices, graph, random, widened};

tensor_tests::model_with_source! {
    mod net {
        pub struct Pair {
            #[init(constant(2.0))]
            w: Param![1],
            #[init(constant(3.0))]
            v: Param![1],
        }

        impl Pair {
            pub fn step(&mut self, opt: &mut Sgd<Self>, x: f32) -> (f32, f32) {
                let (before, loss) = (self.w, self.v * (self.w * x));
                opt.step(self, loss.backward());
                (before, self.w)
            }
        }

        pub struct Tied {
            w: Param![2, 2],
        }

        impl Tied {
            pub fn step(&mut self, opt: &mut Sgd<Self>) -> f32 {
                let loss = self.w[0].matmul(self.w.t()).sum();
                opt.step(self, loss.backward());
                loss
            }
        }

        pub struct Grid {
            a: Buffer![40, 40],
            b: Buffer![40, 40],
            c: Buffer![40, 40],
            d: Buffer![40, 40],
            e: Buffer![40, 40],
        }

        impl Grid {
            pub fn churn(&mut self) -> Tensor![40, 40] {
                let (a, b, e) = (self.a, self.b, self.e);
                self.a.assign(b);
                self.b.assign(a);
                self.c.assign(self.c + self.c.t());
                self.d.assign(self.d.matmul(self.d) / 8 + self.d);
                self.e.assign(e * 2.0 + e.sin());
                (self.e - e).matmul(e) * e.softmax(1) + self.a.t()
            }
        }

        pub struct Twice {
            encoder: Linear<20, 35>,
            head: Linear<35, 1>,
            #[frozen]
            fixed: Linear<35, 35>,
        }

        impl Twice {
            fn loss(&self, x: Tensor) -> Tensor {
                let hidden = self.fixed(self.encoder(x).tanh());
                self.head(hidden).square().mean() + linear(hidden, self.encoder.weight.t()).mse_loss(x)
            }

            pub fn train(&mut self, opt: &mut AdamW<Self>, x: Tensor![B <= 9, 20]) -> f32 {
                opt.step(self, self.loss(x).backward());
                opt.step(self.encoder, self.loss(x * 2).backward());
                self.loss(x)
            }
        }

        pub struct Packed {
            layer: Linear<21, 50>,
        }

        impl Packed {
            pub fn views(&mut self, x: Tensor![B <= 21, 21]) -> Tensor![B] {
                let w = self.layer.weight;
                let parts = [
                    w.matmul(x.t()).t(),
                    x.matmul(w[16..35].t()),
                    x.matmul(w[5..].t()),
                    x.matmul(w[..21]),
                    x.matmul(w[0].unsqueeze(1)),
                    x.matmul(w.reshape([21, 50])),
                    x * w.softmax(0)[17] + w.amax(0) + w.sum(1)[..21],
                ];
                let result = parts.fold(zeros([B]), |sum, part| sum + part.sin().mean(1));
                self.layer.weight.assign(w - grad(result.sum(), w));
                result + self.layer(x).mean(1)
            }
        }

        pub fn train_second(first: &Pair, second: &mut Pair, opt: &mut Sgd<Pair>) {
            opt.step(second, (first.w * second.v).backward());
        }
    }
}

#[test]
fn an_update_waits_for_the_last_read_of_the_old_weight() -> Result<()> {
    let target = device();
    let mut model = net::Pair::init(&target, 0)?;
    let mut opt = Sgd::new(&model)?;
    opt.lr = 0.1;
    assert_eq!(model.step(&mut Workspace::new(&target)?, &mut opt, 1.0)?, (2.0, 1.7));
    assert_eq!((model.get("w")?, model.get("v")?), (vec![1.7], vec![2.8]));
    Ok(())
}

#[test]
fn a_tied_weight_gets_one_summed_update() -> Result<()> {
    let target = device();
    let mut model = net::Tied::init(&target, 0)?;
    model.set("w", &[1.0, 2.0, 3.0, 4.0])?;
    let mut opt = Sgd::new(&model)?;
    opt.lr = 1.0;
    assert_eq!(model.step(&mut Workspace::new(&target)?, &mut opt)?, 16.0);
    assert_eq!(model.get("w")?, [1.0 - 5.0, 2.0 - 8.0, 3.0 - 1.0, 4.0 - 2.0]);
    Ok(())
}

#[test]
fn a_step_touches_only_its_own_model() -> Result<()> {
    let target = device();
    let (first, mut second) = (net::Pair::init(&target, 0)?, net::Pair::init(&target, 0)?);
    let mut opt = Sgd::new(&second)?;
    opt.lr = 0.5;
    net::train_second(&mut Workspace::new(&target)?, &first, &mut second, &mut opt)?;
    assert_eq!([first.get("w")?, first.get("v")?, second.get("w")?, second.get("v")?], [[2.0], [3.0], [2.0], [2.0]]);
    Ok(())
}

#[test]
fn writes_that_cannot_be_done_in_place() -> Result<()> {
    let start: BTreeMap<&str, Vec<f32>> =
        ["a", "b", "c", "d", "e"].into_iter().zip(0..).map(|(key, seed)| (key, random(seed, 1600))).collect();
    let inputs = start.iter().map(|(key, values)| (format!("self.{key}"), widened(values))).collect();
    let expected = interpret(&graph(SOURCE, "Grid::churn"), &[], &inputs);
    assert_eq!(expected["self.a"], inputs["self.b"]);
    for target in devices() {
        let (mut model, mut ws) = (net::Grid::init(target, 0)?, Workspace::new(target)?);
        start.iter().try_for_each(|(key, values)| model.set(key, values))?;
        ws.poison()?;
        assert_close(&model.churn(&mut ws)?.to_vec()?, &expected["result"], 1e-5, "the result");
        for key in start.keys() {
            assert_close(&model.get(key)?, &expected[&format!("self.{key}")], 1e-5, key);
        }
    }
    Ok(())
}

#[test]
fn two_steps_in_one_call_match_the_interpreter() -> Result<()> {
    let (graph, x) = (graph(SOURCE, "Twice::train"), random(0, 7 * 20));
    for target in devices() {
        let mut model = net::Twice::init(target, 1)?;
        let (mut opt, mut ws) = (AdamW::new(&model)?, Workspace::new(target)?);
        (opt.lr, opt.eps) = (0.05, 1e-2);
        let settings = [
            ("lr", 0.05),
            ("eps", 1e-2),
            ("betas.0", 0.9),
            ("betas.1", 0.999),
            ("weight_decay", 1e-2),
            ("maximize", 0.0),
        ];
        let initial = |storage: &tensor_compiler::graph::Storage| match storage.name.split_once('.') {
            Some(("self", key)) => model.get(key).unwrap(),
            Some(("opt", key)) if let Some(setting) = settings.iter().find(|own| key.ends_with(own.0)) => {
                vec![setting.1]
            }
            Some(_) => vec![0.0; storage.shape.iter().map(|size| size.bound() as usize).product()],
            None => x.clone(),
        };
        let inputs = graph.storages.iter().map(|storage| (storage.name.clone(), widened(&initial(storage)))).collect();
        let expected = interpret(&graph, &[7], &inputs);
        assert_eq!(
            (&expected["opt.encoder.bias.step"][..], &expected["opt.head.bias.step"][..]),
            (&[2.0][..], &[1.0][..])
        );

        ws.poison()?;
        assert_close(&[model.train(&mut ws, &mut opt, &x)?], &expected["result"], 1e-5, "the loss");
        for key in ["encoder.weight", "encoder.bias", "head.weight", "head.bias"] {
            assert_close(&model.get(key)?, &expected[&format!("self.{key}")], 1e-5, key);
        }
        assert_eq!(widened(&model.get("fixed.weight")?), inputs["self.fixed.weight"]);
    }
    Ok(())
}

#[test]
fn a_packed_weight_is_an_ordinary_tensor() -> Result<()> {
    let (graph, x) = (graph(SOURCE, "Packed::views"), random(0, 19 * 21));
    for target in devices() {
        let (mut model, mut ws) = (net::Packed::init(target, 0)?, Workspace::new(target)?);
        let inputs = [
            ("x", x.clone()),
            ("self.layer.weight", model.get("layer.weight")?),
            ("self.layer.bias", model.get("layer.bias")?),
        ];
        let expected = interpret(&graph, &[19], &inputs.map(|(name, values)| (name.into(), widened(&values))).into());
        ws.poison()?;
        assert_close(&model.views(&mut ws, &x)?.to_vec()?, &expected["result"], 1e-5, "the result");
        assert_close(&model.get("layer.weight")?, &expected["self.layer.weight"], 1e-5, "the weight");
    }
    Ok(())
}
