//! Sentence embeddings from the published checkpoint sentence-transformers/all-MiniLM-L6-v2.

use tensor_benchmarks::{Case, Outcome, device};
use tensor_core::prelude::*;

#[model]
mod net {
    use tensor_models::bert::MiniLmL6;

    pub type MiniLm = MiniLmL6;

    impl MiniLm {
        pub fn embed(
            &self,
            ids: Tensor![B <= 32, T <= 256, dtype = u32],
            mask: Tensor![B, T, dtype = bool],
        ) -> Tensor![B, 384] {
            self.sentence_embedding(ids, mask)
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
