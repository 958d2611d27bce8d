//! The published models that are checked but not timed. The case's folder names one.

use tensor_benchmarks::{Case, Outcome, Target, device, infer};
use tensor_core::checkpoint::Checkpoint;
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_models::{bert::BertBase, resnet::ResNet50};

    pub type Classifier = ResNet50;
    pub type Encoder = BertBase;

    impl Classifier {
        pub fn infer(&self, x: Tensor![1, 3, 224, 224]) -> Tensor![1, 1000] {
            self.forward(x)
        }
    }

    impl Encoder {
        pub fn encode(
            &self,
            ids: Tensor![3, T <= 32, dtype = u32],
            token_types: Tensor![3, T, dtype = u32],
        ) -> Tensor![3, T, 768] {
            self.forward(ids, ids != 0, token_types)
        }
    }
}

fn main() -> Outcome {
    let case = Case::from_arguments()?;
    match case.name() {
        Some("resnet50") => infer!(net::Classifier, Tensor![1, 3, 224, 224, device = Target]),
        Some("bert-base") => {
            let device = device()?;
            let model = net::Encoder::load(&device, &Checkpoint::open(case.weights())?.strip_prefix("bert")?)?;
            let (ids, token_types) = (case.read::<u32>("x0")?, case.read::<u32>("x1")?);
            case.write("output", &model.encode(&mut Workspace::new(&device)?, &ids, &token_types)?.to_vec()?)
        }
        _ => Err("the folder is not named after a published model".into()),
    }
}
