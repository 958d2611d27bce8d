//! Adapters, sparse steps, skipped steps, and the host's views of a model's parameters.

use crate::failure;
use tensor_core::prelude::*;
use tensor_core::{Result, checkpoint};
use tensor_tests::{assert_close, device, graph, random};

#[model]
mod net {
    struct Body {
        adapted: LoraLinear![32, 32, r = 2, lora_alpha = 4.0],
        plain: (Linear<32, 32>, BatchNorm1d<32>, Dropout![0.5]),
    }

    pub struct Adapted {
        #[int8]
        #[init(weight = normal(std = 0.2))]
        body: Body,
    }

    impl Adapted {
        pub fn train(&mut self, opt: &mut Sgd<Self>, x: Tensor![2, 32]) -> Tensor![2, 32] {
            let y = self.body.plain(self.body.adapted(x));
            opt.step(self, y.square().sum().backward());
            y
        }
    }

    pub struct Table<const SPARSE: bool> {
        rows: Embedding![1000, 3, padding_idx = 1, sparse = SPARSE],
        head: Linear<3, 1>,
    }

    pub type Sparse = Table<true>;
    pub type Dense = Table<false>;

    impl<const SPARSE: bool> Table<SPARSE> {
        fn gradients(&self, ids: Tensor) -> _ {
            (self.head(self.rows(ids)).sin().sum() + self.rows(ids[..1] + 2).square().sum()).backward()
        }

        pub fn descend(&mut self, opt: &mut Sgd<Self>, ids: Tensor![T <= 6, dtype = u32]) -> f32 {
            let gradients = self.gradients(ids);
            opt.step(self, gradients.clip_norm(0.5));
            gradients.norm()
        }

        pub fn adapt(&mut self, opt: &mut Adam<Self>, ids: Tensor![T <= 6, dtype = u32], steps: bool) {
            opt.step(self, self.gradients(ids).only_if(steps));
        }
    }

    impl Dense {
        pub fn gather(&mut self, sums: &mut Gradients<Self>, scale: f32) -> f32 {
            let loss = self
                .head
                .named_parameters()
                .fold(0.0, |sum, (key, p)| if key == "head.bias" { sum + p.sum() } else { sum });
            sums.add((loss * scale).backward().only_if(scale.isfinite()));
            self.parameters().fold(0, |count, parameter| count + parameter.numel()) as f32
        }
    }
}

const ADAPTERS: [&str; 2] = ["body.adapted.lora_A.weight", "body.adapted.lora_B.weight"];

fn values(model: &impl Model) -> Result<Vec<Vec<f32>>> {
    model.keys().into_iter().map(|key| model.get(key)).collect()
}

#[test]
fn adapters_train_inside_a_quantised_block_whose_dropout_stays_on() -> Result<()> {
    let (device, folder) = (device(), tempfile::tempdir().unwrap());
    let mut model = net::Adapted::init(&device, 0)?;
    assert_eq!(model.trained().keys(), ADAPTERS);
    assert_eq!(model.get(ADAPTERS[1])?, [0.0; 64]);
    let (mut base, mut opt, mut ws) = (model.try_clone()?, Sgd::new(&model)?, Workspace::new(&device)?);
    for step in 0..2 {
        let dropped =
            model.train(&mut ws, &mut opt, &random(step, 64))?.to_vec()?.iter().filter(|&&y| y == 0.0).count();
        assert!((16..48).contains(&dropped), "{dropped}");
    }
    let changed = model.keys().into_iter().filter(|key| model.get(key).unwrap() != base.get(key).unwrap());
    assert_eq!(changed.collect::<Vec<_>>(), ADAPTERS);

    let [alone, whole, run] = ["alone", "whole", "run"].map(|name| folder.path().join(name));
    model.trained().save(&alone)?;
    model.save(&whole)?;
    assert_eq!(checkpoint::Checkpoint::open(&alone)?.keys().collect::<Vec<_>>(), ADAPTERS);
    assert!(failure(base.trained().load(&whole)).contains("body.plain.0.bias"));
    assert_eq!(base.get(ADAPTERS[1])?, [0.0; 64]);
    let mut resumed = base.try_clone()?;
    base.trained().load(&alone)?;
    assert_eq!(base.unfilled_keys().len(), model.unfilled_keys().len() - 2);
    checkpoint::save(&run, &[("adapters", &model.trained())])?;
    checkpoint::restore(&run, &mut [("adapters", &mut resumed.trained())])?;
    assert!(values(&base)? == values(&model)? && values(&resumed)? == values(&model)?);
    Ok(())
}

#[test]
fn sparse_sgd_is_dense_sgd() -> Result<()> {
    fn trained<M: net::AnyTable>(device: &M::Device, momentum: f32) -> Result<Vec<f32>> {
        let mut model = M::init(device, 0)?;
        let (mut opt, mut ws) = (Sgd::new(&model)?, Workspace::new(device)?);
        (opt.lr, opt.momentum) = (0.5, momentum);
        // Momentum moves only the rows that a step looks up, so then the second has all of the first's.
        let batches = [&[7, 999, 7, 1, 9, 7][..], if momentum == 0.0 { &[0] } else { &[7, 0, 999] }];
        let norms = batches.map(|ids| model.descend(&mut ws, &mut opt, ids)).into_iter().collect::<Result<Vec<_>>>()?;
        let before = values(&model)?;
        assert!(
            failure(model.descend(&mut ws, &mut opt, &[3, 1000])).starts_with("OutOfRange")
                && values(&model)? == before
        );
        Ok([norms, before.concat()].concat())
    }
    for momentum in [0.0, 0.9] {
        let [sparse, dense] = [trained::<net::Sparse<_>>, trained::<net::Dense<_>>].map(|run| run(&device(), momentum));
        assert_close(&sparse?, &dense?, 1e-6, "the run");
    }
    Ok(())
}

#[test]
fn a_sparse_step_touches_only_its_rows_and_a_skipped_one_nothing() -> Result<()> {
    let device = device();
    let (mut sparse, mut dense) = (net::Sparse::init(&device, 0)?, net::Dense::init(&device, 0)?);
    let (mut lazy, mut eager, start) = (Adam::new(&sparse)?, Adam::new(&dense)?, values(&dense)?);
    let (mut small, mut large) = (Workspace::new(&device)?, Workspace::new(&device)?);
    let mut step = |ids: &[u32], steps: bool| {
        sparse.adapt(&mut small, &mut lazy, ids, steps)?;
        dense.adapt(&mut large, &mut eager, ids, steps)?;
        Result::Ok([values(&sparse)?, values(&dense)?])
    };
    assert!(step(&[5, 5, 6], false)? == [start.clone(), start.clone()]);
    // Had the skipped step counted, this one would not move each element by the whole rate.
    let [first, same] = step(&[5, 5, 6], true)?;
    assert_close(&first.concat(), &same.concat(), 1e-6, "the first step");
    assert_close(&[(first[0][15] - start[0][15]).abs()], &[1e-3], 1e-4, "the change");
    let [second, with_momentum] = step(&[20], true)?;
    assert!(second[0][..60] == first[0][..60] && with_momentum[0][15] != same[0][15]);
    assert_close(&second[0][60..], &with_momentum[0][60..], 1e-6, "the second step");
    assert!(small.plan().arena_bytes() < 1000 * 3 * 4, "{}", small.plan());
    Ok(())
}

#[test]
#[should_panic(expected = "`rows.weight` is sparse, so its gradient must come straight from `backward()`")]
fn a_tied_table_cannot_be_sparse() {
    let source = "mod net {
        pub struct Net { rows: Embedding![9, 2, sparse = true] }
        impl Net {
            pub fn f(&mut self, opt: &mut Sgd<Self>, ids: Tensor![2, dtype = u32]) {
                opt.step(self, linear(self.rows(ids), self.rows.weight).sum().backward());
            }
        }
    }";
    graph(source, "Net::f");
}

#[test]
fn withheld_gradients_add_nothing() -> Result<()> {
    let device = device();
    let mut model = net::Dense::init(&device, 0)?;
    let (mut sums, mut ws) = (Gradients::new(&model)?, Workspace::new(&device)?);
    for scale in [2.0, f32::NAN, 3.0] {
        assert_eq!(model.gather(&mut ws, &mut sums, scale)?, 3004.0);
    }
    assert_eq!(sums.get("head.bias")?, [5.0]);
    Ok(())
}

#[test]
fn groups_by_rank_are_listed_and_saved() -> Result<()> {
    let (model, folder) = (net::Dense::init(&device(), 0)?, tempfile::tempdir().unwrap());
    let (mut opt, path) = (AdamW::new(&model)?, folder.path().join("opt"));
    opt.group_by_rank("*", 0..=1)?.weight_decay = Some(0.0);
    opt.group_by_rank("h*", 2..=2)?.lr_scale = 0.5;
    opt.group("*")?.eps = Some(0.1);
    assert!(failure(opt.group_by_rank("*", 3..=8)).contains("`*` with the ranks 3..=8 matches no trained parameter"));
    opt.save(&path)?;
    let mut loaded = AdamW::load(&model, &path)?;
    assert_eq!(loaded.group_by_rank("*", 0..=1)?.weight_decay, Some(0.0));
    assert_eq!(loaded.groups(), [("*", vec!["head.bias"]), ("h*", vec!["head.weight"]), ("*", model.keys())]);
    Ok(())
}
