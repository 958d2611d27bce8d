//! Whole networks: compiled, loaded, trained and stored narrow.

use super::path;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use tensor_core::Result;
use tensor_core::checkpoint::Checkpoint;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, cpu_plan, device, graph, read_floats};

#[model]
mod net {
    #[onnx("fixtures/onnx-files/encoder.onnx")]
    pub struct Encoder;

    impl Encoder {
        pub fn run(&self, ids: Tensor![B <= 2, T <= 8, dtype = u32]) -> Tensor![2, B, 5] {
            self.forward(ids, (ids > 0) as u8)
        }
    }

    #[onnx("fixtures/onnx-files/encoder.onnx", outputs = ["attended"])]
    struct Attended;

    pub struct Tuned {
        backbone: Attended,
    }

    impl Tuned {
        fn loss(&self) -> Tensor {
            self.backbone(tensor([[3, 8, 1]]), tensor([[1, 1, 0]])).sin().sum()
        }

        pub fn measure(&self) -> f32 {
            self.loss()
        }

        pub fn train(&mut self, opt: &mut Sgd<Self>) -> f32 {
            let gradients = self.loss().backward();
            opt.step(self, gradients);
            gradients.norm()
        }
    }

    #[int8]
    pub type Narrow = Tuned;

    #[onnx("fixtures/onnx-files/quantized.onnx")]
    pub struct Quantized;

    #[onnx("fixtures/onnx-files/names.onnx")]
    pub struct Names;

    pub fn run_both(quantized: &Quantized, names: &Names, x: Tensor![1, 2, 3, 3]) -> (Tensor![1, 3], Tensor![1]) {
        (quantized(x), names(full([1], 0.5)))
    }
}

static EXPECTED: LazyLock<BTreeMap<String, Vec<f32>>> = LazyLock::new(|| read_floats(path("networks.safetensors")));

#[test]
fn one_file_serves_every_size_and_loads_from_either_format() -> Result<()> {
    let (target, saved) = (device(), tempfile::NamedTempFile::new().unwrap());
    let (model, mut ws) = (net::Encoder::load(&target, path("encoder.onnx"))?, Workspace::new(&target)?);
    // A weight keeps the file's shape and order, however it is packed.
    let weights = read_floats(path("encoder.safetensors"));
    assert!(weights.len() == 7 && weights.iter().all(|(key, values)| model.get(key).is_ok_and(|own| own == *values)));
    model.save(saved.path())?;
    for model in
        [model, net::Encoder::load(&target, path("encoder.safetensors"))?, net::Encoder::load(&target, saved.path())?]
    {
        for (key, ids, shape) in [("long", &[3, 8, 1, 5, 2, 7, 4, 6, 0, 0][..], [2, 5]), ("short", &[2], [1, 1])] {
            assert_close(&model.run(&mut ws, View::from_slice(ids, shape)?)?.to_vec()?, &EXPECTED[key], 1e-5, key);
        }
        // A softmax of no key at all is NaN, although the fused kernel's is zero.
        assert!(model.run(&mut ws, View::from_slice(&[0, 0], [1, 2])?)?.to_vec()?.iter().all(|number| number.is_nan()));
        assert!(model.run(&mut ws, View::from_slice(&[9], [1, 1])?).is_err());
    }
    Ok(())
}

#[test]
fn a_file_with_other_constants_is_not_loaded() -> Result<()> {
    let mut tuned = net::Tuned::init(&device(), 0)?;
    let errors = [
        net::Encoder::load(&device(), path("rescaled.onnx")).err(),
        tuned.load_matching(path("rescaled.onnx"), "backbone").err(),
    ];
    assert!(
        errors.iter().all(|error| error
            .as_ref()
            .is_some_and(|error| error.to_string().contains("has other nodes or constants")))
    );
    Ok(())
}

#[test]
fn a_part_of_a_file_is_trained_and_stored_narrow() -> Result<()> {
    let (target, saved) = (device(), tempfile::NamedTempFile::new().unwrap());
    let (mut model, mut ws) = (net::Tuned::init(&target, 0)?, Workspace::new(&target)?);
    assert_eq!(model.load_matching(path("encoder.onnx"), "backbone")?, ["dense", "lstm.r", "lstm.w"]);
    model.save(saved.path())?;
    let (mut opt, before) = (Sgd::new(&model)?, model.measure(&mut ws)?);
    let narrow = net::Narrow::load(&target, saved.path())?.measure(&mut Workspace::new(&target)?)?;
    assert!(narrow != before && (narrow - before).abs() < 0.3, "{narrow} is not near {before}");
    // A small step lowers the loss by its rate times the gradient's squared norm.
    opt.lr = 1e-5;
    let norm = model.train(&mut Workspace::new(&target)?, &mut opt)?;
    assert_close(&[(before - model.measure(&mut ws)?) / opt.lr], &[norm * norm], 1e-2, "the slope");
    Ok(())
}

#[test]
fn quantised_weights_have_their_own_scales_and_names_stay_apart() -> Result<()> {
    let (target, bytes) = (device(), std::fs::read(path("names.onnx")).unwrap());
    let (quantized, names) = (
        net::Quantized::load(&target, path("quantized.onnx"))?,
        net::Names::load(&target, &Checkpoint::from_bytes(&bytes)?)?,
    );
    let mut ws = Workspace::new(&target)?;
    let (products, sum) = net::run_both(&mut ws, &quantized, &names, &EXPECTED["quantized input"])?;
    assert_close(&products.to_vec()?, &EXPECTED["quantized"], 1e-5, "the products");
    assert_eq!((sum.to_vec()?, names.get("a:b")?), (vec![255.5], vec![2.0]));
    Ok(())
}

#[test]
fn the_printed_source_is_a_model_with_fused_attention_and_packed_weights() {
    let source = tensor_onnx::Model::open(path("encoder.onnx").as_ref()).unwrap().source("Net").unwrap();
    let entry =
        "pub fn run(&self, ids: Tensor![B <= 2, T <= 8, dtype = u32]) -> Tensor![2, B, 5] { self.forward(ids, ids) }";
    let plan = cpu_plan(&graph(&format!("mod net {{ {source} impl Net {{ {entry} }} }}"), "Net::run")).to_string();
    assert_eq!(plan.matches("attention [B, 2, T, T]").count(), 1, "{plan}");
    assert!(source.contains("#[packed(1)]\n    onnx_matmul_0: Param![20, 20],"), "{source}");
}

#[test]
fn attention_is_fused_only_where_nothing_else_reads_its_weights() {
    for (body, is_fused) in [
        ("(x.matmul(k) * 0.5 + x[[.., .., ..1]].transpose(1, 2)).softmax(-1).matmul(x)", true),
        ("let w = (x / 2.0).matmul(0.3 * k).softmax(2); if_else(w.isnan(), 0.0, w).matmul(x)", true),
        ("(x.matmul(k).unsqueeze(0) + eye(5)).flatten(0, 1).softmax(-1).matmul(x)", true),
        ("x.matmul(k).softmax(1).matmul(x)", false),
        ("let w = x.matmul(k).softmax(-1); w.matmul(x) + w.amax()", false),
        ("grad(x.matmul(k).softmax(-1).matmul(x).square().sum(), x)", false),
    ] {
        let source = format!(
            "mod net {{ pub fn f(x: Tensor![2, 5, 4]) -> Tensor![2, 5, 4] {{ let k = x.cos().transpose(1, 2); {body} }} }}"
        );
        let traced = graph(&source, "f");
        assert_eq!(cpu_plan(&traced).to_string().contains("attention"), is_fused, "{body}");
        let given = [("x".into(), tensor_tests::widened(&tensor_tests::random(0, 40)))].into();
        let lowered =
            tensor_compiler::lower(&traced, &tensor_compiler::target::CPU, tensor_compiler::graph::Stage::Simplified);
        let [found, expected] = [&lowered, &traced]
            .map(|graph| tensor_compiler::interpret::interpret(graph, &[], &given).pop_first().unwrap().1);
        assert_close(&found, &expected, 1e-6, body);
    }
}

#[test]
fn arithmetic_on_shapes_gives_bounded_sizes() {
    for (count, size) in [
        ("onnx::Div(onnx::Add(t, onnx::constant(3, \"int64\")), onnx::constant(2, \"int64\"))", "(T + 3) / 2"),
        ("onnx::Div(onnx::Sub(t, onnx::constant(5, \"int64\")), onnx::constant(2, \"int64\"))", "(T - 5) / 2"),
        ("onnx::Cast(onnx::Ceil(onnx::Div(onnx::Cast(t, \"float\"), 3.0)), \"int64\")", "(T + 2) / 3"),
        ("onnx::Cast(onnx::Mul(onnx::Cast(t, \"float\"), 1.5), \"int64\")", "3 * T / 2"),
        ("onnx::Where(onnx::Equal(t, -1), 1, onnx::Max([t, onnx::constant(4, \"int64\")]))", "T.max(4)"),
    ] {
        let body = format!("let t = onnx::Shape(x); onnx::ConstantOfShape({count})");
        let traced =
            graph(&format!("mod net {{ pub fn f(x: Tensor![T <= 99]) -> Tensor![{size}] {{ {body} }} }}"), "f");
        assert!(traced.guards.is_empty(), "{count}");
    }
}
