//! A small U-Net, its loss, and the entry points that train it and predict with it.

#[tensor_core::model]
pub mod net {
    use tensor_models::unet::UNet as Segmenter;

    /// The height and width that images are resized to: a multiple of 8.
    pub const SIDE: usize = 64;
    pub const BATCH: usize = 4;

    pub type UNet = Segmenter![width = 16, depth = 3];

    impl UNet {
        fn logits(&self, images: Tensor) -> Tensor {
            self.forward(images as f32 / 255.0 - 0.5)
        }

        /// The first half of a step. The ranks average `gradients` before the second.
        pub fn backward(
            &mut self,
            gradients: &mut Gradients<Self>,
            images: Tensor![B <= BATCH, 3, SIDE, SIDE, dtype = u8],
            masks: Tensor![B, 1, SIDE, SIDE, dtype = u8],
        ) -> f32 {
            let (logits, masks) = (self.logits(images), masks as f32);
            let loss = binary_cross_entropy_with_logits(logits, masks) + dice_loss(logits.sigmoid(), masks);
            gradients.zero();
            gradients.add(loss.backward());
            loss
        }

        pub fn update(&mut self, opt: &mut AdamW<Self>, gradients: &Gradients<Self>) {
            opt.step(self, gradients);
        }

        /// Masks of 0 and 1.
        pub fn predict(
            &self,
            images: Tensor![B <= BATCH, 3, SIDE, SIDE, dtype = u8],
        ) -> Tensor![B, 1, SIDE, SIDE, dtype = u8] {
            self.logits(images).gt(0.0) as u8
        }
    }

    /// Over one rank's whole batch. The ones keep it defined when there is no foreground.
    fn dice_loss(probabilities: Tensor, masks: Tensor) -> Tensor {
        1.0 - (2.0 * (probabilities * masks).sum() + 1.0) / ((probabilities + masks).sum() + 1.0)
    }
}
