//! A denoiser of 16 kHz sound: a small recurrent network weighs each frequency of each short window.

#[tensor_core::model]
pub mod net {
    /// The samples in a frame. A window has two frames, so the result is one frame late.
    pub const FRAME: usize = 128;
    const BINS: usize = FRAME + 1;
    pub const BATCH: usize = 16;
    /// The samples in a signal that is taken whole.
    pub const LENGTH: usize = 48 * FRAME;

    pub struct Denoiser {
        samples: History![[1], FRAME],
        context: CausalConv1d<BINS, 96, 3>,
        memory: StreamingGru![96, 128, batch_first = true],
        gains: Linear<128, BINS>,
        overlap: History![[1], FRAME],
    }

    // Applied before and after, its squares add up to 1. Like the transforms' tables, it is computed once.
    fn window() -> Tensor {
        hann_window(2 * FRAME).sqrt()
    }

    // From `[B, T, BINS, 2]` to `[B, BINS, T]`.
    fn levels(spectra: Tensor) -> Tensor {
        ((spectra.square().sum(-1) + 1e-3).log() / 4.0).transpose(1, 2)
    }

    impl Denoiser {
        fn weighed(&self, spectra: Tensor, remembered: Tensor) -> Tensor {
            irfft(spectra * self.gains(remembered).sigmoid().unsqueeze(-1)) * window()
        }

        pub fn step(&mut self, frame: Tensor![FRAME]) -> Tensor![FRAME] {
            let spectra = rfft(self.samples.extend(frame).reshape([1, 1, -1]) * window());
            let remembered = self.memory.stream(self.context.stream(levels(spectra)).relu().transpose(1, 2));
            self.overlap.overlap_add(self.weighed(spectra, remembered).flatten())
        }

        /// Gives what `step` gives for each frame in turn.
        pub fn whole(&self, signals: Tensor![B <= BATCH, LENGTH]) -> Tensor![B, LENGTH] {
            let spectra = rfft(signals.pad([FRAME, 0]).unfold(-1, 2 * FRAME, FRAME) * window());
            let remembered = self.memory(self.context(levels(spectra)).relu().transpose(1, 2));
            let [first, second] = self.weighed(spectra, remembered).chunk(2, -1);
            first.flatten(1) + second.flatten(1).pad([FRAME, -(FRAME as isize)])
        }

        pub fn train(
            &mut self,
            opt: &mut Adam<Self>,
            noisy: Tensor![BATCH, LENGTH],
            clean: Tensor![BATCH, LENGTH],
        ) -> f32 {
            let loss = mse_loss(self.whole(noisy), clean.pad([FRAME, -(FRAME as isize)]));
            opt.step(self, loss.backward());
            loss
        }
    }
}
