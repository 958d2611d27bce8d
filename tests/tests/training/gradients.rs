use crate::{assert_reached, batches, failure, fixtures, started, tensors};
use net::Trained;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, devices};

#[model]
mod net {
    use crate::shared::Net;

    pub type Trained = Net;

    impl Trained {
        pub fn clipped(&mut self, opt: &mut Sgd<Self>, x: Tensor![B <= 8, 4], limit: f32) -> f32 {
            let gradients = self.loss(x).backward();
            opt.step(self, gradients.clip_norm(limit));
            gradients.norm()
        }

        pub fn gather(&self, kept: &mut Gradients<Self>, x: Tensor![B <= 8, 4]) {
            kept.add(self.loss(x).backward());
        }

        pub fn restart(&self, kept: &mut Gradients<Self>, x: Tensor![B <= 8, 4]) {
            kept.zero();
            kept.add(self.loss(x, true).backward());
        }

        pub fn apply(&mut self, opt: &mut AdamW<Self>, kept: &Gradients<Self>) -> f32 {
            opt.step(self, kept.clip_norm(1.5));
            kept.norm()
        }

        pub fn finish(&mut self, opt: &mut AdamW<Self>, kept: &mut Gradients<Self>, x: Tensor![B <= 8, 4]) -> f32 {
            kept.add(self.loss(x).backward());
            let norm = kept.norm();
            opt.step(self, kept.clip_norm(1.5));
            kept.zero();
            norm
        }
    }

    pub fn merge(total: &mut Gradients<Trained>, part: &mut Gradients<Trained>) {
        total.add(part);
        part.zero();
    }

    pub struct Table {
        #[init(ones)]
        rows: Param![3, 2],
    }

    impl Table {
        pub fn gather(&self, kept: &mut Gradients<Self>, y: Tensor![3, dtype = u32]) {
            kept.zero();
            kept.add(cross_entropy(self.rows, y, reduction = "sum").backward());
        }
    }
}

#[test]
fn clipping_is_pytorchs() -> Result<()> {
    for target in devices() {
        let mut model: Trained<_> = started(target, "start")?;
        let (mut opt, mut ws, mut norms) = (Sgd::new(&model)?, Workspace::new(target)?, Vec::new());
        (opt.lr, opt.momentum) = (0.1, 0.9);
        for (x, limit) in batches().into_iter().zip([0.5, 100.0, 0.1, 1.0]) {
            ws.poison()?;
            norms.push(model.clipped(&mut ws, &mut opt, x, limit)?);
        }
        for limit in [-1.0, f32::NAN] {
            assert_eq!(
                failure(model.clipped(&mut ws, &mut opt, batches()[0], limit)),
                "OutOfRange: `limit` is out of range: the limit of `clip_norm` must be at least 0"
            );
        }
        assert_close(&norms, &fixtures()["clipped.norms"], 1e-5, "the norms");
        assert_reached(&model, "clipped");
    }
    Ok(())
}

/// Only the second step reaches `extra`, so the others must neither decay it nor count for it.
#[test]
fn accumulation_is_pytorchs_however_the_calls_divide_it() -> Result<()> {
    for (target, way) in devices().flat_map(|target| ["apart", "merged", "in one call"].map(|way| (target, way))) {
        let mut model: Trained<_> = started(target, "start")?;
        let (mut opt, mut kept, mut total) = (AdamW::new(&model)?, Gradients::new(&model)?, Gradients::new(&model)?);
        (opt.lr, opt.weight_decay) = (0.05, 0.3);
        let (mut gather, mut restart) = (Workspace::new(target)?, Workspace::new(target)?);
        let (mut apply, mut finish, mut merge) =
            (Workspace::new(target)?, Workspace::new(target)?, Workspace::new(target)?);
        let mut norms = Vec::new();
        for (step, pair) in batches().windows(2).enumerate() {
            if step == 1 {
                model.gather(&mut gather, &mut kept, pair[1])?;
                model.restart(&mut restart, &mut kept, pair[0])?;
            } else {
                model.gather(&mut gather, &mut kept, pair[0])?;
            }
            if way == "in one call" {
                norms.push(model.finish(&mut finish, &mut opt, &mut kept, pair[1])?);
                continue;
            }
            if way == "merged" {
                net::merge(&mut merge, &mut total, &mut kept)?;
            }
            let sum = if way == "merged" { &mut total } else { &mut kept };
            model.gather(&mut gather, sum, pair[1])?;
            if step == 1 {
                for (key, expected) in tensors("accumulated.grad") {
                    assert_close(&sum.get(key)?, expected, 2e-5, key);
                }
            } else {
                assert_eq!(sum.get("extra.bias")?, [0.0; 3]);
            }
            norms.push(model.apply(&mut apply, &mut opt, sum)?);
            sum.zero()?;
        }
        assert_close(&norms, &fixtures()["accumulated.norms"], 1e-5, way);
        assert_eq!(model.apply(&mut apply, &mut opt, &kept)?, 0.0, "a step with empty gradients");
        assert_reached(&model, "accumulated");
    }
    Ok(())
}

#[test]
fn a_failed_call_keeps_the_gradients() -> Result<()> {
    let target = device();
    let model = net::Table::init(&target, 0)?;
    let (mut kept, mut ws) = (Gradients::new(&model)?, Workspace::new(&target)?);
    model.gather(&mut ws, &mut kept, &[0, 1, 1])?;
    assert!(failure(model.gather(&mut ws, &mut kept, &[1, 0, 2])).starts_with("OutOfRange: `y` holds"));
    assert_close(&kept.get("rows")?, &[-0.5, 0.5, 0.5, -0.5, 0.5, -0.5], 1e-6, "the gradient");

    assert_eq!(failure(kept.get("row")), "Key: `Table` has no trained parameter `row`; it has rows");
    let mut foreign = Gradients::new(&model.to(&device())?)?;
    assert!(failure(model.gather(&mut ws, &mut foreign, &[0; 3])).starts_with("Device: `kept` and the workspace"));
    Ok(())
}
