//! Files made to cost a reader memory or time.

use crate::alone;
use crate::formats::{claim_size, encoded, gzipped, idx, npy, picture, safetensors, split_safetensors};
use crate::reader::{Kind, Reader};
use image::ImageFormat;
use serde_json::{Value, json};
use std::fs::File;
use tensor_core::data::Transform;
use tensor_tests::allocations::peak_during;

const CAP: usize = 1 << 20;

#[track_caller]
fn assert_refused(result: Result<(), String>, cause: &str) {
    let refusal = result.expect_err(cause);
    assert!(refusal.contains(cause), "{}", &refusal[..refusal.floor_char_boundary(500)]);
}

/// Reads a file of `length` bytes, in which zeros follow `start`. They take no room on the disk.
fn read_padded(reader: &Reader, kind: Kind, start: &[u8], length: u64) -> Result<(), String> {
    std::fs::write(reader.path(kind), start).unwrap();
    File::options().write(true).open(reader.path(kind)).unwrap().set_len(length).unwrap();
    reader.read_in_place(kind, CAP)
}

#[test]
fn a_long_file_is_not_read_to_find_that_it_is_wrong() {
    let (_turn, reader) = (alone(), Reader::new().unwrap());
    let huge_shape = "{'descr': '<f4', 'fortran_order': False, 'shape': (1000, 1000000)}";
    for (kind, start, cause) in [
        (Kind::Model, 20_000_000u64.to_le_bytes().into(), "not a whole safetensors file (expected value"),
        (Kind::Model, 90_000_000u64.to_le_bytes().into(), "its header has 90000000 bytes"),
        (Kind::Model, [&[0xff; 8][..], b"{"].concat(), "its header would have 18446744073709551615 bytes"),
        (Kind::Model, b"some other text".into(), "it begins with \"some other text\\x00"),
        (Kind::Optimizer, reader.optimizer_file.clone(), "its tensors take 416 bytes, but it has"),
        (Kind::Index, b"{".into(), "it has 600000000 bytes, and the most is"),
        (Kind::Idx, idx(8, &[1000, 1_000_000], &[]), "it has 599999988 bytes of data"),
        (Kind::Idx, idx(8, &[500, 1_000_000], &[]), "it has more data than"),
        (Kind::Npy, npy(1, huge_shape, &[]), "needs 4000000000"),
        (Kind::Npy, b"\x93NUMPY\x02\0\xff\xff\xff\x1f".into(), "its header would have 536870911 bytes"),
        (Kind::Image, b"a video".into(), "it is not an image"),
        (Kind::Image, b"\xff\xd8\xff".into(), "the most for an image is"),
    ] {
        assert_refused(read_padded(&reader, kind, &start, 600_000_000), cause);
    }
}

#[test]
fn only_regular_files_are_opened() {
    let (_turn, reader) = (alone(), Reader::new().unwrap());
    for kind in [Kind::Model, Kind::Index, Kind::Idx, Kind::Npy, Kind::Image] {
        std::fs::create_dir_all(reader.path(kind)).unwrap();
        let is_checkpoint = matches!(kind, Kind::Model | Kind::Index);
        let cause = if is_checkpoint { "a folder with no .safetensors file" } else { "it is not a regular file" };
        assert_refused(reader.read_in_place(kind, CAP), cause);
    }
}

#[test]
fn a_header_takes_memory_in_proportion_to_its_text() {
    let (_turn, reader) = (alone(), Reader::new().unwrap());
    let (zeros, fields) = ("0,".repeat(20_000), r#""dtype":"U8","data_offsets":[0,0]"#);
    let tensors: String = (0..1000).map(|key| format!(r#""{key}":{{{fields},"shape":[0]}},"#)).collect();
    let entries: String = (0..4000).map(|key| format!(r#""{key}":"","#)).collect();
    for (header, cause) in [
        (format!(r#"{{"a":[{zeros}0]}}"#), "not a whole safetensors file"),
        (format!(r#"{{"a":{{{fields},"shape":[0],"b":{}}}}}"#, "[".repeat(40_000)), "not a whole safetensors file"),
        (format!(r#"{{"a":{{{fields},"shape":[{zeros}0]}}}}"#), "unexpected: `a` [0, 0, "),
        (format!(r#"{{{tensors}"__metadata__":null}}"#), "unexpected: `999` [0]"),
        (format!(r#"{{{tensors}"999":0}}"#), "it has `999` twice"),
        (format!(r#"{{"__metadata__":{{{entries}"":""}}}}"#), "missing: `count`"),
    ] {
        assert_refused(reader.read(Kind::Model, &safetensors(&header, &[]), 20 * header.len()), cause);
    }
    let index = format!(r#"{{"metadata":[{zeros}0]}}"#);
    assert_refused(reader.read(Kind::Index, index.as_bytes(), index.len()), "it has no `weight_map`");
}

#[test]
fn shards_share_one_allowance_for_their_headers() {
    let (_turn, reader) = (alone(), Reader::new().unwrap());
    let shard = reader.path(Kind::Index).with_file_name("long");
    std::fs::write(&shard, 24_999_800u64.to_le_bytes()).unwrap();
    File::options().write(true).open(shard).unwrap().set_len(25_000_000).unwrap();
    let index = br#"{"weight_map": {"count": "whole", "mask": "long"}}"#;
    assert_refused(reader.read(Kind::Index, index, CAP), "its header has 24999800 bytes, and a checkpoint's may total");
}

#[test]
fn the_search_for_near_names_gives_up_on_a_flood_of_keys() {
    let (_turn, reader) = (alone(), Reader::new().unwrap());
    let empty = json!({"dtype": "U8", "shape": [0], "data_offsets": [0, 0]});
    let header = json!({"layer.bias.stop": empty, "x".repeat(500_000): empty}).to_string();
    let refusal = reader.read(Kind::Optimizer, &safetensors(&header, &[]), 20 * header.len()).unwrap_err();
    let hints: Vec<bool> = refusal.lines().skip(1).take(6).map(|line| line.contains("the nearest name")).collect();
    assert_eq!(hints, [true, true, true, true, true, false]);
}

#[test]
fn an_optimizers_metadata_is_checked() {
    let (_turn, reader) = (alone(), Reader::new().unwrap());
    let read_with = |entries: Value, cap: usize| {
        let (mut header, data) = split_safetensors(&reader.optimizer_file);
        header["__metadata__"].as_object_mut().unwrap().extend(entries.as_object().unwrap().clone());
        reader.read(Kind::Optimizer, &safetensors(&header.to_string(), data), cap)
    };
    for (entries, cause) in [
        (json!({"lr": "fast"}), r#"gives `lr` as "fast", which is no f32"#),
        (json!({"group:1.maximize": "1"}), r#"gives `group:1.maximize` as "1", which is no bool"#),
        (json!({"group:1.betas.0": "0.5"}), "gives the group `layer.*` only part of a tuple"),
        (json!({"group:1": "*.bias"}), "has the group `*.bias` twice"),
        (json!({"group:3": "*"}), "has `group:3`, which is no setting of any of its groups"),
        (json!({"group:0.rate": "1"}), "has `group:0.rate`, which is no setting of any of its groups"),
        (json!({"group:2": "head.*"}), "`head.*` matches no trained parameter"),
        (json!({"tensor_core_format": "3"}), r#"it has format "3", and this release of tensor-core reads ["1", "2"]"#),
    ] {
        assert_refused(read_with(entries, CAP), cause);
    }
    // Each letter of the key is itself or a `?`.
    let pattern = |number: usize| -> String {
        let letters = "layer.weight*".chars().enumerate();
        letters.map(|(bit, letter)| if number >> bit & 1 == 1 && bit < 12 { '?' } else { letter }).collect()
    };
    let flood = (2..5000).map(|number| (format!("group:{number}"), pattern(number) + &"*".repeat(number >> 12)));
    assert_refused(read_with(flood.collect(), 8 * CAP), "an optimizer has at most 4096 groups");
}

#[test]
fn a_gzip_bomb_is_never_held() {
    let (_turn, reader) = (alone(), Reader::new().unwrap());
    let zeros = gzipped(&[0; 1 << 18]).repeat(16);
    for (count, cause) in [
        (10, "it has more data than the 10 bytes"),
        (4_000_000, "it has more data than the 4000000 bytes"),
        (4_200_000, "it has 4194304 bytes of data, but its shape [4200000]"),
        (u32::MAX, "bytes of gzip cannot hold"),
    ] {
        assert_refused(reader.read(Kind::Idx, &[gzipped(&idx(8, &[count], &[])), zeros.clone()].concat(), CAP), cause);
    }
}

#[test]
fn an_array_cannot_claim_samples_or_nesting_for_free() {
    let (_turn, reader) = (alone(), Reader::new().unwrap());
    assert_refused(reader.read(Kind::Idx, &idx(8, &[u32::MAX, 0], &[]), CAP), "makes every sample empty");
    assert_eq!(reader.read(Kind::Idx, &idx(8, &[0, u32::MAX, u32::MAX, u32::MAX], &[]), CAP), Ok(()));
    for nested in ["(".repeat(60), "[".repeat(9000), "{".repeat(30) + "1" + &"}".repeat(30)] {
        assert_refused(
            reader.read(Kind::Npy, &npy(1, &format!("{{'descr': {nested}}}"), &[]), CAP),
            "it holds records",
        );
    }
}

#[test]
fn an_image_cannot_claim_more_pixels_than_its_bytes_hold() {
    let (_turn, reader) = (alone(), Reader::new().unwrap());
    for format in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Bmp, ImageFormat::Gif] {
        let mut file = encoded(picture(8, 8).into_rgb8(), format);
        claim_size(&mut file, format, [10_000, 10_000]);
        assert_refused(reader.read(Kind::Image, &file, CAP), "it claims to be 10000×10000 pixels, which its ");
        claim_size(&mut file, format, [20_000, 20_000]);
        assert_refused(reader.read(Kind::Image, &file, CAP), "it claims to be 20000×20000 pixels, which is too many");
    }
    let mut file = encoded(picture(8, 8).into_rgb8(), ImageFormat::Gif);
    let frame = file.windows(9).position(|bytes| bytes == b",\0\0\0\0\x08\0\x08\0").unwrap();
    file[frame + 5..][..4].copy_from_slice(&[10_000u16.to_le_bytes(); 2].concat());
    assert_refused(reader.read(Kind::Image, &file, CAP), "Memory limit exceeded");
}

#[test]
fn a_thin_strip_is_resized_in_little_memory() {
    let (_turn, file) = (alone(), tempfile::NamedTempFile::new().unwrap());
    let halves = image::GrayImage::from_fn(20_000, 1, |x, _| [if x < 10_000 { 10 } else { 200 }].into());
    std::fs::write(&file, encoded(halves, ImageFormat::Png)).unwrap();
    let mut pixels = Vec::new();
    let peak = peak_during(|| pixels = Transform::resize([64, 64]).grayscale().read(&file).unwrap());
    assert!(peak < CAP, "{peak}");
    assert!(pixels.chunks(64).all(|row| row[..31] == [10; 31] && row[33..] == [200; 31]));
}
