//! Transformers, caches and recurrent layers as whole models use them.

use crate::failure;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, devices, pytorch, read_floats};

tensor_tests::model_with_source! {
    mod net {
        const D: usize = 24;

        struct Layer {
            norm: RmsNorm<D>,
            qkv: Linear![D, 2 * D],
            mix: Linear<D, D>,
            after: LayerNorm<D>,
        }

        impl Layer {
            /// Four heads of queries share two of keys.
            fn forward(&self, x: Tensor, attend: _) -> Tensor {
                let parts = self.qkv(self.norm(x)).split([D, D / 2, D / 2], -1);
                let [q, k, v] = parts.map(|part| part.unflatten(-1, [-1, D / 4]).transpose(-3, -2));
                self.after(x + self.mix(attend(q, k, v).transpose(-3, -2).flatten(-2)))
            }
        }

        pub struct Caches([KvCache![2, 8, D / 4]; 2]);

        /// The twin of `Decoder` in `fixtures/twins.py`.
        pub struct Decoder {
            tokens: Embedding![11, D, padding_idx = 3],
            layers: [Layer; 2],
        }

        impl Decoder {
            pub fn scores(&self, ids: Tensor![B <= 3, T <= 8, dtype = u32]) -> Tensor![B, T, 11] {
                let attend = |q, k, v| scaled_dot_product_attention(q, k, v, is_causal = true, enable_gqa = true);
                linear(self.layers(self.tokens(ids), attend), self.tokens.weight)
            }

            pub fn train(&mut self, opt: &mut Sgd<Self>, ids: Tensor![B <= 3, T <= 8, dtype = u32]) -> f32 {
                let loss = cross_entropy(self.scores(ids)[[.., ..-1]].flatten(0, 1), ids[[.., 1..]].flatten());
                opt.step(self, loss.backward());
                loss
            }

            pub fn next(&self, caches: &mut Caches, ids: Tensor![T <= 8, dtype = u32], heat: f32) -> (Tensor![T, 11], u32) {
                let mut x = self.tokens(ids);
                for (layer, cache) in self.layers.zip(caches.0) {
                    x = layer(x, |q, k, v| cache.attend(q, k, v));
                }
                let scores = linear(x, self.tokens.weight);
                (scores, (scores[-1].softmax(0) * heat).multinomial(1))
            }
        }

        /// The twin of `Recurrent` in `fixtures/twins.py`.
        pub struct Recurrent {
            tokens: Embedding<11, 5>,
            lstm: LstmCell<5, 18>,
            gru: GruCell<18, 11>,
        }

        impl Recurrent {
            pub fn train(&mut self, opt: &mut Sgd<Self>, ids: Tensor![B <= 3, T <= 8, dtype = u32]) -> f32 {
                let turn = |(state, top), ids| {
                    let (h, c) = self.lstm(self.tokens(ids), state);
                    let top = self.gru(h, top);
                    (((h, c), top), top)
                };
                let (_, scores) = scan(turn, ((zeros([B, 18]), zeros([B, 18])), zeros([B, 11])), ids, dim = 1);
                let loss = cross_entropy(scores[[.., ..-1]].flatten(0, 1), ids[[.., 1..]].flatten());
                opt.step(self, loss.backward());
                loss
            }
        }

        pub fn blind(q: Tensor![2, 1], k: Tensor![2, 1], v: Tensor![2, 1], keep: Tensor![2, 2, dtype = bool])
            -> (Tensor![2, 1], Tensor![3, 2, 1])
        {
            let y = scaled_dot_product_attention(q, k, v, keep);
            (y, stack([q, k, v].map(|x| grad(y.sum(), x))))
        }

        pub fn draws(weights: Tensor![4]) -> (Tensor![4000, dtype = u32], Tensor![4000, 2, dtype = u32], Tensor![4000]) {
            (weights.multinomial(4000, true), weights.expand([4000, 4]).multinomial(2), randn([4000]))
        }

        pub fn masks(x: Tensor![T <= 3, 64]) -> (Tensor![T, 64], Tensor![T, 64], Tensor![2, 40, 1]) {
            let dropped = scan(|_, row| ((), row.dropout()), (), x).1;
            let ones = ones([2, 40, 1]);
            (dropped, grad(dropped.sum(), x), scaled_dot_product_attention(ones, ones, ones, dropout_p = 0.5))
        }

        pub fn few_of_many(x: Tensor![1301, 2]) -> Tensor![5, 2, dtype = u32] {
            x.topk(5, 0).1
        }

        pub fn ties(x: Tensor![5]) -> (Tensor![5, dtype = u32], Tensor![5, dtype = u32]) {
            (x.topk(5).1, x.topk(5, largest = false).1)
        }
    }
}

/// The batch and length of each step.
const STEPS: [[usize; 2]; 3] = [[3, 8], [2, 5], [1, 2]];

fn ids(count: usize) -> Vec<u32> {
    (0..count as u32).map(|position| (position * position + 3 * position + 3) % 11).collect()
}

macro_rules! trains_as_in_pytorch {
    ($model:ident, $name:literal) => {{
        let folder = tempfile::tempdir().unwrap();
        for target in devices() {
            let mut model = net::$model::load(target, concat!("fixtures/", $name, "_start.safetensors"))?;
            let (mut opt, mut ws, mut losses) = (Sgd::new(&model)?, Workspace::new(target)?, Vec::new());
            (opt.lr, opt.momentum) = (0.1, 0.9);
            for [batch, length] in STEPS {
                ws.poison()?;
                losses.push(model.train(
                    &mut ws,
                    &mut opt,
                    View::from_slice(&ids(batch * length), [batch, length])?,
                )?);
            }
            assert_close(&losses, pytorch(concat!($name, ".losses")), 1e-5, "the losses");
            let outside = View::from_slice(&[1, 11], [1, 2])?;
            assert_eq!(
                failure(model.train(&mut ws, &mut opt, outside)),
                "OutOfRange: `ids` holds the index 11, but each must be below 11"
            );

            model.save(folder.path().join("end"))?;
            let got = read_floats(folder.path().join("end"));
            let expected = read_floats(concat!("fixtures/", $name, "_end.safetensors"));
            assert!(got.keys().eq(expected.keys()));
            expected.iter().for_each(|(key, values)| assert_close(&got[key], values, 5e-5, key));
        }
        Ok(())
    }};
}

#[test]
fn a_transformer_with_tied_weights_trains_as_in_pytorch() -> Result<()> {
    trains_as_in_pytorch!(Decoder, "decoder")
}

#[test]
fn recurrent_cells_train_as_in_pytorch() -> Result<()> {
    trains_as_in_pytorch!(Recurrent, "recurrent")
}

#[test]
fn the_padding_row_starts_at_zero() -> Result<()> {
    let table = net::Decoder::init(&device(), 0)?.get("tokens.weight")?;
    assert!(table.chunks(24).enumerate().all(|(row, values)| values.iter().all(|value| (*value == 0.0) == (row == 3))));
    Ok(())
}

#[test]
fn decoding_in_pieces_gives_the_scores_of_the_whole() -> Result<()> {
    for target in devices() {
        let (model, mut caches, text) = (net::Decoder::init(target, 1)?, net::Caches::init(target, 0)?, ids(8));
        let whole = model.scores(&mut Workspace::new(target)?, View::from_slice(&text, [1, 8])?)?.to_vec()?;
        for key in ["0.0.keys", "0.0.values", "0.1.keys", "0.1.values"] {
            caches.set(key, &[f32::NAN; 2 * 9 * 6])?;
        }
        let mut ws = Workspace::new(target)?;
        let mut check = |caches: &mut net::Caches<_>, piece: std::ops::Range<usize>, heat: f32| {
            ws.poison()?;
            let scores = model.next(&mut ws, caches, &text[piece.clone()], heat)?.0.to_vec()?;
            assert_close(&scores, &whole[11 * piece.start..11 * piece.end], 2e-5, &format!("positions {piece:?}"));
            Result::Ok(())
        };
        check(&mut caches, 0..3, 1.0)?;
        check(&mut caches, 3..4, 1.0)?;

        // Neither a failure before the cache is written nor one after it shows later.
        assert_eq!(
            failure(check(&mut caches, 0..5, 1.0)),
            "OutOfRange: the cache is full: it has 8 positions, and this call needs the one numbered 8"
        );
        assert!(failure(check(&mut caches, 0..2, -1.0)).contains("must be finite and not negative"));
        check(&mut caches, 4..8, 1.0)?;
        assert!(check(&mut caches, 0..1, 1.0).is_err());

        caches.truncate(100)?;
        caches.truncate(7)?;
        check(&mut caches, 7..8, 1.0)?;
        caches.reset()?;
        check(&mut caches, 0..8, 1.0)?;
    }
    Ok(())
}

#[test]
fn a_query_that_sees_no_key_gets_zeros() -> Result<()> {
    let mut ws = Workspace::new(&device())?;
    let (y, gradients) = net::blind(&mut ws, &[1.0; 2], &[1.0, 2.0], &[10.0, 20.0], &[true, false, false, false])?;
    assert_eq!((y.to_vec()?, gradients.to_vec()?), (vec![10.0, 0.0], vec![0.0, 0.0, 0.0, 0.0, 1.0, 0.0]));
    Ok(())
}

#[test]
fn draws_follow_their_distributions() -> Result<()> {
    let mut ws = Workspace::new(&device())?;
    let (single, pairs, normal) = net::draws(&mut ws, &[1.0, 0.0, 3.0, 4.0])?;
    let (single, pairs, normal) = (single.to_vec()?, pairs.to_vec()?, normal.to_vec()?);
    let shares =
        |draws: Vec<u32>| [0, 1, 2, 3].map(|class| draws.iter().filter(|&&draw| draw == class).count() as f32 / 4000.0);
    let [firsts, seconds] = [0, 1].map(|skipped| pairs.iter().skip(skipped).step_by(2).copied().collect());
    let first = [0.125, 0.0, 0.375, 0.5];
    for (got, expected) in
        [(shares(single), first), (shares(firsts), first), (shares(seconds), [0.2, 0.0, 0.4286, 0.3714])]
    {
        assert!(
            got[1] == 0.0 && got.iter().zip(expected).all(|(got, expected)| (got - expected).abs() < 0.03),
            "{got:?}"
        );
    }
    assert!(pairs.chunks(2).all(|pair| pair[0] != pair[1]));
    let moments = [1, 2, 4].map(|power| normal.iter().map(|value| value.powi(power)).sum::<f32>() / 4000.0);
    assert!(
        moments[0].abs() < 0.06 && (moments[1] - 1.0).abs() < 0.08 && (moments[2] - 3.0).abs() < 0.5,
        "{moments:?}"
    );
    assert!(failure(net::draws(&mut ws, &[0.0, 0.0, 3.0, 0.0])).contains("too few weights above zero"));
    Ok(())
}

#[test]
fn each_turn_has_its_own_mask_and_its_gradient_the_same() -> Result<()> {
    let mut ws = Workspace::new(&device())?;
    let (dropped, gradient, attended) = net::masks(&mut ws, &[1.0; 3 * 64])?;
    let (dropped, attended) = (dropped.to_vec()?, attended.to_vec()?);
    assert_eq!(dropped, gradient.to_vec()?);
    assert!(dropped[..64] != dropped[64..128] && dropped[64..128] != dropped[128..]);
    assert!(attended[0] != attended[1] && (attended.iter().sum::<f32>() / 80.0 - 1.0).abs() < 0.1);
    Ok(())
}

#[test]
fn topk_puts_a_nan_highest_and_equals_in_order() -> Result<()> {
    let mut ws = Workspace::new(&device())?;
    let (largest, smallest) = net::ties(&mut ws, &[2.0, f32::NAN, f32::NEG_INFINITY, 2.0, f32::INFINITY])?;
    assert_eq!([largest.to_vec()?, smallest.to_vec()?], [[1, 4, 0, 3, 2], [2, 0, 3, 4, 1]]);
    Ok(())
}

#[test]
fn topk_of_many_is_the_start_of_a_stable_sort() -> Result<()> {
    let mut ws = Workspace::new(&device())?;
    let mut x: Vec<f32> = tensor_tests::random(0, 2 * 1301).iter().map(|value| (value * 200.0).round()).collect();
    x.iter_mut().step_by(2).for_each(|value| *value = f32::NEG_INFINITY);
    (x[2 * 1300], x[2 * 700], x[2 * 1299 + 1]) = (1.0, f32::NAN, 500.0);
    let got = net::few_of_many(&mut ws, &x)?.to_vec()?;
    for column in 0..2 {
        let mut order: Vec<u32> = (0..1301).collect();
        order.sort_by(|&a, &b| x[2 * b as usize + column].total_cmp(&x[2 * a as usize + column]));
        assert_eq!(got.iter().skip(column).step_by(2).copied().collect::<Vec<_>>(), order[..5]);
    }
    Ok(())
}

/// Heads are split and merged by strides, the cache is appended to in place, and a loop stays one.
#[test]
fn plans() {
    for path in ["Decoder::next", "Decoder::train", "Recurrent::train"] {
        let plan = tensor_tests::cpu_plan(&tensor_tests::graph(SOURCE, path)).to_string();
        let lines: Vec<&str> = plan.lines().map(|line| line.split("  line").next().unwrap()).collect();
        insta::assert_snapshot!(path.replace("::", "_").to_lowercase(), lines.join("\n"));
    }
}

#[test]
fn attentions_memory_grows_with_the_length_and_not_its_square() {
    let bytes = [1 << 10, 1 << 17].map(|length| {
        let source = format!(
            "mod net {{ pub fn slopes(x: Tensor![2, T <= {length}, 16]) -> Tensor![2, T, 16] {{
                grad(scaled_dot_product_attention(x, x, x, is_causal = true).square().sum(), x)
            }} }}"
        );
        tensor_tests::cpu_plan(&tensor_tests::graph(&source, "slopes")).arena_bytes
    });
    assert_eq!(bytes[1], 128 * bytes[0]);
}
