//! The table of workloads. `driver/gpu_peers.py` has the same table for PyTorch.
//!
//! Inputs are random, and lie on the device. A training step reads its loss, and decoding its scores.

pub mod compare;
mod models;
pub mod session;

use models::net;
use session::{Given, Session, decoding, download, inference, training};
use tensor_core::Result;
use tensor_core::prelude::*;

#[derive(Clone, Copy)]
pub enum Precision {
    F32,
    Tf32,
    /// Under autocast, and for decoding with `#[bf16]` weights too.
    Bf16,
}

const BOTH: &[Precision] = &[Precision::F32, Precision::Tf32];
const F32: &[Precision] = &[Precision::F32];
const BF16: &[Precision] = &[Precision::Bf16];

impl Precision {
    pub fn name(self) -> &'static str {
        match self {
            Precision::F32 => "f32",
            Precision::Tf32 => "tf32",
            Precision::Bf16 => "bf16",
        }
    }

    pub fn on(self, cuda: &Cuda) -> Cuda {
        cuda.with_tf32(matches!(self, Precision::Tf32))
    }
}

/// One entry point of a workload. In bf16 it has another, with a row of the same name.
pub struct Workload {
    pub name: &'static str,
    /// Whether it draws random numbers, which are not PyTorch's. Its reference is then always our CPU back end.
    pub is_random: bool,
    pub precisions: &'static [Precision],
    pub compile: fn(&Cuda) -> Result<()>,
    pub on_gpu: fn(&Cuda, &Given) -> Result<Box<dyn Session>>,
    pub on_cpu: fn(&Cpu, &Given) -> Result<Box<dyn Session>>,
}

/// After `below` stands the limit of an input's whole numbers. The small ones are for the emulator and the sanitizers.
pub fn all() -> Vec<Workload> {
    let random = |workload| Workload { is_random: true, ..workload };
    vec![
        inference!("chain", F32, FullChain, FullChainForward, [2, 12_000_000]),
        inference!("product", BOTH, FullProduct, FullProductForward, [4096, 4096]),
        inference!("product", BF16, Bf16Product, Bf16ProductForward, [4096, 4096]),
        inference!("launches", F32, FullLaunches, FullLaunchesForward, [1000, 1]),
        download!("download-pinned", true, 12_000_000),
        download!("download-pageable", false, 12_000_000),
        inference!("attention", BOTH, FullAttention, FullAttentionForward, [3, 8, 12, 1024, 64]),
        inference!("attention", BF16, Bf16Attention, Bf16AttentionForward, [3, 8, 12, 1024, 64]),
        random(inference!(
            "attention-gradient",
            BOTH,
            FullAttentionGradient,
            FullAttentionGradientForward,
            [4, 4, 12, 1024, 64]
        )),
        random(inference!(
            "attention-gradient",
            BF16,
            Bf16AttentionGradient,
            Bf16AttentionGradientForward,
            [4, 4, 12, 1024, 64]
        )),
        training!("mlp-train", BOTH, Mlp64, Mlp64Train, [64, 784], [64] below 10),
        training!("mlp-train", BF16, Bf16Mlp64, Bf16Mlp64Train, [64, 784], [64] below 10),
        training!("mlp-train-large", BOTH, Mlp8192, Mlp8192Train, [8192, 784], [8192] below 10),
        training!("mlp-train-large", BF16, Bf16Mlp8192, Bf16Mlp8192Train, [8192, 784], [8192] below 10),
        training!("cnn-train", BOTH, FullCnn, FullCnnTrain, [1024, 1, 28, 28], [1024] below 10),
        training!("cnn-train", BF16, Bf16Cnn, Bf16CnnTrain, [1024, 1, 28, 28], [1024] below 10),
        training!("unet-train", BOTH, FullUNet, FullUNetTrain, [32, 3, 128, 128], [32, 1, 128, 128]),
        training!("unet-train", BF16, Bf16UNet, Bf16UNetTrain, [32, 3, 128, 128], [32, 1, 128, 128]),
        training!("gpt-train", BOTH, ByteGpt, ByteGptTrain, [256, 128] below 256, [256, 128] below 256),
        training!("gpt-train", BF16, Bf16ByteGpt, Bf16ByteGptTrain, [256, 128] below 256, [256, 128] below 256),
        inference!("resnet18", BOTH, ResNet18, ResNet18Forward, [256, 3, 224, 224]),
        inference!("resnet18", BF16, Bf16ResNet18, Bf16ResNet18Forward, [256, 3, 224, 224]),
        inference!("minilm", BOTH, MiniLm, MiniLmForward, [256, 128] below 30522),
        inference!("minilm", BF16, Bf16MiniLm, Bf16MiniLmForward, [256, 128] below 30522),
        decoding!("gpt2-decode-100", F32, Gpt2Decoder, Gpt2DecoderScores, 100, 50257),
        decoding!("gpt2-decode-100", BF16, Bf16Decoder, Bf16DecoderScores, 100, 50257),
        decoding!("gpt2-decode-1000", F32, Gpt2Decoder, Gpt2DecoderScores, 1000, 50257),
        decoding!("gpt2-decode-1000", BF16, Bf16Decoder, Bf16DecoderScores, 1000, 50257),
        // This takes longest, so it comes last, where it cannot use up the others' time.
        training!("gpt2-train", BOTH, Gpt2, Gpt2Train, [8, 1024] below 50257, [8, 1024] below 50257),
        training!("gpt2-train", BF16, Bf16Gpt2, Bf16Gpt2Train, [8, 1024] below 50257, [8, 1024] below 50257),
        inference!("small-chain", F32, SmallChain, SmallChainForward, [2, 5001]),
        inference!("small-product", BOTH, SmallProduct, SmallProductForward, [1540, 40]),
        inference!("small-product", BF16, SmallBf16Product, SmallBf16ProductForward, [1540, 40]),
        inference!("small-launches", F32, SmallLaunches, SmallLaunchesForward, [10, 1]),
        download!("small-download-pinned", true, 5001),
        download!("small-download-pageable", false, 5001),
        inference!("small-attention", F32, SmallAttention, SmallAttentionForward, [3, 1, 2, 70, 8]),
        random(inference!(
            "small-attention-gradient",
            F32,
            SmallAttentionGradient,
            SmallAttentionGradientForward,
            [4, 1, 2, 70, 16]
        )),
        random(inference!(
            "small-attention-gradient",
            BF16,
            SmallBf16AttentionGradient,
            SmallBf16AttentionGradientForward,
            [4, 1, 2, 70, 16]
        )),
        training!("small-mlp-train", F32, SmallMlp, SmallMlpTrain, [6, 20], [6] below 10),
        training!("small-cnn-train", F32, SmallCnn, SmallCnnTrain, [2, 1, 8, 8], [2] below 10),
        training!("small-unet-train", F32, SmallUNet, SmallUNetTrain, [2, 3, 8, 8], [2, 1, 8, 8]),
        training!("small-gpt-train", F32, SmallGpt, SmallGptTrain, [2, 6] below 11, [2, 6] below 11),
        inference!("small-resnet", F32, SmallResNet, SmallResNetForward, [1, 3, 40, 40]),
        inference!("small-minilm", F32, SmallMiniLm, SmallMiniLmForward, [2, 6] below 11),
        decoding!("small-decode", F32, SmallDecoder, SmallDecoderScores, 5, 11),
        decoding!("small-decode", BF16, SmallBf16Decoder, SmallBf16DecoderScores, 5, 11),
    ]
}
