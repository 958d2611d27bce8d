//! GPT-2 from the published checkpoint openai-community/gpt2, decoding with a key-value cache.

use tensor_benchmarks::models::gpt2::VOCAB;
use tensor_benchmarks::{Case, Outcome, device};
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_benchmarks::models::gpt2::{CONTEXT, Cache, Gpt2, VOCAB};

    pub type Net = Gpt2;
    pub type Text = Cache;

    impl Net {
        pub fn next(&self, text: &mut Text, ids: Tensor![T <= CONTEXT, dtype = u32]) -> Tensor![VOCAB] {
            self.score(text, ids)
        }
    }
}

fn main() -> Outcome {
    let (case, device) = (Case::from_arguments()?, device()?);
    let model = net::Net::load(&device, case.weights())?;
    let (mut text, mut ws) = (net::Text::init(&device, 0)?, Workspace::new(&device)?);
    case.decode(VOCAB, |is_prompt, ids, logits| {
        if is_prompt {
            text.reset()?;
        }
        model.next(&mut ws, &mut text, ids)?.copy_to(logits)
    })
}
