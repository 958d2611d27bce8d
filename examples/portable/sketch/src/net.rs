//! A small convolutional network for digits of 8 by 8 pixels, whose levels go from 0 to 16.

#[tensor_core::model]
pub mod net {
    pub const BATCH: usize = 32;

    pub struct Sketch {
        first: Conv2d![1, 16, 3, padding = 1],
        second: Conv2d![16, 32, 3, stride = 2, padding = 1],
        scores: Linear<512, 10>,
    }

    impl Sketch {
        fn forward(&self, images: Tensor) -> Tensor {
            let features = self.second(self.first(images / 16.0).relu()).relu();
            self.scores(features.flatten(1).dropout(0.2))
        }

        /// Gives the likeliest digit, and each digit's probability.
        pub fn classify(&self, image: Tensor![8, 8, dtype = u8]) -> (u32, Tensor![10]) {
            let scores = self.forward(image.reshape([1, 1, 8, 8]) as f32).flatten();
            (scores.argmax(0), scores.softmax(0))
        }

        /// Draws new weights. `init` would too, but it adds 60 KB to a module, to fill tensors of every type.
        pub fn forget(&mut self) {
            for weight in self.parameters() {
                weight.assign(0.2 * rand(weight.shape()) - 0.1);
            }
        }

        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            images: Tensor![BATCH, 8, 8, dtype = u8],
            labels: Tensor![BATCH, dtype = u32],
        ) -> f32 {
            // A pen on a screen is thinner or thicker than the data's.
            let inked = (images as f32 * (0.6 + rand([BATCH, 1, 1]))).clamp(0.0, 16.0);
            let loss = cross_entropy(self.forward(inked.unsqueeze(1)), labels);
            opt.step(self, loss.backward());
            loss
        }
    }
}
