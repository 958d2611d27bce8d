use tensor_core::prelude::*;

#[model]
pub mod lstm {
    const VOCAB: usize = 256;
    const EMBEDDING: usize = 128;
    const HIDDEN: usize = 256;

    struct Lstm {
        tokens: Embedding<VOCAB, EMBEDDING>,
        lstm: LstmCell<EMBEDDING, HIDDEN>,
        head: Linear<HIDDEN, VOCAB>,
    }

    impl Lstm {
        fn forward(&self, ids: Tensor) -> Tensor {
            let turn = |state, x| {
                let (h, c) = self.lstm(x, state);
                ((h, c), h)
            };
            let start = zeros([ids.size(0), HIDDEN]);
            self.head(scan(turn, (start, start), self.tokens(ids), dim = 1).1)
        }
    }
}
