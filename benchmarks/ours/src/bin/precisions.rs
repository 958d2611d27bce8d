//! Three published models in each precision. It writes each one's results for the driver to compare, and prints its time.

use tensor_benchmarks::{Case, Outcome, Target, device};
use tensor_core::prelude::*;
use tensor_models::gpt2::VOCAB_SIZE;

/// The perplexity is that of texts with so many tokens.
const TEXT: usize = 256;
const SENTENCE: usize = 128;
const IMAGE: usize = 3 * 224 * 224;

#[model]
mod net {
    use tensor_models::bert::MiniLmL6;
    use tensor_models::gpt2::{Cache, Gpt2, VOCAB_SIZE};
    use tensor_models::resnet::ResNet18;

    #[bf16(BITS == 16)]
    #[int8(BITS == 8)]
    #[int4(BITS == 4)]
    struct Writer<const BITS: usize>(#[key = ""] Gpt2);

    #[bf16(BITS == 16)]
    #[int8(BITS == 8)]
    #[int4(BITS == 4)]
    struct Embedder<const BITS: usize>(#[key = ""] MiniLmL6);

    #[bf16(BITS == 16)]
    #[int8(BITS == 8)]
    struct Classifier<const BITS: usize>(#[key = ""] ResNet18);

    pub type Text = Cache;
    pub type Writer32 = Writer<32>;
    pub type Writer16 = Writer<16>;
    pub type Writer8 = Writer<8>;
    pub type Writer4 = Writer<4>;
    pub type Embedder32 = Embedder<32>;
    pub type Embedder16 = Embedder<16>;
    pub type Embedder8 = Embedder<8>;
    pub type Embedder4 = Embedder<4>;
    pub type Classifier32 = Classifier<32>;
    pub type Classifier16 = Classifier<16>;
    pub type Classifier8 = Classifier<8>;

    impl Writer {
        pub fn next(&self, text: &mut Text, ids: Tensor![T <= 256, dtype = u32]) -> Tensor![VOCAB_SIZE] {
            self.0.decode(text, ids)
        }

        pub fn loss(&self, ids: Tensor![256, dtype = u32]) -> f32 {
            cross_entropy(self.0(ids[..-1]), ids[1..])
        }
    }

    impl Embedder {
        pub fn infer(&self, ids: Tensor![1, 128, dtype = u32]) -> Tensor![1, 384] {
            self.0.sentence_embedding(ids, ids != 0)
        }
    }

    impl Classifier {
        pub fn infer(&self, x: Tensor![1, 3, 224, 224]) -> Tensor![1, 1000] {
            self.0(x)
        }
    }
}

fn load<M: Model<Device = Target>>(case: &Case, device: &Target, name: &str) -> Outcome<M> {
    let model = M::load(device, case.weights())?;
    model.save(case.path(&format!("{name}.safetensors")))?;
    Ok(model)
}

fn main() -> Outcome {
    let (case, device) = (Case::from_arguments()?, device()?);
    macro_rules! generate {
        ($($name:literal $model:ident),*) => {{$(
            let (model, ids) = (load::<net::$model<_>>(&case, &device, $name)?, case.read::<u32>("x0")?);
            let (mut ws, mut loss_ws, mut text) = (Workspace::new(&device)?, Workspace::new(&device)?, net::Text::init(&device, 0)?);
            case.decode(VOCAB_SIZE, |is_prompt, ids, logits| {
                if is_prompt {
                    text.reset()?;
                }
                model.next(&mut ws, &mut text, ids)?.copy_to(logits)
            })?;
            let texts = [ids, case.read("texts")?].concat();
            let losses = texts.chunks_exact(TEXT).map(|ids| model.loss(&mut loss_ws, ids));
            case.write($name, &losses.collect::<Result<Vec<_>, _>>()?)?;
        )*}};
    }
    macro_rules! infer {
        ($element:ty, $length:expr; $($name:literal $model:ident),*) => {{$(
            let (model, inputs) = (load::<net::$model<_>>(&case, &device, $name)?, case.read::<$element>("x0")?);
            let (mut ws, mut outputs) = (Workspace::new(&device)?, Vec::new());
            for input in inputs.chunks_exact($length) {
                outputs.extend(model.infer(&mut ws, input)?.to_vec()?);
            }
            case.write($name, &outputs)?;
            case.time(|| model.infer(&mut ws, &inputs[..$length]).map(drop).and_then(|()| device.synchronize()))?;
        )*}};
    }
    match case.name() {
        Some("gpt2") => generate!("f32" Writer32, "bf16" Writer16, "int8" Writer8, "int4" Writer4),
        Some("minilm") => {
            infer!(u32, SENTENCE; "f32" Embedder32, "bf16" Embedder16, "int8" Embedder8, "int4" Embedder4)
        }
        _ => infer!(f32, IMAGE; "f32" Classifier32, "bf16" Classifier16, "int8" Classifier8),
    }
    Ok(())
}
