//! Sentence embeddings from the published checkpoint sentence-transformers/all-MiniLM-L6-v2.

use tensor_benchmarks::{Case, Outcome, device};
use tensor_core::prelude::*;

#[model]
mod net {
    const D: usize = 384;
    const HEADS: usize = 12;

    struct Embeddings {
        word_embeddings: Embedding<30522, D>,
        position_embeddings: Embedding<512, D>,
        token_type_embeddings: Embedding<2, D>,
        #[key = "LayerNorm"]
        norm: LayerNorm![D, eps = 1e-12],
    }

    impl Embeddings {
        fn forward(&self, ids: Tensor) -> Tensor {
            let positions = self.position_embeddings(arange(ids.size(1)));
            self.norm(self.word_embeddings(ids) + positions + self.token_type_embeddings.weight[0])
        }
    }

    struct Output<const IN: usize> {
        dense: Linear<IN, D>,
        #[key = "LayerNorm"]
        norm: LayerNorm![D, eps = 1e-12],
    }

    impl<const IN: usize> Output<IN> {
        fn forward(&self, x: Tensor, residual: Tensor) -> Tensor {
            self.norm(self.dense(x) + residual)
        }
    }

    struct Layer {
        #[key = "attention.self.query"]
        query: Linear<D, D>,
        #[key = "attention.self.key"]
        key: Linear<D, D>,
        #[key = "attention.self.value"]
        value: Linear<D, D>,
        #[key = "attention.output"]
        mix: Output<D>,
        #[key = "intermediate.dense"]
        widen: Linear![D, 4 * D],
        output: Output![4 * D],
    }

    impl Layer {
        fn forward(&self, x: Tensor, mask: Tensor) -> Tensor {
            let [q, k, v] =
                [self.query(x), self.key(x), self.value(x)].map(|t| t.unflatten(-1, [HEADS, -1]).transpose(1, 2));
            let heads = scaled_dot_product_attention(q, k, v, attn_mask = mask[[.., None, None]]);
            let x = self.mix(heads.transpose(1, 2).flatten(2), x);
            self.output(self.widen(x).gelu(), x)
        }
    }

    #[ignore_keys("pooler.*", "embeddings.position_ids")]
    pub struct MiniLm {
        embeddings: Embeddings,
        #[key = "encoder.layer"]
        layers: [Layer; 6],
    }

    impl MiniLm {
        pub fn embed(
            &self,
            ids: Tensor![B <= 32, T <= 256, dtype = u32],
            mask: Tensor![B, T, dtype = bool],
        ) -> Tensor![B, D] {
            let mut x = self.embeddings(ids);
            for layer in self.layers {
                x = layer(x, mask);
            }
            let weight = mask.unsqueeze(-1) as f32;
            normalize((x * weight).sum(1) / weight.sum(1), dim = -1)
        }
    }
}

fn main() -> Outcome {
    let (case, device) = (Case::from_arguments()?, device()?);
    let model = net::MiniLm::load(&device, case.weights())?;
    let mut ws = Workspace::new(&device)?;
    let ids = case.read::<u32>("x0")?;
    let mask: Vec<bool> = ids.iter().map(|&id| id != 0).collect();
    // A check has three padded sentences.
    let rows = if case.timer.is_some() { 1 } else { 3 };
    let shape = [rows, ids.len() / rows];
    let (ids, mask) = (View::from_slice(&ids, shape)?, View::from_slice(&mask, shape)?);

    case.write("output", &model.embed(&mut ws, ids, mask)?.to_vec()?)?;
    case.profile(&mut ws, |ws| {
        case.time(|| {
            model.embed(ws, ids, mask)?;
            device.synchronize()
        })
    })
}
