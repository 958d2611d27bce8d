//! Changes to a file: blind ones to its bytes, and ones that keep its JSON valid.

use fastrand::Rng;
use serde_json::{Value, json};

/// Near a limit of some type or of some reader.
pub fn awkward_number(random: &mut Rng) -> u64 {
    match random.u8(..4) {
        0 => random.u64(..20),
        1 => random.u64(..) >> random.u32(..64),
        _ => 1u64.unbounded_shl(random.u32(..=64)).wrapping_add(random.u64(..3)).wrapping_sub(1),
    }
}

pub fn bytes(random: &mut Rng, file: &mut Vec<u8>) {
    for _ in 0..random.usize(1..4) {
        if file.is_empty() {
            return;
        }
        // Headers come first.
        let reach = if random.bool() { file.len().min(64) } else { file.len() };
        let at = random.usize(..reach);
        let span = at..file.len().min(at + random.usize(1..24));
        match random.u8(..10) {
            0 | 1 => file[at] ^= 1 << random.u8(..8),
            2 => file[at] = random.u8(..),
            3 => file[at] = random.choice(*b"\0\xff0123456789-.e,:\"'[]{}()\\").unwrap(),
            4 | 5 => {
                let mut number = awkward_number(random).to_le_bytes()[..1 << random.u8(..4)].to_vec();
                if random.bool() {
                    number.reverse();
                }
                file[at..].iter_mut().zip(number).for_each(|(old, new)| *old = new);
            }
            6 => file.truncate(random.usize(..file.len())),
            7 => drop(file.drain(span)),
            8 => drop(file.splice(at..at, file[span].repeat(random.usize(1..12)))),
            _ => random.fill(&mut file[span]),
        }
    }
}

/// Replaces, drops, renames or copies one entry somewhere in `value`.
pub fn json(random: &mut Rng, value: &mut Value) {
    match value {
        Value::Object(map) if !map.is_empty() && random.u8(..20) > 0 => {
            let has_metadata = map.contains_key("__metadata__");
            let [key, other] = [(); 2].map(|()| random.choice(map.keys()).unwrap().clone());
            let key = if has_metadata && random.u8(..3) == 0 { "__metadata__".into() } else { key };
            match random.u8(..12) {
                0 => drop(map.remove(&key)),
                1 => drop(map.insert(other, map[&key].clone())),
                2 => {
                    let (entry, name) = (map.remove(&key).unwrap(), changed_text(random, &key));
                    map.insert(name, entry);
                }
                _ => json(random, &mut map[&key]),
            }
        }
        Value::Array(list) if !list.is_empty() && random.u8(..8) > 0 => {
            match (random.u8(..5), random.usize(..list.len())) {
                (0, at) => drop(list.remove(at)),
                (1, at) => list.insert(at, awkward_number(random).into()),
                (2, _) => list.reverse(),
                (_, at) => json(random, &mut list[at]),
            }
        }
        Value::String(text) if random.u8(..8) > 0 => *text = changed_text(random, text),
        Value::Number(_) if random.u8(..8) > 0 => *value = awkward_number(random).into(),
        _ => *value = random.choice([json!(null), json!(-1), json!(0.5), json!("1"), json!([[0]]), json!({})]).unwrap(),
    }
}

fn changed_text(random: &mut Rng, text: &str) -> String {
    const WORDS: &str = "F32 F16 BF16 F64 F4 F6_E2M3 F8_E4M3 C64 I8 I32 I64 U8 U32 U64 BOOL  NaN inf -1 1e99 true Sgd \
                         * ?*?*?*?*?*?*?*x count mask extra.x group:1 group:2.lr model . .. whole/ images index.json";
    match random.u8(..4) {
        0 => awkward_number(random).to_string(),
        1 => {
            let mut text = text.into();
            bytes(random, &mut text);
            String::from_utf8_lossy(&text).into()
        }
        _ => random.choice(Vec::from_iter(WORDS.split(' '))).unwrap().into(),
    }
}
