//! A binary of its own, so that no other test allocates meanwhile.

use tensor_core::prelude::*;
use tensor_tests::{allocations, device, random};

#[global_allocator]
static ALLOCATOR: allocations::Counting = allocations::Counting;

#[model]
mod net {
    pub struct Mlp {
        layers: (Linear<200, 120>, Gelu, Dropout, Linear<120, 10>),
    }

    impl Mlp {
        pub fn forward(&self, x: Tensor![B <= 64, 200]) -> Tensor![B, 10] {
            self.layers(x).softmax(-1)
        }

        pub fn train(&mut self, opt: &mut Adam<Self>, x: Tensor![B <= 64, 200], y: Tensor![B, dtype = u32]) -> f32 {
            let loss = cross_entropy(self.layers(x), y);
            opt.step(self, loss.backward());
            loss
        }

        pub fn gather(&mut self, kept: &mut Gradients<Self>, x: Tensor![B <= 64, 200]) {
            kept.add(self.layers(x).square().mean().backward());
        }

        pub fn apply(&mut self, opt: &mut Adam<Self>, kept: &Gradients<Self>, average: &mut Self, limit: f32) {
            opt.step(self, kept.clip_norm(limit));
            average.lerp_(self, 0.01);
        }
    }
}

#[test]
fn calls_allocate_nothing_from_the_first_one_on() {
    let target = device();
    let mut model = net::Mlp::init(&target, 0).unwrap();
    let mut opt = Adam::new(&model).unwrap();
    let (mut training, mut inference) = (Workspace::new(&target).unwrap(), Workspace::new(&target).unwrap());
    let (mut gathering, mut applying) = (Workspace::new(&target).unwrap(), Workspace::new(&target).unwrap());
    let (mut kept, mut average) = (Gradients::new(&model).unwrap(), model.to(&target).unwrap());
    opt.group("*.bias").unwrap();
    let (x, y, mut out) = (random(0, 64 * 200), [3; 64], [0.0; 640]);

    assert_eq!(allocations::during(|| drop(std::hint::black_box(Box::new(1)))), 1, "the counter counts");
    let count = allocations::during(|| {
        for batch in (1..=64).rev().step_by(9) {
            let (x, out) = (&x[..batch * 200], &mut out[..batch * 10]);
            model.train(&mut training, &mut opt, x, &y[..batch]).unwrap();
            model.forward(&mut inference, x).unwrap().copy_to(out).unwrap();
            model.forward(&mut inference, x).unwrap().transpose(0, 1).unwrap().copy_to(out).unwrap();
            model.forward_into(&mut inference, x, out).unwrap();
            opt.group("*.bias").unwrap().lr_scale = schedule::cosine(batch, 64, 0.1);
            model.gather(&mut gathering, &mut kept, x).unwrap();
            model.apply(&mut applying, &mut opt, &kept, &mut average, 1.0).unwrap();
            kept.zero().unwrap();
            if batch == 55 {
                // Long enough for the workers to park.
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        }
    });
    assert_eq!(count, 0);
}
