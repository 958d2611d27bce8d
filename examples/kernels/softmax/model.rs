//! Reductions over the same rows share one kernel with what comes before and after them.

#[tensor_core::model]
pub mod net {
    pub fn softmax(logits: Tensor![B <= 64, 1000], temperature: f32) -> Tensor![B, 1000] {
        let scaled = logits / temperature;
        scaled.softmax(-1)
    }
}
