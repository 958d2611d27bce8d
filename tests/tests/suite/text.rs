//! The blocks that read a BERT's `config.json`, against `transformers` on the tiny models of `fixtures/text.py`.

use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, read_floats};

#[model]
mod net {
    use tensor_models::text::{Classifier, Embedder, Tagger};

    pub type Reranker = Classifier![include_json!("fixtures/text/BertForSequenceClassification/config.json")];
    pub type Labeller = Classifier![include_json!("fixtures/text/XLMRobertaForSequenceClassification/config.json")];
    pub type Entities = Tagger![include_json!("fixtures/text/DistilBertForTokenClassification/config.json")];
    pub type Vectors = Embedder![include_json!("fixtures/text/RobertaModel/config.json")];

    pub fn run(a: &Reranker, b: &Labeller, c: &Entities, d: &Vectors, ids: Tensor![2, 5, dtype = u32]) -> Tensor![34] {
        let (mask, types) = (ids != 1, (ids > 4) as u32);
        cat([a(ids, mask, types), b(ids, mask, types), c(ids, mask), d(ids, mask)].map(|result| result.flatten()))
    }
}

#[test]
fn texts_are_reranked_classified_tagged_and_embedded_as_transformers_does() -> Result<()> {
    let (target, path) = (device(), |name: &str| format!("{}/fixtures/text/{name}", env!("CARGO_MANIFEST_DIR")));
    let names = [
        "BertForSequenceClassification",
        "XLMRobertaForSequenceClassification",
        "DistilBertForTokenClassification",
        "RobertaModel",
    ];
    let [a, b, c, d] = names.map(path);
    let (a, b) = (net::Reranker::load(&target, a)?, net::Labeller::load(&target, b)?);
    let (c, d) = (net::Entities::load(&target, c)?, net::Vectors::load(&target, d)?);
    let found = net::run(&mut Workspace::new(&target)?, &a, &b, &c, &d, &[0, 5, 2, 7, 3, 0, 8, 4, 1, 1])?.to_vec()?;
    let expected = read_floats(path("expected.safetensors"));
    assert_close(&found, &names.map(|name| &expected[name][..]).concat(), 1e-4, "the results");
    Ok(())
}
