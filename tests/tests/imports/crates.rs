//! Imports from another crate, which is renamed, and through it from one that is no dependency of this.

use crate::{keys, saved};
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::device;

#[model]
mod net {
    use renamed_zoo::layers::{Scale, Shifted};

    const GAIN: f32 = 100.0;

    fn boost(x: Tensor) -> Tensor {
        x - GAIN
    }

    // `Shifted` reaches `Scale` by a route of its own.
    fn apply(block: &Scale, x: Tensor) -> Tensor {
        block(x)
    }

    pub struct Net {
        shifted: Shifted<2>,
    }

    impl Net {
        pub fn forward(&self, x: Tensor![2]) -> (Tensor![2], Tensor![2]) {
            (boost(self.shifted(x)), apply(self.shifted.scale, x))
        }
    }
}

#[test]
fn each_crate_keeps_its_own_names() -> Result<()> {
    let target = device();
    let (model, mut ws) = (net::Net::init(&target, 0)?, Workspace::new(&target)?);
    let (whole, inner) = model.forward(&mut ws, &[1.0, 2.0])?;
    assert_eq!((whole.to_vec()?, inner.to_vec()?), (vec![-84.0, -78.0], vec![6.0, 12.0]));
    assert_eq!(keys(&model)?, ["shifted.inner.scale.weight"]);
    Ok(())
}

#[model]
mod instance {
    use renamed_zoo::Student;

    // The imported block's parameter and its module's constant have these names too.
    const N: f32 = 7.0;
    const BATCH: usize = 1;

    pub type Small = Student<2>;

    impl Small {
        pub fn total(&self) -> f32 {
            N * self.weight.sum() + BATCH
        }
    }
}

#[test]
fn an_instance_has_the_imported_entry_points_and_its_own() -> Result<()> {
    let target = device();
    let (mut model, teacher) = (instance::Small::init(&target, 0)?, renamed_zoo::Teacher::init(&target, 0)?);
    let (mut opt, mut ws) =
        (renamed_zoo::Optimizer::new(&model)?, Workspace::<instance::SmallDistil, _>::new(&target)?);
    assert_eq!(model.distil(&mut ws, &mut opt, &teacher, &[1.0, 2.0])?, 15.0);
    assert_eq!(model.distil(&mut ws, &mut opt, &teacher, &[1.0, 2.0])?, 12.5);
    assert_eq!(model.forward(&mut Workspace::new(&target)?, &[1.0; 6])?.to_vec()?, [2.5, 4.0].repeat(3));
    assert_eq!(model.total(&mut Workspace::new(&target)?)?, 46.5);
    Ok(())
}

#[model]
mod rival {
    use super::instance::Small;
    use renamed_zoo::Student;

    pub type Other = Student<2>;

    impl Other {
        pub fn total(&self) -> f32 {
            -self.weight.sum()
        }
    }

    pub fn totals(other: &Other, small: &Small) -> (f32, f32) {
        (other.total(), small.total())
    }
}

#[test]
fn two_modules_give_their_instances_methods_of_one_name() -> Result<()> {
    let target = device();
    let (other, small) = (rival::Other::init(&target, 0)?, instance::Small::init(&target, 0)?);
    assert_eq!(rival::totals(&mut Workspace::new(&target)?, &other, &small)?, (-2.0, 15.0));
    Ok(())
}

#[model]
mod hosts {
    use renamed_zoo::{Optimizer, Teacher as Big};

    pub struct Wrapper {
        #[frozen]
        big: Big,
    }

    impl Wrapper {
        pub fn gap(&self, other: &Big, x: Tensor![2]) -> f32 {
            (self.big.scale(x) - other.scale(x)).sum()
        }
    }

    pub fn shrink(model: &mut Big, adam: &mut Adam<Big>, own: &mut Optimizer<Big>) {
        adam.step(model, model.scale.weight.sum().backward());
        own.step(model, model.scale.weight.sum().backward());
    }
}

#[test]
fn imported_host_types_are_fields_and_arguments() -> Result<()> {
    let target = device();
    let (wrapper, mut model) = (hosts::Wrapper::init(&target, 0)?, renamed_zoo::Teacher::init(&target, 0)?);
    let (mut adam, mut own) = (Adam::new(&model)?, renamed_zoo::Optimizer::new(&model)?);
    (adam.lr, adam.eps) = (0.25, 0.0);
    hosts::shrink(&mut Workspace::new(&target)?, &mut model, &mut adam, &mut own)?;
    tensor_tests::assert_close(&model.get("scale.weight")?, &[1.25; 2], 1e-5, "the weight");
    assert_eq!(saved(|path| own.save(path))?["scale.weight.total"], [1.0; 2]);
    let gap = wrapper.gap(&mut Workspace::new(&target)?, &model, &[1.0, 1.0])?;
    tensor_tests::assert_close(&[gap], &[4.5], 1e-5, "the gap");
    Ok(())
}

#[model]
mod whole_crate {
    use renamed_zoo::*;

    pub struct Net {
        layers: (Shifted<2>, Scale<2>),
    }

    impl Net {
        pub fn forward(&self, x: Tensor![2]) -> Tensor![2] {
            self.layers(x)
        }
    }
}

#[test]
fn a_glob_of_a_crate_finds_its_re_exports() -> Result<()> {
    let target = device();
    let model = whole_crate::Net::init(&target, 0)?;
    assert_eq!(model.forward(&mut Workspace::new(&target)?, &[0.0, 1.0])?.to_vec()?, [60.0, 96.0]);
    Ok(())
}

#[model]
mod narrow {
    use renamed_zoo::{Dense, SmallDense};

    #[bf16]
    pub type Served = Dense;

    pub struct Outer(#[key = ""] SmallDense);

    impl Outer {
        pub fn forward(&self, x: Tensor![17, 17]) -> Tensor![17, 17] {
            self.0(x)
        }
    }
}

#[test]
fn formats_and_autocast_reach_across_crates() -> Result<()> {
    let (target, folder) = (device(), tempfile::tempdir().unwrap());
    let (mut dense, path) = (renamed_zoo::Dense::init(&target, 0)?, folder.path().join("dense.safetensors"));
    dense.set("fc.weight", &[257.0; 17 * 17])?;
    dense.save(&path)?;
    let (served, outer) = (narrow::Served::load(&target, &path)?, narrow::Outer::load(&target, &path)?);
    // Both back ends store the weight as 256, and only CUDA also rounds the input.
    let (x, expected) = ([257.0; 17 * 17], 17.0 * 256.0 * if cfg!(feature = "cuda") { 256.0 } else { 257.0 });
    assert_eq!(served.forward(&mut Workspace::new(&target)?, &x)?.to_vec()?, [expected; 17 * 17]);
    assert_eq!(outer.forward(&mut Workspace::new(&target)?, &x)?.to_vec()?, [expected; 17 * 17]);
    Ok(())
}
