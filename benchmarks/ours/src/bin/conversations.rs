//! What a step of several conversations costs, on a random model of SmolLM2-135M's sizes.

use std::time::Instant;
use tensor_benchmarks::{Outcome, Target, device};
use tensor_core::prelude::*;

const STEPS: usize = 21;

#[model]
mod net {
    use tensor_models::llama::{Cache, Llama};

    pub const VOCAB: usize = 49152;
    pub const PIECE: usize = 250;
    /// The numbers that one token has in the cache.
    pub const CACHED: usize = 30 * 2 * 3 * 64;

    #[int4(IS_NARROW)]
    struct Llm<const IS_NARROW: bool>(Llama![VOCAB, 576, 9, 30, 1536, kv_heads = 3, tied = true]);

    pub type Wide = Llm<false>;
    pub type Narrow = Llm<true>;
    pub type Texts = Cache![context = 2048, layers = 30, kv_heads = 3, head_dim = 64, slots = 8];

    impl Llm {
        pub fn read(
            &self,
            texts: &mut Texts,
            ids: Tensor![T <= PIECE, dtype = u32],
            slots: Tensor![T, dtype = u32],
        ) -> Tensor![T.min(8), VOCAB] {
            self.0.logits(self.0.append(texts, ids, slots)[..8])
        }
    }

    pub fn sample(
        logits: Tensor![1, VOCAB],
        history: Tensor![1, 100, dtype = u32],
        settings: Tensor![4],
        top_k: u32,
    ) -> u32 {
        let logits = penalize_repetition(logits, history, settings[0]);
        sample_logits(logits, settings[1], top_k, settings[2], settings[3])[0]
    }
}

/// The median, in milliseconds.
fn time(device: &Target, mut call: impl FnMut() -> tensor_core::Result<()>) -> Outcome<f64> {
    let mut times = Vec::new();
    for _ in 0..STEPS {
        let start = Instant::now();
        call().and_then(|()| device.synchronize())?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[STEPS / 2])
}

fn main() -> Outcome {
    let (device, ids) = (device()?, Vec::from_iter(0..net::PIECE as u32));
    let (mut texts, mut logits) = (net::Texts::init(&device, 0)?, Vec::new());
    println!("| Weights | Context | Sequences | Step | Attention reads |\n|---|---|---|---|---|");
    macro_rules! steps {
        ($($name:literal $model:ident),*) => {$(
            let (model, mut ws) = (net::$model::init(&device, 0)?, Workspace::new(&device)?);
            for (context, sequences) in [(100, 1), (100, 8), (1500, 1), (1500, 8)] {
                while let unread @ 1.. = context - texts.slot_len(0)?.min(context) {
                    let piece = &ids[..unread.min(net::PIECE)];
                    model.read(&mut ws, &mut texts, piece, &vec![0; piece.len()])?;
                }
                (1..8).try_for_each(|slot| texts.copy_slot(0, slot))?;
                let mut step = |ws: &mut Workspace<_, _>| {
                    texts.truncate(context)?;
                    model.read(ws, &mut texts, &ids[..sequences], &ids[..sequences]).map(drop)
                };
                let milliseconds = time(&device, || step(&mut ws))?;
                ws.start_profile();
                (0..STEPS).try_for_each(|_| step(&mut ws))?;
                let profile = ws.stop_profile();
                let attention = profile.kernels().iter().filter(|kernel| kernel.kind.contains("attention"));
                let seconds: f64 = attention.map(|kernel| kernel.time.as_secs_f64()).sum();
                let rate = (STEPS * sequences * context * net::CACHED * 4) as f64 / seconds / 1e9;
                println!("| {} | {context} | {sequences} | {milliseconds:.2} ms | {rate:.1} GB/s |", $name);
            }
            texts.reset()?;
            logits.extend(model.read(&mut ws, &mut texts, &[0], &[0])?.to_vec()?);
        )*};
    }
    steps!("`f32`" Wide, "int4" Narrow);

    // A trained model's logits have a deviation of about 3, and these of about 0.5.
    let (mut ws, logits) =
        (Workspace::new(&device)?, Vec::from_iter(logits[..net::VOCAB].iter().map(|logit| 6.0 * logit)));
    let sampling = time(&device, || net::sample(&mut ws, &logits, &ids[..100], &[1.1, 0.8, 0.9, 0.05], 40).map(drop))?;
    println!("\nSampling with every filter takes {sampling:.3} ms.");
    Ok(())
}
