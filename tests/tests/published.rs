//! Checkpoints as others publish them: narrow floats, shards, surplus keys and odd headers. The last tests are of
//! the networks in `tensor-models` that read them.

use std::fs;
use std::path::Path;
use tensor_core::Result;
use tensor_core::checkpoint::Checkpoint;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device};

#[model]
mod net {
    pub struct Halves {
        all: Param![65536],
    }

    pub struct Bytes {
        all: Param![256],
    }

    pub struct Normed {
        norm: BatchNorm1d![1, affine = false],
    }

    #[ignore_keys("mask")]
    struct Attention {
        scale: Param![2],
    }

    #[ignore_keys("pooler.*")]
    pub struct Net {
        blocks: [Attention; 2],
        ids: Buffer![2, dtype = u32],
    }

    /// Each takes several pieces: of whole panels, of a panel's columns, and of plain elements.
    pub struct Big {
        tall: Linear![100, 1301, bias = false],
        wide: Linear![5000, 21, bias = false],
        bytes: Buffer![70000, dtype = u8],
    }

    impl Big {
        pub fn columns(&self) -> (Tensor![1301], Tensor![21]) {
            (self.tall.weight[[.., 99]], self.wide.weight[[.., 4500]])
        }
    }
}

/// A key, a type, a shape and the elements.
type Entry<'a> = (&'a str, &'a str, &'a [usize], &'a [u8]);

/// The header's length is odd, so no tensor is aligned.
fn write(path: &Path, entries: &[Entry]) {
    let (mut fields, mut data) = (Vec::new(), Vec::<u8>::new());
    for (key, dtype, shape, bytes) in entries {
        let offsets = [data.len(), data.len() + bytes.len()];
        fields.push(format!(r#""{key}":{{"dtype":"{dtype}","shape":{shape:?},"data_offsets":{offsets:?}}}"#));
        data.extend(*bytes);
    }
    let mut header = format!("{{{}}}", fields.join(","));
    if header.len() % 2 == 0 {
        header.push(' ');
    }
    fs::write(path, [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()).unwrap();
}

const FIRST: Entry = ("blocks.0.scale", "F16", &[2], &[0x00, 0x3c, 0x00, 0xc0]);
const SECOND: Entry = ("blocks.1.scale", "BF16", &[2], &[0x40, 0x40, 0x00, 0x3f]);
const IDS: Entry = ("ids", "I16", &[2], &[7, 0, 0, 1]);
const LOADED: [[f32; 2]; 3] = [[1.0, -2.0], [3.0, 0.5], [7.0, 256.0]];

fn contents(model: &impl Model) -> [Vec<f32>; 3] {
    [FIRST, SECOND, IDS].map(|(key, ..)| model.get(key).unwrap())
}

#[test]
fn every_f16_and_bf16_is_read_exactly() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let bytes: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_le_bytes).collect();
    for (dtype, digits, bias) in [("F16", 10, 15), ("BF16", 7, 127)] {
        write(file.path(), &[("all", dtype, &[65536], &bytes)]);
        for (bits, got) in (0..).zip(net::Halves::load(&device(), &file)?.get("all")?) {
            let (exponent, fraction) =
                ((bits & 0x7fff) >> digits, f64::from(bits % (1 << digits)) / f64::from(1 << digits));
            let size = match exponent {
                0 => fraction * 2f64.powi(1 - bias),
                _ if exponent <= 2 * bias => (1.0 + fraction) * 2f64.powi(exponent - bias),
                _ if fraction == 0.0 => f64::INFINITY,
                _ => f64::NAN,
            };
            let expected = if bits < 0x8000 { size } else { -size } as f32;
            assert!(got.to_bits() == expected.to_bits() || got.is_nan() && size.is_nan(), "{dtype} {bits:#x} is {got}");
        }
    }
    Ok(())
}

#[test]
fn every_8_bit_float_is_read_as_pytorch_reads_it() -> Result<()> {
    let (file, bytes) = (tempfile::NamedTempFile::new().unwrap(), Vec::from_iter(0..=u8::MAX));
    // Each type has its bits of fraction, its bias, its NaNs, and its largest finite number.
    for (dtype, digits, bias, nans, largest) in [
        ("F8_E4M3", 3, 7, &[0x7f, 0xff][..], 448.0),
        ("F8_E4M3FNUZ", 3, 8, &[0x80], 240.0),
        ("F8_E5M2", 2, 15, &[0x7d, 0x7e, 0x7f, 0xfd, 0xfe, 0xff], 57344.0),
        ("F8_E5M2FNUZ", 2, 16, &[0x80], 57344.0),
    ] {
        write(file.path(), &[("all", dtype, &[256], &bytes)]);
        let all = net::Bytes::load(&device(), &file)?.get("all")?;
        assert!(all.contains(&largest), "{dtype}");
        for (bits, got) in (0..).zip(all) {
            let (exponent, fraction) = ((bits & 0x7f) >> digits, (bits % (1 << digits)) as f32 / (1 << digits) as f32);
            let size = (fraction + exponent.min(1) as f32) * 2f32.powi(exponent.max(1) - bias);
            let size = if size > largest { f32::INFINITY } else { size };
            let expected = if bits < 0x80 { size } else { -size };
            let is_right = if nans.contains(&bits) { got.is_nan() } else { got.to_bits() == expected.to_bits() };
            assert!(is_right, "{dtype} {bits:#x} is {got}");
        }
    }
    write(file.path(), &[("all", "F8_E8M0", &[256], &bytes)]);
    let all = net::Bytes::load(&device(), &file)?.get("all")?;
    assert!((0..255).all(|bits| f64::from(all[bits]) == 2f64.powi(bits as i32 - 127)) && all[255].is_nan());

    for (dtype, scale) in [("F8_E4M3", "all_scale"), ("F8_E5M2", "scale_all"), ("I8", "SCB")] {
        write(file.path(), &[("all", dtype, &[256], &bytes), (scale, "F32", &[], &[0; 4])]);
        let refusal = net::Bytes::init(&device(), 0)?.load_matching(&file, "").unwrap_err().to_string();
        assert!(refusal.contains(&format!("`all` is quantized, and would be wrong without `{scale}`")), "{refusal}");
    }
    Ok(())
}

#[test]
fn a_batch_norms_counter_may_be_absent_a_vector_or_a_float() -> Result<()> {
    const COUNTER: &str = "norm.num_batches_tracked";
    let (target, file) = (device(), tempfile::NamedTempFile::new().unwrap());
    let [mean, variance] = ["norm.running_mean", "norm.running_var"].map(|key| (key, "U8", &[1][..], &[2][..]));
    let counters: [(&[Entry], f32); 4] = [
        (&[], 0.0),
        (&[(COUNTER, "I16", &[1], &[5, 0])], 5.0),
        (&[(COUNTER, "F16", &[], &[0x00, 0x42])], 3.0),
        (&[(COUNTER, "F16", &[], &[0x00, 0x7c])], 0.0),
    ];
    for (counter, count) in counters {
        write(file.path(), &[&[mean, variance], counter].concat());
        let (loaded, mut matched) = (net::Normed::load(&target, &file)?, net::Normed::init(&target, 0)?);
        assert!(matched.load_matching(&file, "")?.is_empty() && matched.unfilled_keys().is_empty());
        for model in [loaded, matched] {
            assert_eq!([model.get(COUNTER)?, model.get(variance.0)?], [[count], [2.0]]);
        }
    }
    write(file.path(), &[mean]);
    assert!(net::Normed::load(&target, &file).unwrap_err().to_string().ends_with("missing: `norm.running_var` [1]"));
    Ok(())
}

#[test]
fn a_prefix_is_named_and_can_be_stripped() -> Result<()> {
    let (target, file) = (device(), tempfile::NamedTempFile::new().unwrap());
    let renamed = |key, (_, dtype, shape, bytes): Entry<'static>| (key, dtype, shape, bytes);
    let mut entries = vec![
        renamed("_orig_mod.module.blocks.0.scale", FIRST),
        renamed("_orig_mod.module.blocks.1.scale", SECOND),
        renamed("_orig_mod.module.ids", IDS),
        renamed("pooler.x", IDS),
    ];
    write(file.path(), &entries);
    let mut model = net::Net::init(&target, 0)?;
    for refusal in [model.load_matching(&file, "").unwrap_err(), net::Net::load(&target, &file).unwrap_err()] {
        assert!(refusal.to_string().ends_with(r#".strip_prefix("_orig_mod.module")?`"#), "{refusal}");
    }
    for prefix in ["_orig_mod.module", "_orig_mod.module."] {
        let stripped = Checkpoint::open(&file)?.strip_prefix(prefix)?;
        assert_eq!(model.load_matching(&stripped, "")?, ["pooler.x"]);
        assert_eq!([contents(&model), contents(&net::Net::load(&target, &stripped)?)], [LOADED; 2]);
    }

    entries.push(IDS);
    write(file.path(), &entries);
    for (prefix, cause) in [("_orig", "has no tensors under `_orig`"), ("_orig_mod.module", "has both `ids` and")] {
        assert!(Checkpoint::open(&file)?.strip_prefix(prefix).unwrap_err().to_string().contains(cause));
    }
    for (key, cause) in [("scale", r#"pass the prefix "blocks.0""#), ("other", "no key has the same name and shape")] {
        write(file.path(), &[renamed(key, FIRST)]);
        let refusal = model.load_matching(&file, "").unwrap_err().to_string();
        assert!(refusal.contains("fills nothing of `Net`") && refusal.contains(cause), "{refusal}");
    }
    Ok(())
}

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90868376\n";

/// The start of a zip archive.
fn zip(first_name: &str) -> Vec<u8> {
    [&b"PK\x03\x04"[..], &[8; 22], &[first_name.len() as u8, 0, 0, 0], first_name.as_bytes()].concat()
}

#[test]
fn a_file_of_another_kind_is_named_with_what_to_do() {
    let folder = tempfile::tempdir().unwrap();
    for (start, what, advice) in [
        (zip("x.npy"), "a NumPy .npz archive", "safetensors.numpy.save_file"),
        (zip("pytorch_model/data.pkl"), "a pickle from `torch.save`", "safetensors.torch.save_file"),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9".into(), "a pickle from `torch.save`", "torch.load"),
        (zip("model.safetensors"), "a zip archive", "unpack it"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\x03".into(), "compressed with gzip", "unpack it"),
        (LFS_POINTER.into(), "a Git LFS pointer", "git lfs pull"),
        (b"\n<!DOCTYPE html>".into(), "a web page", "download"),
        (b"GGUF\x03\0\0\0\x01".into(), "a GGUF model", ".safetensors"),
        (b"\x93NUMPY\x01\0v\0{".into(), "one NumPy array", "read_npy"),
    ] {
        for path in ["model.safetensors", "model.safetensors.index.json"].map(|name| folder.path().join(name)) {
            fs::write(&path, &start).unwrap();
            let refusal = Checkpoint::open(&path).unwrap_err().to_string();
            assert!(refusal.contains(&format!(": it is {what}")) && refusal.contains(advice), "{refusal}");
        }
    }
    // The length of this header starts as a gzip file does.
    let refusal = Checkpoint::from_bytes(b"\x1f\x8b\x08\0\0\0\0\0{").unwrap_err().to_string();
    assert!(refusal.contains("it is not a whole safetensors file"), "{refusal}");
}

#[test]
fn a_models_folder_is_read_or_says_what_it_lacks() -> Result<()> {
    let (target, folder) = (device(), tempfile::tempdir().unwrap());
    let at = |name: &str| folder.path().join(name);
    let load = |path: &Path| net::Net::load(&target, path).map(|model| contents(&model));
    let refused = |path: &Path, cause: &str| {
        let refusal = load(path).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    };
    fs::write(at("config.json"), "{}").unwrap();
    refused(folder.path(), "a folder with no .safetensors file; it has config.json");
    refused(&at("config.json"), "pass its folder");
    fs::write(at("pytorch_model.bin"), zip("archive/data.pkl")).unwrap();
    refused(folder.path(), "As for `pytorch_model.bin`, it is a pickle from `torch.save`");

    write(&at("other.safetensors"), &[FIRST, SECOND, IDS]);
    assert_eq!(load(folder.path())?, LOADED);
    write(&at("third.safetensors"), &[FIRST]);
    refused(folder.path(), "several checkpoints, so name one: other.safetensors; third.safetensors");
    fs::rename(at("other.safetensors"), at("model.safetensors")).unwrap();
    assert_eq!(load(folder.path())?, LOADED);

    let [one, two] = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"];
    fs::remove_file(at("model.safetensors")).and_then(|()| fs::rename(at("third.safetensors"), at(one))).unwrap();
    fs::write(at(two), LFS_POINTER).unwrap();
    refused(folder.path(), "shards, but without their `model.safetensors.index.json`");
    refused(&at(one), "it is one shard of several; pass their folder");
    let map = format!(r#"{{"weight_map": {{"blocks.0.scale": "{one}", "blocks.1.scale": "{two}", "ids": "{two}"}}}}"#);
    fs::write(at("model.safetensors.index.json"), map).unwrap();
    refused(folder.path(), &format!("{two}: it is a Git LFS pointer"));
    write(&at(two), &[SECOND, IDS]);
    assert_eq!(load(folder.path())?, LOADED);
    Ok(())
}

#[test]
fn each_block_ignores_keys_under_its_own() -> Result<()> {
    let (target, file) = (device(), tempfile::NamedTempFile::new().unwrap());
    let (empty, mask): (Entry, Entry) =
        (("pooler.empty", "F32", &[0, 3], &[]), ("blocks.1.mask", "F8_E5M2", &[1], &[0]));
    write(file.path(), &[FIRST, empty, mask, SECOND, IDS]);
    assert_eq!(contents(&net::Net::load(&target, &file)?), LOADED);

    write(file.path(), &[FIRST, ("mask", "BOOL", &[0], &[]), SECOND, IDS]);
    assert!(net::Net::load(&target, &file).unwrap_err().to_string().ends_with("`Net`:\n  unexpected: `mask` [0]"));
    Ok(())
}

#[test]
fn an_index_leads_to_its_shards() -> Result<()> {
    let (target, folder) = (device(), tempfile::tempdir().unwrap());
    let index = folder.path().join("model.safetensors.index.json");
    let put_ids_in = |name: &str| {
        let map = format!(r#"{{"blocks.0.scale": "one", "blocks.1.scale": "two", "pooler.x": "two", "ids": {name}}}"#);
        fs::write(&index, format!(r#"{{"metadata": {{"total_size": 13}}, "weight_map": {map}}}"#)).unwrap();
    };
    write(&folder.path().join("one"), &[IDS, FIRST]);
    write(&folder.path().join("two"), &[("pooler.x", "U8", &[], &[0]), SECOND]);
    write(&folder.path().join("negative"), &[("ids", "I8", &[2], &[1, 0xff])]);
    write(&folder.path().join("floats"), &[("ids", "F16", &[2], &[0; 4])]);

    let mut model = net::Net::init(&target, 0)?;
    let mut refused = |ending: &str| {
        let refusal = model.load_matching(&index, "").unwrap_err().to_string();
        assert!(refusal.contains(ending), "{refusal}");
        assert_eq!(contents(&model), [[0.0; 2]; 3]);
    };
    for (name, refusal) in [
        (r#""two""#, r#"it puts `ids` in "two", which has no such tensor"#),
        (r#""../one""#, r#"it puts `ids` in "../one", which is not a file in its folder"#),
        (r#""""#, r#"it puts `ids` in "", which is not a file in its folder"#),
        ("3", "it is not an index of shards (invalid type: integer `3`, expected a string"),
        (r#""lost""#, "lost: "),
        (r#""negative""#, "negative: `ids` holds -1, which is not a u32"),
        (r#""floats""#, "floats: `ids` holds F16, which cannot be read as u32"),
        ("", "it is not an index of shards (expected value"),
    ] {
        put_ids_in(name);
        refused(refusal);
    }
    fs::write(&index, "[]").unwrap();
    refused("expected a map that has a `weight_map`");
    fs::write(&index, "{}").unwrap();
    refused("it has no `weight_map`");

    put_ids_in(r#""one""#);
    assert_eq!(model.load_matching(&index, "")?, ["pooler.x"]);
    assert_eq!(contents(&model), LOADED);
    assert_eq!(contents(&net::Net::load(&target, &index)?), LOADED);
    Ok(())
}

#[test]
fn a_mismatch_lists_every_key() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let names: Vec<String> = (10..40).map(|number| format!("surplus.{number}")).collect();
    let mut entries: Vec<Entry> = names.iter().map(|name| (&**name, "U8", &[0][..], &[][..])).collect();
    entries.extend([("model.blocks.0.scale", "U8", &[2][..], &[0; 2][..]), ("blocks.1.scale", "U8", &[1, 2], &[0; 2])]);
    entries.push(("ids", "F16", &[2], &[0; 4]));
    write(file.path(), &entries);
    let refusal = net::Net::load(&device(), &file).unwrap_err().to_string();
    let lines: Vec<&str> = refusal.lines().skip(1).map(str::trim).collect();
    assert_eq!(lines.len(), 34);
    assert_eq!(
        lines[..4],
        [
            "missing: `blocks.0.scale` [2]; the nearest name is `model.blocks.0.scale` [2]",
            "wrong shape: `blocks.1.scale` is [1, 2] in the file, not [2]",
            "wrong type: `ids` holds F16, which cannot be read as u32",
            "unexpected: `model.blocks.0.scale` [2]",
        ]
    );
}

#[test]
fn a_damaged_file_is_refused() {
    let (target, file) = (device(), tempfile::NamedTempFile::new().unwrap());
    write(file.path(), &[("ids", "I16", &[3], &[0; 4])]);
    let misshapen = fs::read(&file).unwrap();
    write(file.path(), &[FIRST, SECOND, IDS]);
    let whole = fs::read(&file).unwrap();
    let others = [misshapen, [&whole[..], &[0]].concat(), b"version of a pointer file".to_vec()];
    for bytes in (0..whole.len()).map(|length| whole[..length].to_vec()).chain(others) {
        fs::write(&file, bytes).unwrap();
        let refusal = net::Net::load(&target, &file).unwrap_err().to_string();
        assert!(refusal.contains("it is not a whole safetensors file"), "{refusal}");
    }
}

#[test]
fn large_tensors_keep_their_order() -> Result<()> {
    let (target, file) = (device(), tempfile::NamedTempFile::new().unwrap());
    let counting: Vec<f32> = (0..130_100).map(|index| index as f32).collect();
    let bytes: Vec<u8> = (0..70_000).map(|index| (index % 251) as u8).collect();
    let entries: [Entry; 3] = [
        ("tall.weight", "F32", &[1301, 100], bytemuck::cast_slice(&counting)),
        ("bytes", "U8", &[70_000], &bytes),
        ("wide.weight", "F32", &[21, 5000], bytemuck::cast_slice(&counting[..105_000])),
    ];
    write(file.path(), &entries);
    let (model, mut ws) = (net::Big::load(&target, &file)?, Workspace::new(&target)?);
    let (tall, wide) = model.columns(&mut ws)?;
    assert!(tall.to_vec()?.iter().eq(counting[99..].iter().step_by(100)));
    assert!(wide.to_vec()?.iter().eq(counting[4500..105_000].iter().step_by(5000)));

    model.save(&file)?;
    let saved = fs::read(&file).unwrap();
    let saved = safetensors::SafeTensors::deserialize(&saved).unwrap();
    assert!(entries.iter().all(|(key, _, _, bytes)| saved.tensor(key).unwrap().data() == *bytes));
    Ok(())
}

#[test]
fn a_saved_file_has_the_usual_permissions_and_no_leftovers() -> Result<()> {
    let (model, folder) = (net::Net::init(&device(), 0)?, tempfile::tempdir().unwrap());
    let [ours, usual, occupied] = ["ours", "usual", "occupied"].map(|name| folder.path().join(name));
    model.save(&ours)?;
    fs::write(&usual, []).unwrap();
    assert_eq!(fs::metadata(ours).unwrap().permissions(), fs::metadata(usual).unwrap().permissions());

    fs::create_dir(&occupied).unwrap();
    assert!(model.save(&occupied).unwrap_err().to_string().ends_with("occupied: it is a folder"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
    Ok(())
}

/// The keys of a network do not depend on its widths.
#[model]
mod narrow {
    use tensor_models::gpt2::{Cache, Gpt2};
    use tensor_models::{bert::Bert, resnet::ResNet};

    pub type ResNet34 = ResNet![[3, 4, 6, 3], classes = 2, width = 1];
    pub type ResNet101 = ResNet![[3, 4, 23, 3], classes = 2, bottleneck = true, width = 1];
    pub type Encoder = Bert![vocab = 2, width = 2, heads = 1, gamma_beta = true];
    pub type Decoder = Gpt2![vocab = 11, context = 8, width = 8, heads = 2, layers = 2, embedding_std = 1.0];
    pub type Text = Cache![context = 8, width = 8, heads = 2, layers = 2];

    impl Decoder {
        pub fn every_score(&self, ids: Tensor![1, 5, dtype = u32]) -> Tensor![1, 5, 11] {
            self.forward(ids)
        }

        pub fn next(&self, text: &mut Text, ids: Tensor![T <= 3, dtype = u32]) -> Tensor![11] {
            self.decode(text, ids)
        }
    }
}

#[test]
fn the_networks_have_the_published_keys() -> Result<()> {
    let target = device();
    // Each count is that of the parameters and running statistics in timm or transformers.
    for (keys, count, deep_key) in [
        (narrow::ResNet34::init(&target, 0)?.unfilled_keys(), 182, "layer3.5.bn2.running_var"),
        (narrow::ResNet101::init(&target, 0)?.unfilled_keys(), 522, "layer3.22.conv3.weight"),
        (narrow::Encoder::init(&target, 0)?.unfilled_keys(), 197, "encoder.layer.11.attention.output.LayerNorm.gamma"),
        (narrow::Decoder::init(&target, 0)?.unfilled_keys(), 28, "h.1.attn.c_attn.weight"),
    ] {
        assert!(keys.len() == count && keys.contains(&deep_key), "{keys:?}");
    }
    Ok(())
}

#[test]
fn gpt2_decodes_what_it_scores_at_once() -> Result<()> {
    let (target, ids) = (device(), [3, 1, 4, 1, 10]);
    let (model, mut text) = (narrow::Decoder::init(&target, 0)?, narrow::Text::init(&target, 0)?);
    let expected = model.every_score(&mut Workspace::new(&target)?, &ids)?.to_vec()?;
    let mut ws = Workspace::new(&target)?;
    for new in [0..3, 3..4, 4..5] {
        let scores = model.next(&mut ws, &mut text, &ids[new.clone()])?.to_vec()?;
        assert_close(&scores, &expected[11 * (new.end - 1)..][..11], 1e-5, "the scores");
    }
    Ok(())
}
