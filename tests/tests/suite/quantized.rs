//! `#[int8]` and `#[int4]`. The oracle is the same model in `f32`, with the weights that the narrow one saved.

use super::failure;
use safetensors::{Dtype, SafeTensors};
use tempfile::NamedTempFile;
use tensor_core::Result;
use tensor_core::checkpoint::{self, Checkpoint};
use tensor_core::prelude::*;
use tensor_tests::{Target, assert_close, devices, random};

#[model]
mod net {
    /// No size is a whole number of groups or panels, unless a slice needs that.
    pub struct Text {
        tokens: Embedding<50, 70>,
        widen: Linear<70, 64>,
        attention: MultiheadAttention<64, 2>,
        cell: GruCell<64, 33>,
        #[summed_dim(0)]
        across: Param![33, 300],
        /// Its product sums along the other axis.
        against: Param![300, 70],
        experts: Param![3, 16, 70],
        short: Linear<16, 70>,
    }

    #[int8]
    pub type Text8 = Text;
    #[int4]
    pub type Text4 = Text;

    impl Text {
        pub fn scores(&self, ids: Tensor![T <= 40, dtype = u32]) -> Tensor![T, 50] {
            let x = self.widen(self.tokens(ids) + self.tokens.weight[0]);
            let (mixed, _) = self.attention(x, x, x, need_weights = false);
            let turn = |state, x| {
                let next = self.cell(x.unsqueeze(0), state);
                (next, next[0])
            };
            let (_, states) = scan(turn, zeros([1, 33]), x + mixed);
            let x = states.matmul(self.across).relu().matmul(self.against);
            linear(x + self.short(self.experts[1].matmul(x.t()).t()), self.tokens.weight)
        }
    }

    pub struct Image {
        stem: Conv2d![5, 20, 3, stride = 2, padding = 1],
        dilated: Conv2d![20, 40, [2, 3], dilation = 2, padding = 2],
        shortcut: Conv2d![40, 34, 1, stride = 2],
        grouped: Conv2d![34, 36, 3, padding = 1, groups = 2],
        depthwise: Conv2d![36, 36, 7, padding = 3, groups = 36],
        up: ConvTranspose2d![36, 12, 2, stride = 2],
        line: Conv1d![12, 3, 3],
    }

    #[int4]
    pub type Image4 = Image;

    impl Image {
        fn layers(&self, x: Tensor) -> Tensor {
            let x = self.shortcut(self.dilated(self.stem(x).relu()));
            self.line(self.up(self.depthwise(self.grouped(x))).flatten(2))
        }

        pub fn forward(&self, x: Tensor![B <= 3, 5, 9, 8]) -> Tensor![B, 3, 30] {
            self.layers(x)
        }

        pub fn saliency(&self, x: Tensor![1, 5, 9, 8]) -> Tensor![1, 5, 9, 8] {
            grad(self.layers(x).sum(), x)
        }
    }

    pub struct Adapted<const NARROW: bool> {
        adapter: Linear<40, 40>,
        #[int4(NARROW)]
        #[frozen]
        base: (Linear<40, 48>, Tanh, Linear<48, 5>),
    }

    pub type Tuned = Adapted<true>;
    pub type Twin = Adapted<false>;

    impl Adapted {
        pub fn train(&mut self, opt: &mut Sgd<Self>, x: Tensor![7, 40]) -> f32 {
            let loss = (self.base(x + self.adapter(x)) - 1.0).square().mean();
            opt.step(self, loss.backward());
            loss
        }
    }

    #[int8]
    pub struct Masked(#[init(constant(f32::NEG_INFINITY))] Param![2, 32]);

    #[int4(dim = 0)]
    pub struct Mixed {
        layer: Linear<40, 2>,
        #[fewest_bits(8)]
        table: Embedding<3, 33>,
        columns: Param![33, 3],
        filters: Conv2d![5, 2, [7, 1]],
        #[bf16]
        wide: Param![32, 2],
        short: Linear<3, 2>,
    }

    impl Mixed {
        pub fn forward(&self, x: Tensor![B <= 20, 40]) -> Tensor![B, 2] {
            self.layer(x)
        }

        pub fn convolve(&self, x: Tensor![B <= 2, 5, 1, 1]) -> Tensor![B, 2] {
            self.filters(x.expand([B, 5, 7, 1])).flatten(1)
        }
    }
}

/// Models and workspaces must come from the same one.
fn device() -> Target {
    devices().last().unwrap().clone()
}

/// Another model with the weights of this one, through a file.
fn twin<Wide: Model<Device = Target>>(narrow: &impl Model) -> Result<Wide> {
    let file = NamedTempFile::new().unwrap();
    narrow.save(&file)?;
    Wide::load(&device(), &file)
}

/// Rounding the other operands to eight bits explains so much.
#[track_caller]
fn assert_near(got: &[f32], expected: &[f32], what: &str) {
    let norm = |numbers: &mut dyn Iterator<Item = f32>| numbers.map(|number| number * number).sum::<f32>().sqrt();
    let error =
        norm(&mut got.iter().zip(expected).map(|(got, expected)| got - expected)) / norm(&mut expected.iter().copied());
    assert!(got.len() == expected.len() && error < 0.02, "{what} is off by {error}");
}

#[test]
fn every_use_of_a_matrix_follows_its_stored_values() -> Result<()> {
    macro_rules! check {
        ($narrow:ident) => {
            let narrow = net::$narrow::init(&device(), 1)?;
            let wide: net::Text<_> = twin(&narrow)?;
            for length in [1, 3, 19] {
                let ids: Vec<u32> = (0..length).map(|at| (at * 13 + 49) % 50).collect();
                let expected = wide.scores(&mut Workspace::new(&device())?, &ids[..])?.to_vec()?;
                for target in devices() {
                    let got = narrow.to(target)?.scores(&mut Workspace::new(target)?, &ids[..])?.to_vec()?;
                    assert_near(&got, &expected, &format!("{} of {length} on {target:?}", stringify!($narrow)));
                }
            }
        };
    }
    check!(Text8);
    check!(Text4);
    Ok(())
}

#[test]
fn convolutions_follow_their_stored_filters_and_ignore_the_rest_of_the_batch() -> Result<()> {
    let (narrow, mut x) = (net::Image4::init(&device(), 2)?, random(3, 3 * 360));
    x[720..].iter_mut().for_each(|pixel| *pixel *= 1000.0);
    let wide: net::Image<_> = twin(&narrow)?;
    let expected = wide.forward(&mut Workspace::new(&device())?, &x[..])?.to_vec()?;
    for target in devices() {
        let (model, mut ws) = (narrow.to(target)?, Workspace::new(target)?);
        let got = model.forward(&mut ws, &x[..])?.to_vec()?;
        got.chunks(90).zip(expected.chunks(90)).for_each(|(got, expected)| assert_near(got, expected, "an image"));
        assert_close(&model.forward(&mut ws, &x[..360])?.to_vec()?, &got[..90], 1e-5, "an image alone");
    }
    let expected = wide.saliency(&mut Workspace::new(&device())?, &x[..360])?.to_vec()?;
    let got = narrow.saliency(&mut Workspace::new(&device())?, &x[..360])?.to_vec()?;
    // A ReLU that rounding flips changes a few elements by much.
    let close = got.iter().zip(&expected).filter(|(got, expected)| (*got - *expected).abs() <= 1e-3 * expected.abs());
    assert!(close.count() > 300);
    Ok(())
}

#[test]
fn an_adapter_trains_through_four_bits() -> Result<()> {
    let (target, x) = (device(), random(4, 280));
    let mut narrow = net::Tuned::init(&target, 5)?;
    let mut wide: net::Twin<_> = twin(&narrow)?;
    let (start, base) = (narrow.get("adapter.weight")?, narrow.get("base.0.weight")?);
    let (mut opt, mut wide_opt) = (Sgd::new(&narrow)?, Sgd::new(&wide)?);
    (opt.lr, wide_opt.lr) = (0.5, 0.5);
    let (mut ws, mut wide_ws) = (Workspace::new(&target)?, Workspace::new(&target)?);
    for _ in 0..3 {
        assert_near(
            &[narrow.train(&mut ws, &mut opt, &x[..])?],
            &[wide.train(&mut wide_ws, &mut wide_opt, &x[..])?],
            "the loss",
        );
    }
    let update = |weights: Vec<f32>| Vec::from_iter(weights.iter().zip(&start).map(|(now, start)| now - start));
    assert_near(&update(narrow.get("adapter.weight")?), &update(wide.get("adapter.weight")?), "the update");
    assert_eq!(narrow.get("base.0.weight")?, base);
    Ok(())
}

#[test]
fn the_table_shows_how_each_weight_is_stored() -> Result<()> {
    let table = net::Mixed::init(&device(), 0)?.to_string();
    let types =
        table.lines().filter(|line| line.ends_with("frozen")).map(|line| line.split_whitespace().nth_back(1).unwrap());
    assert_eq!(Vec::from_iter(types), ["int4", "f32", "int8", "int4", "int8", "f32", "bf16", "bf16", "f32"], "{table}");
    Ok(())
}

#[test]
fn a_partial_group_has_its_own_scale() -> Result<()> {
    let mut model = net::Mixed::init(&device(), 0)?;
    let row = |code: f32| (0..40).map(move |k| if k < 32 { code } else { 10.0 * code });
    model.set("layer.weight", &Vec::from_iter(row(1.0).chain(row(-2.0))))?;
    model.set("layer.bias", &[0.0; 2])?;
    for (target, rows) in devices().flat_map(|target| [1, 2, 7, 20].map(|rows| (target, rows))) {
        let got = model.to(target)?.forward(&mut Workspace::new(target)?, &vec![1.0; 40 * rows][..])?.to_vec()?;
        assert_close(&got, &[112.0, -224.0].repeat(rows), 1e-6, "the sums");
    }
    Ok(())
}

#[test]
fn zeros_give_the_bias_and_any_magnitude_a_finite_result() -> Result<()> {
    let (target, mut model) = (device(), net::Mixed::init(&device(), 6)?);
    let (mut ws, mut image_ws) = (Workspace::new(&target)?, Workspace::new(&target)?);
    let (bias, filter_bias) = (model.get("layer.bias")?, model.get("filters.bias")?);
    for (weight, input) in [0.0, 1e-38, 1e-11, 1.0, 1e6]
        .into_iter()
        .flat_map(|weight| [0.0, 1e-38, 1e-11, -1e6].map(|input| (weight, input)))
    {
        model.set("layer.weight", &[weight; 80])?;
        model.set("filters.weight", &[weight; 70])?;
        let sums = model.forward(&mut ws, &[input; 40])?.to_vec()?;
        let pixels = model.convolve(&mut image_ws, &[input; 5])?.to_vec()?;
        for (got, bias, terms) in [(sums, &bias, 40.0), (pixels, &filter_bias, 35.0)] {
            assert!(weight * input != 0.0 || got == *bias, "{got:?} from {weight} and {input}");
            assert_near(&got, &[0, 1].map(|at| bias[at] + terms * weight * input), "a sum of equal terms");
        }
    }
    Ok(())
}

#[test]
fn an_input_that_is_not_finite_spoils_only_its_own_row() -> Result<()> {
    let model = net::Mixed::init(&device(), 7)?;
    for spoilt in [f32::NAN, f32::INFINITY] {
        let mut x = [1.0; 80];
        x[35] = spoilt;
        let got = model.forward(&mut Workspace::new(&device())?, &x[..])?.to_vec()?;
        assert_eq!(Vec::from_iter(got.iter().map(|sum| sum.is_finite())), [false, false, true, true]);
    }
    Ok(())
}

#[test]
fn loading_rounds_as_init_does_and_saving_loses_no_bit() -> Result<()> {
    let saved = |model: &net::Text4<_>| {
        let file = NamedTempFile::new().unwrap();
        model.save(&file).map(|()| std::fs::read(file).unwrap())
    };
    let (wide, target) = (net::Text::init(&device(), 8)?, device());
    let (rounded, started): (net::Text4<_>, _) = (twin(&wide)?, net::Text4::init(&target, 8)?);
    let bytes = saved(&rounded)?;
    assert!(bytes == saved(&started)? && bytes == saved(&rounded.to(&Cpu::new())?.to(&target)?)?);
    assert!(bytes == saved(&net::Text4::load(&target, &Checkpoint::from_bytes(&bytes)?)?)?);
    assert_eq!(twin::<net::Text<_>>(&rounded)?.get("across")?, rounded.get("across")?);
    assert_near(&twin::<net::Text8<_>>(&wide)?.get("across")?, &wide.get("across")?, "eight bits");

    let (run, mut restored) = (NamedTempFile::new().unwrap(), net::Text4::init(&target, 9)?);
    checkpoint::save(&run, &[("model", &rounded)])?;
    checkpoint::restore(&run, &mut [("model", &mut restored)])?;
    assert!(bytes == saved(&restored)?);
    let mut matched = net::Text4::init(&target, 9)?;
    assert_eq!(matched.load_matching(&Checkpoint::open(&run)?.strip_prefix("model")?, "")?, [""; 0]);
    assert!(bytes == saved(&matched)?);
    Ok(())
}

#[test]
fn a_weight_that_is_not_finite_is_refused_and_changes_nothing() -> Result<()> {
    let (mut wide, mut narrow, file) =
        (net::Twin::init(&device(), 0)?, net::Tuned::init(&device(), 1)?, NamedTempFile::new().unwrap());
    let (mut weights, before) = (wide.get("base.2.weight")?, narrow.get("base.0.weight")?);
    weights[239] = f32::NEG_INFINITY;
    wide.set("base.2.weight", &weights)?;
    wide.save(&file)?;
    for error in [failure(narrow.set("base.2.weight", &weights)), failure(narrow.load_matching(&file, ""))] {
        assert!(error.ends_with("`base.2.weight` holds -inf, which cannot be rounded to int4"), "{error}");
    }
    assert_eq!(narrow.get("base.0.weight")?, before);
    assert_eq!(failure(net::Masked::init(&device(), 0)), "OutOfRange: `0` holds -inf, which cannot be rounded to int8");
    Ok(())
}

/// It is never written again.
const FORMAT_2: &str = "fixtures/format-2/mixed.safetensors";

#[test]
fn format_2_means_what_the_manual_says() -> Result<()> {
    let (bytes, model, again) =
        (std::fs::read(FORMAT_2).unwrap(), net::Mixed::load(&device(), FORMAT_2)?, NamedTempFile::new().unwrap());
    model.save(&again)?;
    assert!(std::fs::read(again).unwrap() == bytes);
    let (file, (_, header)) = (SafeTensors::deserialize(&bytes).unwrap(), SafeTensors::read_metadata(&bytes).unwrap());
    assert_eq!(header.metadata().as_ref().unwrap()["tensor_core_format"], "2");
    for (key, [rows, columns], [down, across]) in [
        ("layer.weight", [2, 40], [1, 32]),
        ("table.weight", [3, 33], [1, 32]),
        ("columns", [33, 3], [32, 1]),
        ("filters.weight", [2, 35], [1, 35]),
    ] {
        let [codes, scales] = [key.into(), format!("{key}_scale")].map(|key: String| file.tensor(&key).unwrap());
        let element = |row: usize, column: usize| {
            let code = match codes.dtype() {
                Dtype::I8 => codes.data()[row * columns + column] as i8,
                _ => (codes.data()[row * codes.shape()[1] + column / 2] >> (4 * (column % 2)) & 15) as i8 - 8,
            };
            let scale = &scales.data()[2 * (row / down * scales.shape()[1] + column / across)..];
            f32::from(code) * f32::from_le_bytes([0, 0, scale[0], scale[1]])
        };
        assert_eq!(
            model.get(key)?,
            Vec::from_iter((0..rows * columns).map(|at| element(at / columns, at % columns))),
            "{key}"
        );
    }
    Ok(())
}

#[test]
fn a_file_with_other_groups_or_without_its_scales_is_refused() {
    let bytes = std::fs::read(FORMAT_2).unwrap();
    for (old, new, expected) in [
        (r#"\"group\":32"#, r#"\"group\":16"#, "this release reads 4 or 8 bits in groups of 32"),
        (r#"\"bits\":4"#, r#"\"bits\":2"#, "this release reads 4 or 8 bits in groups of 32"),
        (r#"\"shape\":[33,3]"#, r#"\"shape\":[99,3]"#, "`columns` needs a tensor `columns` of U8 [99, 2]"),
        ("columns_scale", "columns_other", "`columns` needs a tensor `columns_scale` of BF16 [2, 3]"),
    ] {
        let (mut changed, at) =
            (bytes.clone(), bytes.windows(old.len()).position(|window| window == old.as_bytes()).unwrap());
        changed[at..at + old.len()].copy_from_slice(new.as_bytes());
        let error = failure(Checkpoint::from_bytes(&changed));
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_scale_that_is_not_finite_is_refused() {
    let mut bytes = std::fs::read(FORMAT_2).unwrap();
    let (length, header) = SafeTensors::read_metadata(&bytes).unwrap();
    let first = 8 + length + header.info("columns_scale").unwrap().data_offsets.0;
    bytes[first..first + 2].copy_from_slice(&[0x80, 0x7f]);
    let error = failure(net::Mixed::load(&device(), &Checkpoint::from_bytes(&bytes).unwrap()));
    assert!(error.ends_with("`columns` has the scale inf, and the most is 1e30"), "{error}");
}
