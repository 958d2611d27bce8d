//! Several sequences in one cache.

use crate::failure;
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{Target, assert_close, device, families, random};

const VOCAB: usize = 11;
const ON_CUDA: bool = cfg!(feature = "cuda");

#[model]
mod net {
    use tensor_models::gpt2::{Cache as LearnedCache, Gpt2};
    use tensor_models::llama::{Cache as RotaryCache, Llama};

    pub type Learned = Gpt2![vocab = 11, context = 12, width = 8, heads = 2, layers = 2, embedding_std = 1.0];
    pub type LearnedTexts = LearnedCache![context = 12, width = 8, heads = 2, layers = 2, slots = 3];
    pub type Rotary = Llama![vocab = 11, width = 8, heads = 2, layers = 2, intermediate = 8, kv_heads = 1];
    pub type RotaryTexts = RotaryCache![context = 12, layers = 2, kv_heads = 1, head_dim = 4, slots = 3];

    impl Learned {
        pub fn read(
            &self,
            texts: &mut LearnedTexts,
            ids: Tensor![T <= 16, dtype = u32],
            slots: Tensor![T, dtype = u32],
        ) -> Tensor![T, 11] {
            self.logits(self.append(texts, ids, slots))
        }
    }

    impl Rotary {
        pub fn read(
            &self,
            texts: &mut RotaryTexts,
            ids: Tensor![T <= 16, dtype = u32],
            slots: Tensor![T, dtype = u32],
        ) -> Tensor![T, 11] {
            self.logits(self.append(texts, ids, slots))
        }
    }

    pub struct Long {
        wide: KvCache![2, 420, 16, slots = 3],
        narrow: KvCache![2, 420, 16, slots = 3, dtype = bf16],
    }

    impl Long {
        pub fn read(&mut self, x: Tensor![T <= 420, 8, 16], slots: Tensor![T, dtype = i32]) -> Tensor![T, 12, 16] {
            let [q, k] = x.transpose(0, 1).split([6, 2]);
            let narrow = self.narrow.attend(q, k, k.flip(2), slots = slots, sliding_window = 150);
            cat([self.wide.attend(q, k, k.flip(2), slots = slots), narrow]).transpose(0, 1)
        }

        pub fn next_positions(
            &self,
            slots: Tensor![T <= 8, dtype = u32],
        ) -> (Tensor![T, dtype = u32], Tensor![3, dtype = u32]) {
            (self.wide.positions(slots), self.wide.len())
        }
    }

    pub struct Layers(Linear<450, 250>, #[int8] Linear<450, 250>, #[int4] Linear<450, 250>);

    impl Layers {
        pub fn each(&self, x: Tensor![B <= 40, 450]) -> Tensor![B, 750] {
            cat([self.0(x), self.1(x), self.2(x)], 1)
        }
    }

    pub struct Plain(Param![2]);
}

const TEXTS: [[u32; 11]; 3] =
    [[3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5], [2, 7, 1, 8, 2, 8, 1, 8, 2, 8, 4], [10, 0, 6, 1, 8, 0, 3, 3, 9, 8, 8]];

/// Prompts of 1, 3 and 7 tokens in one call, and four steps, between which the second text starts again.
fn check_independence<C: Model<Device = Target>>(
    target: &Target,
    mut read: impl FnMut(&mut C, &[u32], &[u32]) -> Result<Vec<f32>>,
) -> Result<()> {
    let mut cache = C::init(target, 0)?;
    let mut alone = Vec::new();
    for text in TEXTS {
        alone.push(read(&mut cache, &text, &[0; 11])?);
        cache.reset()?;
    }
    let mut lengths = [0; 3];
    let calls: [&[u32]; 6] =
        [&[2, 1, 2, 2, 0, 1, 1, 2, 2, 2, 2], &[0, 1, 2], &[2, 0, 1], &[], &[0, 2, 1, 1, 1], &[1, 2, 0]];
    for slots in calls {
        if slots.is_empty() {
            cache.reset_slot(1)?;
            lengths[1] = 0;
            continue;
        }
        let (mut ids, mut expected) = (Vec::new(), Vec::<f32>::new());
        for slot in slots.iter().map(|&slot| slot as usize) {
            ids.push(TEXTS[slot][lengths[slot]]);
            expected.extend(&alone[slot][lengths[slot] * VOCAB..][..VOCAB]);
            lengths[slot] += 1;
        }
        assert_close(&read(&mut cache, &ids, slots)?, &expected, 1e-5, "the logits");
        assert_eq!([cache.slot_len(0)?, cache.slot_len(1)?, cache.slot_len(2)?], lengths);
    }
    Ok(())
}

#[test]
fn a_sequence_does_not_depend_on_its_neighbours() -> Result<()> {
    let target = device();
    let (model, mut ws) = (net::Learned::init(&target, 0)?, Workspace::new(&target)?);
    check_independence(&target, |cache, ids, slots| model.read(&mut ws, cache, ids, slots)?.to_vec())?;
    let (model, mut ws) = (net::Rotary::init(&target, 0)?, Workspace::new(&target)?);
    check_independence(&target, |cache, ids, slots| model.read(&mut ws, cache, ids, slots)?.to_vec())
}

const TOKEN: usize = 8 * 16;
const RESULT: usize = 12 * 16;

/// bf16 holds each number, so that both caches have the same ones.
fn tokens(seed: u64, count: usize) -> Vec<f32> {
    random(seed, count * TOKEN).into_iter().map(|number| (number * 48.0).round() / 32.0).collect()
}

/// What `Long::read` gives for the last token of `text`.
fn definition(text: &[f32]) -> Vec<f64> {
    let text: Vec<&[f32]> = text.chunks(TOKEN).collect();
    let head = |(window, head): (usize, usize)| {
        let query = &text[text.len() - 1][16 * head..][..16];
        let keys = || text.iter().rev().take(window).map(move |token| &token[16 * (6 + head / 3)..][..16]);
        let weight = move |key: &[f32]| (key.iter().zip(query).map(|(k, q)| f64::from(k * q)).sum::<f64>() / 4.0).exp();
        let total: f64 = keys().map(weight).sum();
        (0..16)
            .map(|at| keys().map(|key| weight(key) * f64::from(key[15 - at])).sum::<f64>() / total)
            .collect::<Vec<_>>()
    };
    [usize::MAX, 150].into_iter().flat_map(|window| (0..6).map(move |number| (window, number))).flat_map(head).collect()
}

#[test]
fn long_sequences_are_right_and_on_the_cpu_no_bit_depends_on_the_calls_or_threads() -> Result<()> {
    let texts = [tokens(0, 400), tokens(1, 270), tokens(2, 40)];
    let ways: [&[&[(usize, usize)]]; 2] = [
        &[&[(0, 400)], &[(1, 270), (2, 40)]],
        &[
            &[(2, 30), (0, 127), (1, 250)],
            &[(0, 1)],
            &[(0, 1), (1, 3)],
            &[(1, 7), (0, 267)],
            &[(0, 1), (2, 9), (1, 1)],
            &[(1, 9), (0, 3), (2, 1)],
        ],
    ];
    for family in families() {
        let mut first: Option<[Vec<f32>; 3]> = None;
        for (target, calls) in family.iter().cycle().zip([ways[0], ways[1], ways[1]]).take(1 + family.len().min(2)) {
            let (mut model, mut ws, mut results) =
                (net::Long::init(target, 0)?, Workspace::new(target)?, [const { Vec::new() }; 3]);
            // What earlier sequences have left must reach nothing.
            for key in ["wide.keys", "wide.values", "narrow.keys", "narrow.values"] {
                model.set(key, &vec![f32::NAN; 2 * 3 * 421 * 16])?;
            }
            for &runs in calls {
                let next = |&(slot, count): &(usize, usize)| {
                    &texts[slot][results[slot].len() / RESULT * TOKEN..][..count * TOKEN]
                };
                let x: Vec<f32> = runs.iter().flat_map(next).copied().collect();
                let slots: Vec<i32> = runs.iter().flat_map(|&(slot, count)| vec![slot as i32; count]).collect();
                let found = model.read(&mut ws, &x, &slots)?.to_vec()?;
                slots.iter().zip(found.chunks(RESULT)).for_each(|(&slot, row)| results[slot as usize].extend(row));
            }
            for (slot, token) in
                [(0, 0), (0, 127), (0, 128), (0, 300), (0, 396), (0, 399), (1, 150), (1, 252), (1, 260), (2, 39)]
            {
                let (found, expected) =
                    (&results[slot][token * RESULT..][..RESULT], definition(&texts[slot][..(token + 1) * TOKEN]));
                assert_close(&found[..96], &expected[..96], 2e-5, "the output");
                assert_close(&found[96..], &expected[96..], if ON_CUDA { 2e-2 } else { 2e-5 }, "the output in bf16");
            }
            assert!(ON_CUDA || *first.get_or_insert_with(|| results.clone()) == results, "{target:?} gives other bits");
        }
    }
    Ok(())
}

#[test]
#[cfg(not(feature = "cuda"))]
fn no_bit_of_a_layers_row_depends_on_the_other_rows() -> Result<()> {
    let x = random(0, 40 * 450);
    for target in families().iter().map(|family| &family[0]) {
        let (model, mut ws) = (net::Layers::init(target, 0)?, Workspace::new(target)?);
        let all = model.each(&mut ws, &x)?.to_vec()?;
        for rows in [1, 3, 8, 16, 17] {
            assert!(model.each(&mut ws, &x[..rows * 450])?.to_vec()? == all[..rows * 750], "{rows} rows on {target:?}");
        }
    }
    Ok(())
}

#[test]
fn the_host_copies_truncates_and_empties_one_slot() -> Result<()> {
    let (target, text) = (device(), tokens(0, 9));
    let (mut model, mut ws) = (net::Long::init(&target, 0)?, Workspace::new(&target)?);
    let expected = model.read(&mut ws, &text, &[1; 9])?.to_vec()?;
    model.read(&mut ws, &tokens(1, 20), &[2; 20])?;
    model.copy_slot(1, 2)?;
    model.copy_slot(2, 2)?;
    model.copy_slot(1, 0)?;
    model.truncate_slot(0, 4)?;
    model.truncate_slot(2, 100)?;
    model.reset_slot(1)?;
    let mut counting = Workspace::new(&target)?;
    let (positions, lengths) = model.next_positions(&mut counting, &[2, 0, 2, 1, 0])?;
    assert_eq!((positions.to_vec()?, lengths.to_vec()?), (vec![9, 4, 10, 0, 5], vec![4, 0, 9]));
    model.truncate(8)?;
    let next = [&text[8 * TOKEN..], &text[4 * TOKEN..5 * TOKEN]].concat();
    let wanted = [&expected[8 * RESULT..], &expected[4 * RESULT..5 * RESULT]].concat();
    assert_close(
        &model.read(&mut ws, &next, &[2, 0])?.to_vec()?,
        &wanted,
        if ON_CUDA { 2e-2 } else { 0.0 },
        "the output",
    );

    assert_eq!(failure(model.copy_slot(0, 3)), "OutOfRange: `Long` has no slot 3: each must be below 3");
    assert_eq!(failure(net::Plain::init(&target, 0)?.slot_len(0)), "Key: `Plain` has no `KvCache`");
    Ok(())
}

#[test]
fn a_failed_call_changes_no_slot() -> Result<()> {
    let (target, text) = (device(), tokens(0, 419));
    let (mut model, mut ws) = (net::Long::init(&target, 0)?, Workspace::new(&target)?);
    model.read(&mut ws, &text, &[0; 419])?;
    model.read(&mut ws, &text[..2 * TOKEN], &[1, 2])?;
    let mut untouched = model.to(&target)?;
    for (slots, cause) in [
        ([0, 1, 0, 0], "the cache is full: it has 420 positions, and this call needs the one numbered 421"),
        ([2, 3, 1, 2], "`slots` holds the slot 3, which is out of bounds for a size of 3"),
        ([-1, 1, 1, 1], "`slots` holds the slot -1"),
    ] {
        let message = failure(model.read(&mut ws, &[f32::NAN; 4 * TOKEN], &slots));
        assert!(message.contains(cause), "{message}");
    }
    let expected = untouched.read(&mut ws, &text[..3 * TOKEN], &[0, 1, 2])?.to_vec()?;
    assert_eq!(model.read(&mut ws, &text[..3 * TOKEN], &[0, 1, 2])?.to_vec()?, expected);
    Ok(())
}
