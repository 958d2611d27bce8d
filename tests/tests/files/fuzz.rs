//! Mutated files of every format.
//!
//! `SEED=5000 COUNT=100000 cargo test --test files mutated -- --nocapture` tries more than the fixed set.

use crate::formats::{self, encoded, gzipped, safetensors, split_safetensors};
use crate::mutate::{self, awkward_number};
use crate::reader::{Kind, Reader};
use fastrand::Rng;
use image::ImageFormat;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

const FIXED_COUNT: u64 = 1500;
const CAP: usize = 1 << 20;
/// A picture of a few kilobytes can truthfully have millions of pixels.
const IMAGE_CAP: usize = 64 << 20;

#[test]
fn mutated_files_are_read_or_refused_within_a_memory_cap() {
    let (_turn, reader) = (crate::alone(), Reader::new().unwrap());
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let (first, count) = (setting("SEED", 0), setting("COUNT", FIXED_COUNT));
    let (mut failed, mut tally, mut slowest) = (Vec::new(), BTreeMap::new(), (Duration::ZERO, first));
    for seed in first..first + count {
        let ((kind, file), start) = (mutated(&reader, &mut Rng::with_seed(seed)), Instant::now());
        let cap = if kind == Kind::Image { IMAGE_CAP } else { CAP };
        match catch_unwind(AssertUnwindSafe(|| reader.read(kind, &file, cap))) {
            Ok(result) => *tally.entry((kind, if result.is_ok() { "read" } else { "refused" })).or_insert(0) += 1,
            Err(_) => {
                println!("SEED={seed} fails, as {kind:?}: {}", file[..file.len().min(200)].escape_ascii());
                failed.push(seed);
            }
        }
        slowest = slowest.max((start.elapsed(), seed));
    }
    println!("{tally:?}\nthe slowest, and its seed: {slowest:?}");
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    assert!(count < FIXED_COUNT || tally.len() == 14, "each kind is sometimes read and sometimes refused");
}

fn mutated(reader: &Reader, random: &mut Rng) -> (Kind, Vec<u8>) {
    // Otherwise the file is made whole, and its bytes are changed.
    let lies = random.bool();
    let (kind, mut file) = match random.u8(..11) {
        0 => (Kind::Model, checkpoint(random, lies, &reader.model_file)),
        1 => (Kind::Optimizer, checkpoint(random, lies, &reader.optimizer_file)),
        2 => (Kind::Run, checkpoint(random, lies, &reader.run_file)),
        3 => (Kind::Index, index(random, lies)),
        4 => (Kind::Idx, idx(random, lies)),
        5 => (Kind::Idx, gzipped(&idx(random, lies))),
        6 => (Kind::Npy, npy(random, lies)),
        _ => (Kind::Image, image(random, lies)),
    };
    if !lies {
        mutate::bytes(random, &mut file);
    }
    (kind, file)
}

fn checkpoint(random: &mut Rng, lies: bool, whole: &[u8]) -> Vec<u8> {
    let (mut header, data) = split_safetensors(whole);
    let mut data = data.to_vec();
    if lies {
        (0..random.u8(1..3)).for_each(|_| mutate::json(random, &mut header));
        if random.bool() {
            data.resize(lay_out(&mut header), random.u8(..));
        }
    }
    safetensors(&header.to_string(), &data)
}

/// Makes the ranges fit the changed shapes and types again, so that the header is accepted. Gives their total.
fn lay_out(header: &mut Value) -> usize {
    let mut end = 0;
    for tensor in header.as_object_mut().into_iter().flat_map(|map| map.values_mut()) {
        let Ok(dtype) = serde_json::from_value::<safetensors::Dtype>(tensor["dtype"].clone()) else { continue };
        let sizes = tensor["shape"].as_array().into_iter().flatten().filter_map(Value::as_u64);
        let (start, bits) = (end, sizes.fold(dtype.bitsize() as u64, u64::saturating_mul));
        end += (bits / 8).min(4096);
        tensor["data_offsets"] = json!([start, end]);
    }
    end as usize
}

fn index(random: &mut Rng, lies: bool) -> Vec<u8> {
    let homes = json!({"layer.weight": "whole", "layer.bias": "whole", "count": "whole", "mask": "whole"});
    let mut index = json!({"metadata": {"total_size": 215}, "weight_map": homes});
    if lies {
        mutate::json(random, &mut index);
    }
    index.to_string().into()
}

/// A shape, and data that fits it unless it lies.
fn array(random: &mut Rng, lies: bool, width: usize) -> (Vec<u64>, Vec<u8>) {
    let mut shape: Vec<u64> = (0..random.usize(1..5)).map(|_| random.u64(1..5)).collect();
    let mut data = vec![random.u8(..2); width * shape.iter().product::<u64>() as usize];
    if lies {
        for _ in 0..random.u8(..3) {
            let at = random.usize(..shape.len());
            shape[at] = if random.u8(..3) == 0 { 0 } else { awkward_number(random) };
        }
        match random.u8(..6) {
            0 | 1 => data.clear(),
            2 => shape.resize(random.usize(..256), 1),
            _ => random.fill(&mut data),
        }
    }
    (shape, data)
}

fn idx(random: &mut Rng, lies: bool) -> Vec<u8> {
    let (code, width) = random.choice([(8, 1), (9, 1), (11, 2), (12, 4), (13, 4), (14, 8)]).unwrap();
    let (shape, data) = array(random, lies, width);
    formats::idx(code, &Vec::from_iter(shape.iter().map(|&size| size as u32)), &data)
}

fn npy(random: &mut Rng, lies: bool) -> Vec<u8> {
    let (code, width) =
        random.choice([("|b1", 1), ("|u1", 1), (">i2", 2), ("<f4", 4), ("<i8", 8), (">f8", 8)]).unwrap();
    let ((shape, data), order) = (array(random, lies, width), if random.bool() { "True" } else { "False" });
    let sizes: String = shape.iter().map(|size| format!("{size}, ")).collect();
    let mut header = format!("{{'descr': '{code}', 'fortran_order': {order}, 'shape': ({sizes}), }}").into();
    if lies && random.bool() {
        mutate::bytes(random, &mut header);
    }
    formats::npy(random.u8(1..4), &String::from_utf8_lossy(&header), &data)
}

fn image(random: &mut Rng, lies: bool) -> Vec<u8> {
    let picture = formats::picture(random.u32(1..24), random.u32(1..24));
    let (format, picture) = match random.u8(..9) {
        0 => (ImageFormat::Png, picture),
        1 => (ImageFormat::Png, picture.into_rgba16().into()),
        2 => (ImageFormat::Bmp, picture),
        3 => (ImageFormat::Bmp, picture.into_rgba8().into()),
        4 => (ImageFormat::Jpeg, picture),
        5 | 6 => (ImageFormat::Jpeg, picture.into_rgb8().into()),
        _ => (ImageFormat::Gif, picture.into_rgba8().into()),
    };
    let mut file = encoded(picture, format);
    if !lies {
        return file;
    }
    if random.bool() {
        let size = [(); 2].map(|()| if random.bool() { random.u32(..40) } else { awkward_number(random) as u32 });
        formats::claim_size(&mut file, format, size);
        return file;
    }
    // These lead into decoders that no encoder here writes for.
    match format {
        ImageFormat::Png => {
            let [depth, colour] = [[1, 2, 4, 8, 16], [0, 2, 3, 4, 6]].map(|codes| random.choice(codes).unwrap());
            let is_interlaced = random.u8(..2);
            file[24..29].copy_from_slice(&[depth, colour, 0, 0, is_interlaced]);
        }
        ImageFormat::Bmp => {
            let (depth, compression) = random.choice([(1, 0), (4, 2), (8, 1), (16, 3), (24, 0)]).unwrap();
            file[28..31].copy_from_slice(&[depth, 0, compression]);
        }
        ImageFormat::Jpeg => {
            let frame = formats::jpeg_frame(&file);
            let sampling = random.choice([0x11, 0x12, 0x21, 0x22, 0x41, 0x14, 0x33]).unwrap();
            (file[frame + 1], file[frame + 11 + 3 * random.usize(..3)]) = (random.u8(0xc0..=0xc2), sampling);
        }
        _ => {}
    }
    if random.bool() {
        mutate::bytes(random, &mut file);
    }
    if format == ImageFormat::Png {
        formats::mend_png(&mut file);
    }
    file
}
