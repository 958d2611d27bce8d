//! Files that are wrong, unsupported, damaged or hostile.

use super::operators::{FILES, call, recorded};
use super::path;
use std::fs;
use tensor_core::checkpoint::Checkpoint;
use tensor_onnx::Model;

fn error(file: &str, entry: &str) -> String {
    let source = format!("mod net {{ #[onnx({file})] pub struct Net; impl Net {{ {entry} }} }}");
    let errors = Vec::from_iter(tensor_frontend::graphs(&source).expect_err("it is refused"));
    assert_eq!(errors.len(), 1, "{errors:?}");
    errors[0].to_string()
}

fn quoted(name: &str) -> String {
    format!("{:?}", path(name))
}

/// A field of a protocol buffer, whose length takes four bytes.
fn field(number: u8, contents: &[u8]) -> Vec<u8> {
    let length = [0, 7, 14, 21].map(|shift| (contents.len() >> shift) as u8 & 0x7f | u8::from(shift < 21) << 7);
    [&[number << 3 | 2], &length[..], contents].concat()
}

#[test]
fn every_unsupported_node_is_listed_at_once() {
    let message =
        error(&quoted("unsupported.onnx"), "pub fn run(&self, x: Tensor![4]) -> f32 { self.forward(x).0.sum() }");
    expect_test::expect![[r#"
        it has what is not supported:
          node `/find`, NonZero of opset 17: the shape of its result depends on values; export the model without this step, and do it on the host
          node `Warp002`, own.Warp of opset 1: the file has no function that defines this operator
          node `Relu003`, Relu of opset 17: its attribute `leak` is not supported
          node `Cast004`, Cast of opset 17: `Cast004` holds string
          node `Add006`, Add of opset 17: `Constant005` holds 1099511627776, which does not fit the 32 bits that integers have here
          node `/fold`, Reshape of opset 17: `Cast001` sets a shape or an option, but depends on a tensor's values"#]].assert_eq(message.split_once("onnx: ").unwrap().1);
}

#[test]
fn a_wrong_call_gets_the_files_own_inputs() {
    let inputs =
        "but the file's inputs are:\n  input_ids: int64 [batch, length]\n  attention_mask: int64 [batch, length]";
    for (arguments, found) in [
        ("ids", "`attention_mask` is missing"),
        ("ids[0], ids", "`input_ids` is a u32 tensor of shape [3]"),
        ("ids, ids as f32", "`attention_mask` is an f32 tensor of shape [2, 3]"),
    ] {
        let entry =
            format!("pub fn run(&self, ids: Tensor![2, 3, dtype = u32]) -> f32 {{ self.forward({arguments}).sum() }}");
        let message = error(&quoted("encoder.onnx"), &entry);
        assert!(message.starts_with(&format!("{found}, {inputs}")), "{message}");
    }
}

#[test]
fn a_wrong_call_is_reported_at_the_call() {
    let entry = "pub fn run(&self, ids: Tensor![2, 3, dtype = u32]) -> f32 {\n    self.forward(ids).sum()\n}";
    let source = format!("mod net {{\n#[onnx({})] pub struct Net;\nimpl Net {{ {entry} }} }}", quoted("encoder.onnx"));
    let error = tensor_frontend::graphs(&source).expect_err("it is refused");
    assert_eq!(error.span().source_text().as_deref(), Some("self.forward(ids)"), "{error}");
    assert!(!error.to_string().contains("called from"), "{error}");
}

#[test]
fn a_file_that_cannot_be_imported_says_why() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), fs::read(path("quantized.onnx")).unwrap());
    let nested = (0..2000).fold(Vec::new(), |inner, _| field(1, &field(5, &field(6, &inner))));
    let file = folder.path().join("model.onnx");
    for (bytes, cause) in [
        (&[][..], "it is empty"),
        (&whole[..whole.len() / 2], "reach past its end"),
        (b"version https://git-lfs.github.com/spec/v1", "it is a Git LFS pointer"),
        (&field(7, &nested), "nest more than 16 deep"),
        (&fs::read(path("recursive.onnx")).unwrap(), "`Again` is called more than 32 deep"),
    ] {
        fs::write(&file, bytes).unwrap();
        let message = error(&format!("{file:?}"), "");
        assert!(message.starts_with("cannot import") && message.contains(cause), "{message}");
    }
    fs::File::create(&file).unwrap().set_len(3 << 30).unwrap();
    assert!(error(&format!("{file:?}"), "").contains("save it with external data"));
    assert!(error(&quoted("absent.onnx"), "").contains("absent.onnx: "));
    assert!(error(&(quoted("encoder.onnx") + ", outputs = [\"x\"]"), "").contains("no node gives \"x\""));
    assert!((0..whole.len() - 16).all(|length| Checkpoint::from_bytes(&whole[..length]).is_err()));
}

#[test]
fn external_data_stays_inside_the_models_folder() {
    let (outer, model) = (tempfile::tempdir().unwrap(), fs::read(path("encoder.onnx")).unwrap());
    let [folder, file, data] = ["in", "in/model.onnx", "in/encoder.data"].map(|name| outer.path().join(name));
    let read_all = || {
        Model::open(&file).and_then(|mut model| (0..model.weights().len()).try_for_each(|at| model.read(at).map(drop)))
    };
    fs::create_dir(folder).unwrap();
    fs::copy(path("encoder.data"), outer.path().join("oder.data")).unwrap();
    let at = model.windows(12).position(|window| window == b"encoder.data").unwrap();
    for location in ["../oder.data", "/ncoder.data"] {
        fs::write(&file, [&model[..at], location.as_bytes(), &model[at + 12..]].concat()).unwrap();
        assert!(read_all().unwrap_err().contains("which is not a file in its folder"));
    }
    fs::write(&file, model).unwrap();
    fs::write(&data, [0; 100]).unwrap();
    assert!(read_all().unwrap_err().contains("it has 100 bytes"));
    #[cfg(unix)]
    {
        fs::remove_file(&data).and_then(|()| std::os::unix::fs::symlink("../oder.data", &data)).unwrap();
        assert!(read_all().unwrap_err().contains("leads out of the model's folder"));
    }
}

/// Each mutant has a few bytes changed near one node, and is read, printed and evaluated as far as it gets.
#[test]
fn mutated_files_give_no_panic() {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, count, bytes) =
        (setting("SEED", 0), setting("COUNT", 200), fs::read(path("operators.safetensors")).unwrap());
    let (all, mut evaluated) = (safetensors::SafeTensors::deserialize(&bytes).unwrap(), 0);
    let outputs = Vec::from_iter(
        FILES.iter().flat_map(|file| recorded(&all, file, "output").into_iter().map(move |(key, _)| (file, &key[4..]))),
    );
    for seed in first..first + count {
        let mut random = fastrand::Rng::with_seed(seed);
        let &(file, output) = random.choice(&outputs).unwrap();
        let mut bytes = fs::read(path(&format!("{file}.onnx"))).unwrap();
        let node = bytes.windows(output.len()).position(|window| window == output.as_bytes()).unwrap();
        for _ in 0..random.usize(1..3) {
            let at = (node + random.usize(..160)).saturating_sub(80);
            bytes[at] = [0, 1, 2, 0xff, 0x7f, bytes[at] ^ 1 << random.u8(..8)][random.usize(..6)];
        }
        let Ok(source) = Model::from_bytes(&bytes).and_then(|model| model.ending_at(&[output.into()])?.source("Net"))
        else {
            continue;
        };
        let (parameters, forward) = call(&recorded(&all, file, "input"));
        let module = format!(
            "mod net {{ {source} impl Net {{ pub fn run(&self{parameters}) -> f32 {{ ({forward} as f32).sum() }} }} }}"
        );
        let graphs = std::thread::spawn(move || {
            tensor_frontend::graphs(&module).map(|graphs| drop(tensor_tests::cpu_plan(&graphs[0].1))).is_ok()
        });
        evaluated += u64::from(graphs.join().unwrap_or_else(|_| panic!("SEED={seed} panics")));
    }
    assert!(evaluated >= count / 20, "only {evaluated} mutants got as far as a plan");
}
