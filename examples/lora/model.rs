//! DistilBERT with adapters and a head, of which only those are trained.

use tensor_core::model;

#[cfg(not(test))]
#[model]
mod sizes {
    use tensor_models::distilbert::SequenceClassifier;

    /// A shape is fixed when the crate builds, so the head has room for this many and uses the first few.
    pub const MAX_CLASSES: usize = 128;

    type Classifier = SequenceClassifier![MAX_CLASSES, rank = 8];
}

#[cfg(test)]
use crate::tests::sizes;

#[model]
pub mod net {
    use super::sizes::Classifier;
    pub use super::sizes::MAX_CLASSES;

    pub const BATCH: usize = 16;
    /// A longer text is cut to so many tokens.
    pub const LENGTH: usize = 256;

    pub struct Tuned {
        #[key = ""]
        classifier: Classifier,
        classes: Buffer![dtype = u32],
    }

    impl Tuned {
        fn scores(&self, ids: Tensor, mask: Tensor) -> Tensor {
            self.classifier(ids, mask).masked_fill(arange(MAX_CLASSES) >= self.classes, f32::NEG_INFINITY)
        }

        pub fn train(
            &mut self,
            opt: &mut AdamW<Self>,
            ids: Tensor![B <= BATCH, T <= LENGTH, dtype = u32],
            mask: Tensor![B, T, dtype = bool],
            labels: Tensor![B, dtype = u32],
        ) -> f32 {
            let loss = cross_entropy(self.scores(ids, mask), labels);
            opt.step(self, loss.backward().clip_norm(1.0));
            loss
        }

        pub fn classify(
            &self,
            ids: Tensor![B <= BATCH, T <= LENGTH, dtype = u32],
            mask: Tensor![B, T, dtype = bool],
        ) -> Tensor![B, dtype = u32] {
            self.scores(ids, mask).argmax(-1)
        }
    }
}
