//! The Llama family against `transformers`, on the tiny models of `fixtures/llama.py`.

use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_tests::{assert_close, device, read_floats};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/llama");
const VOCAB: usize = 13;
const LENGTH: usize = 20;

macro_rules! families {
    ($($family:ident: $config:expr;)*) => {$(
        #[test]
        fn $family() -> Result<()> {
            #[model]
            mod net {
                use tensor_models::llama::{CacheFromConfig, FromConfig};

                const CONFIG: &str = include_json!($config);
                pub type Llm = FromConfig<CONFIG>;
                pub type Texts = CacheFromConfig![CONFIG, context = 20, slots = 2];

                impl Llm {
                    pub fn at_once(&self, ids: Tensor![2, 20, dtype = u32]) -> Tensor![2, 20, 13] {
                        self.forward(ids)
                    }

                    pub fn read(&self, texts: &mut Texts, ids: Tensor![T <= 16, dtype = u32], slots: Tensor![T, dtype = u32]) -> Tensor![T, 13] {
                        self.logits(self.append(texts, ids, slots))
                    }
                }
            }
            let target = device();
            let model = net::Llm::load(&target, format!("{FIXTURES}/{}", stringify!($family)))?;
            let (mut texts, mut ws) = (net::Texts::init(&target, 0)?, Workspace::new(&target)?);
            let at_once = model.at_once(&mut Workspace::new(&target)?, &ids())?.to_vec()?;
            check(stringify!($family), &at_once, |ids, slots| model.read(&mut ws, &mut texts, ids, slots)?.to_vec())
        }
    )*};
}

families! {
    llama: "fixtures/llama/llama/config.json";
    qwen2: "fixtures/llama/qwen2/config.json";
    mistral: concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/llama/mistral/config.json");
}

fn ids() -> Vec<u32> {
    (0..2 * LENGTH as u32).map(|number| number * number % 37 % VOCAB as u32).collect()
}

fn check(family: &str, at_once: &[f32], mut read: impl FnMut(&[u32], &[u32]) -> Result<Vec<f32>>) -> Result<()> {
    let expected = &read_floats(format!("{FIXTURES}/logits.safetensors"))[family];
    assert_close(at_once, expected, 2e-5, "the logits of whole texts");
    let (ids, mut next) = (ids(), [0, LENGTH]);
    for counts in [[9, 0], [1, 15], [1, 1], [9, 4]] {
        let slots: Vec<u32> = [vec![0; counts[0]], vec![1; counts[1]]].concat();
        let tokens: Vec<usize> = (0..2).flat_map(|slot| next[slot]..next[slot] + counts[slot]).collect();
        next = [next[0] + counts[0], next[1] + counts[1]];
        let logits = read(&tokens.iter().map(|&token| ids[token]).collect::<Vec<_>>(), &slots)?;
        let wanted: Vec<f32> = tokens.iter().flat_map(|token| &expected[token * VOCAB..][..VOCAB]).copied().collect();
        assert_close(&logits, &wanted, 2e-5, "the logits through the cache");
    }
    Ok(())
}

#[test]
fn a_setting_that_would_change_the_numbers_is_an_error() {
    let family = include_str!("../../../models/src/families/llama.rs");
    let items = &family[family.find("pub mod llama {").unwrap()..family.rfind('}').unwrap()];
    let sizes = r#""vocab_size": 4, "hidden_size": 4, "intermediate_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1"#;
    for (settings, cause) in [
        (r#""model_type": "gemma""#, r#"`model_type` is "gemma", but only"#),
        (r#""hidden_act": "gelu""#, r#"`hidden_act` is "gelu", but only "silu" is supported"#),
        (r#""partial_rotary_factor": 0.5"#, "`partial_rotary_factor` is 0.5"),
        (r#""rope_interleaved": true"#, "`rope_interleaved` is true"),
        (r#""quantization_config": {"bits": 4}"#, "`quantization_config`"),
        (r#""rope_scaling": {"type": "dynamic", "factor": 2}"#, r#"rotary scaling is "dynamic""#),
        (r#""rope_scaling": {"rope_type": "linear"}"#, "the config lacks `factor`"),
        (r#""layer_types": ["chunked_attention"]"#, r#"`layer_types` has "chunked_attention""#),
        (r#""hidden_size": null"#, "the config lacks `hidden_size`"),
    ] {
        let config = format!(r#"{{"model_type": "llama", {sizes}, {settings}}}"#);
        let error =
            tensor_frontend::graphs(&format!("{items} pub type Net = FromConfig<{config:?}>; }}")).expect_err(settings);
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_config_is_read_as_editors_save_it_and_a_bad_one_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.json");
    let read = || {
        let check =
            r#"assert!(json_value(json_value(CONFIG, "é"), "sizes")[1] == 2 && json_value(CONFIG, "other", 7) == 7)"#;
        let source = format!("mod m {{ const CONFIG: &str = include_json!({path:?}); pub fn f() {{ {check}; }} }}");
        tensor_frontend::graphs(&source).map(drop).map_err(|error| error.to_string())
    };
    assert!(read().unwrap_err().starts_with(&format!("cannot read {}", path.display())));
    let text = "\u{FEFF}{\r\n  \"é\": {\"sizes\": [1, 2]}\r\n}\r\n";
    for bytes in [text[3..].into(), text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>()] {
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(read(), Ok(()));
    }
    for (bytes, cause) in
        [(b"{\"a\": 1,".to_vec(), "is not JSON: EOF"), (vec![b' '; 5 << 20], "more than the 4194304 bytes")]
    {
        std::fs::write(&path, bytes).unwrap();
        assert!(read().unwrap_err().contains(cause), "{:?}", read());
    }
}
