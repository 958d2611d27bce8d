//! The fused attention kernels against their definition, at sizes that reach each of CUDA's tilings and edges.
//!
//! A large bound on `B` chooses a large batch's tiling, and the calls stay small.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use tensor_compiler::emit::cuda::{Counts, program};
use tensor_compiler::graph::{DType, Graph, Role};
use tensor_compiler::interpret::{Tensors, interpret};
use tensor_compiler::size::Size;
use tensor_compiler::target::CUDA;
use tensor_compiler::{Options, compile_with};
use tensor_tests::batch::{self, Batch, Runner, number};
use tensor_tests::{Target, assert_close, families, graph, random};

const ON_CUDA: bool = cfg!(feature = "cuda");

#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    batch_bound: usize,
    heads: usize,
    key_heads: usize,
    /// These two may mention `T`, whose bound is 200. A cache has room for so many keys.
    queries: &'static str,
    keys: &'static str,
    width: usize,
    value_width: usize,
    /// Further arguments, which may use the float `mask`.
    options: &'static str,
    is_autocast: bool,
    has_gradients: bool,
    /// Whether it also runs in TF32.
    has_tf32: bool,
    /// If it attends through a cache, each call finds so many rows there.
    cached: Option<usize>,
    /// The cache's further arguments.
    cache: &'static str,
    /// `B` and `T` in each call.
    calls: &'static [[usize; 2]],
    /// What CUDA's source must have, to show that the case reaches the path that it is for.
    templates: &'static [&'static str],
}

const CAUSAL: Case = Case {
    name: "",
    batch_bound: 2,
    heads: 1,
    key_heads: 1,
    queries: "T",
    keys: "T",
    width: 16,
    value_width: 16,
    options: "is_causal = true",
    is_autocast: false,
    has_gradients: true,
    has_tf32: false,
    cached: None,
    cache: "",
    calls: &[[1, 40]],
    templates: &[],
};
const TF32: Case = Case { has_tf32: true, ..CAUSAL };
const AUTOCAST: Case = Case { is_autocast: true, ..CAUSAL };
const CACHED: Case = Case { keys: "300", options: "", cached: Some(101), ..CAUSAL };

#[rustfmt::skip]
const CASES: &[Case] = &[
    Case { name: "two_strips", batch_bound: 132, calls: &[[1, 150], [2, 1]], templates: &["attend<2, 64", "keys<2, 64"], ..TF32 },
    Case { name: "grouped", heads: 4, key_heads: 2, queries: "70", keys: "T + 3", width: 40, value_width: 8, calls: &[[2, 2], [1, 80]], ..CAUSAL },
    Case { name: "odd_widths", heads: 2, queries: "T + 30", width: 5, value_width: 19, options: "attn_mask = mask", calls: &[[2, 37]], templates: &["19, false", "SCALARS"], ..TF32 },
    Case { name: "paired_mask", queries: "33", keys: "66", options: "attn_mask = mask, is_causal = true, scale = -0.3", templates: &["PAIRS"], ..TF32 },
    Case { name: "dropout", heads: 2, keys: "T + 70", options: "dropout_p = 0.3", calls: &[[2, 67]], ..CAUSAL },
    Case { name: "owned_rows_in_global_memory", width: 128, value_width: 100, calls: &[[1, 35]], templates: &["OTHER"], ..TF32 },
    Case { name: "sliced", width: 261, value_width: 130, calls: &[[1, 18]], templates: &["SLICE"], ..TF32 },
    Case { name: "bf16_two_strips", batch_bound: 132, width: 32, value_width: 32, calls: &[[1, 150]], templates: &["<bf16", "attend<2, 64"], ..AUTOCAST },
    Case { name: "bf16_everything", heads: 2, keys: "2 * T", width: 64, value_width: 72, options: "attn_mask = mask, dropout_p = 0.1", calls: &[[1, 35]], templates: &["<bf16"], ..AUTOCAST },
    Case { name: "bf16_odd_widths", width: 17, value_width: 21, templates: &["<bf16, Index, 17, 21, false"], ..AUTOCAST },
    Case { name: "bf16_wide", width: 256, value_width: 256, calls: &[[1, 20]], templates: &["<bf16", "SLICE"], ..AUTOCAST },
    Case { name: "few_queries", heads: 6, key_heads: 2, keys: "300", width: 64, value_width: 64, options: "", has_gradients: false, calls: &[[1, 1], [2, 8], [1, 40]], templates: &["to_part<16, 4, 8", "attend<"], ..CAUSAL },
    Case { name: "decoding", heads: 6, key_heads: 2, width: 64, value_width: 64, calls: &[[1, 1], [1, 8], [1, 40]], templates: &["cached_part<16, 4, 3", "by_runs<"], ..CACHED },
    Case { name: "decoding_long_parts", heads: 90, key_heads: 90, queries: "1", width: 3, value_width: 3, cached: Some(150), templates: &["cached_part<8, 4, 1"], ..CACHED },
    Case { name: "decoding_wide_heads", queries: "2", width: 136, value_width: 136, options: "attn_mask = mask", templates: &["cached_part<32, 8, 1"], ..CACHED },
    Case { name: "slots_with_a_window", heads: 2, width: 21, value_width: 21, cache: "slots = 3", options: "attn_mask = mask, slots = (arange(T).square() >> 6) % 3, sliding_window = 70", calls: &[[1, 8], [1, 90]], templates: &["float, 70>"], ..CACHED },
    Case { name: "bf16_slots", heads: 4, width: 40, value_width: 40, cache: "slots = 12, dtype = bf16", options: "slots = arange(T).minimum(11)", is_autocast: true, calls: &[[1, 12], [1, 80]], templates: &["<bf16"], ..CACHED },
];

impl Case {
    fn source(&self) -> String {
        let Case { batch_bound, heads, key_heads, queries, keys, width, value_width, options, .. } = *self;
        let attribute = if self.is_autocast { "#[autocast(bf16)]" } else { "" };
        let new_keys = if self.cached.is_some() { queries } else { keys };
        let batch = if self.cached.is_some() { "1" } else { "B" };
        let q = format!("Tensor![{batch}, {heads}, {queries}, {width}]");
        let [k, v] = [width, value_width].map(|width| format!("Tensor![{batch}, {key_heads}, {new_keys}, {width}]"));
        let y = format!("Tensor![{batch}, {heads}, {queries}, {value_width}]");
        let inputs = format!(
            "sizes: Tensor![B <= {batch_bound}, T <= 200], q: {q}, k: {k}, v: {v}, mask: Tensor![{queries}, {keys}]"
        );
        let (state, entry) = match self.cached {
            Some(_) => (
                format!("KvCache![{key_heads}, {keys}, {width}, {}]", self.cache),
                format!("(&mut self, {inputs}) -> {y} {{ self.state.attend(q, k, v, {options}) }}"),
            ),
            None if !self.has_gradients => (
                "Buffer![1]".into(),
                format!(
                    "(&self, {inputs}) -> {y} {{ scaled_dot_product_attention(q, k, v, enable_gqa = true, {options}) }}"
                ),
            ),
            None => (
                "Buffer![1]".into(),
                format!(
                    "(&self, {inputs}, cotangent: {y}) -> ({y}, {q}, {k}, {v}) {{
                        let y = scaled_dot_product_attention(q, k, v, enable_gqa = true, {options});
                        let loss = (y * cotangent).sum();
                        (y, grad(loss, q), grad(loss, k), grad(loss, v))
                    }}"
                ),
            ),
        };
        format!("mod case {{ pub struct Net {{ state: {state} }} impl Net {{ {attribute} pub fn run{entry} }} }}")
    }

    /// bf16 holds each float, so only the kernels round. Query 1 is fully masked, and query 2 has a mask of `f32::MIN`.
    fn given(&self, graph: &Graph, dims: &[usize; 2]) -> Tensors {
        let storages = graph.storages.iter().enumerate().filter(|(_, storage)| storage.role != Role::Output);
        let contents = storages.map(|(seed, storage)| {
            let length = number(&Size::product(&storage.shape), dims) as usize;
            let numbers = random(seed as u64, length).into_iter().enumerate();
            let element = |(position, drawn): (usize, f32)| match (&*storage.name, storage.dtype) {
                (name, DType::U32) if name.ends_with("length") => self.cached.expect("it has a cache") as f64,
                (_, DType::U32) => (f64::from(drawn.abs()) * f64::from(u32::MAX)).floor(),
                ("mask", _) => match position / number(&storage.shape[1], dims) as usize {
                    1 => f64::NEG_INFINITY,
                    2 => f32::MIN.into(),
                    _ if drawn > 0.7 => f64::NEG_INFINITY,
                    _ => drawn.into(),
                },
                _ => (f64::from(drawn) * 48.0).round() / 32.0,
            };
            (storage.name.clone(), numbers.map(element).collect())
        });
        contents.collect()
    }

    /// Gives `check` a way to call the compiled case on each device and precision, with its tolerance.
    fn on_each_device(&self, graph: &Graph, check: impl Fn(&dyn Fn(&[usize; 2], &Tensors) -> Tensors, f64)) {
        let plan = batch::plan(graph);
        let runner = Runner::load(&FOLDER, self.name, graph, &plan);
        let on = |device: &Target, tolerance| check(&|dims, given| runner.run(device, dims, given).1, tolerance);
        families().iter().for_each(|family| on(&family[0], if self.is_autocast { 2e-2 } else { 2e-5 }));
        if self.has_tf32 {
            #[cfg(feature = "cuda")]
            on(&families()[0][0].with_tf32(true), 3e-3);
        }
    }
}

/// The CPU has no tilings to choose among, and autocast changes nothing there.
fn cases() -> impl Iterator<Item = &'static Case> {
    CASES.iter().filter(|case| {
        ON_CUDA || ["dropout", "bf16_everything", "slots_with_a_window", "bf16_slots"].contains(&case.name)
    })
}

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let (folder, mut batch) = (Path::new(env!("CARGO_TARGET_TMPDIR")).join("attention"), Batch::default());
    cases().for_each(|case| batch.add(case.name, &batch::plan(&graph(&case.source(), "Net::run"))));
    batch.build(&folder).unwrap_or_else(|errors| panic!("{errors}"));
    folder
});

#[test]
fn each_case_reaches_its_templates() {
    for case in CASES {
        let plan = compile_with(&graph(&case.source(), "Net::run"), &CUDA, Options::FOR_TESTS);
        let source = program(&plan, Counts { buffers: 0, dims: 2 }).source;
        for template in case.templates.iter().chain(&["flash::attend"]) {
            assert!(source.contains(template), "{} lacks `{template}`:\n{source}", case.name);
        }
    }
}

#[test]
fn outputs_and_gradients_match_the_definition() {
    for case in cases() {
        let graph = graph(&case.source(), "Net::run");
        let calls = case.calls.iter().map(|dims| {
            let given = case.given(&graph, dims);
            (dims, interpret(&graph, dims, &given), given)
        });
        let calls: Vec<_> = calls.collect();
        case.on_each_device(&graph, |call, tolerance| {
            for (dims, expected, given) in &calls {
                let found = call(dims, given);
                for (name, expected) in expected.iter().filter(|(name, _)| name.starts_with("result")) {
                    assert_close(&found[name], expected, tolerance, &format!("{name} of {} at {dims:?}", case.name));
                }
            }
        });
    }
}

/// A hidden NaN may reach the rest of its strip of 16 queries, through their weights of zero, but no earlier strip.
#[test]
#[cfg(feature = "cuda")]
fn hidden_keys_and_stale_rows_reach_no_result() {
    const CLEAN_ROWS: usize = 16;
    for case in CASES.iter().filter(|case| ["two_strips", "bf16_two_strips", "decoding"].contains(&case.name)) {
        let graph = graph(&case.source(), "Net::run");
        case.on_each_device(&graph, |call, _| {
            for length in [1, 40] {
                let clean = case.given(&graph, &[1, length]);
                let mut poisoned = clean.clone();
                for storage in &graph.storages {
                    let first_nan = match (&*storage.name, storage.role) {
                        ("k" | "v", _) => CLEAN_ROWS,
                        (_, Role::Cache) if storage.dtype.is_float() => case.cached.expect("it has a cache"),
                        _ => continue,
                    };
                    let rows = number(&storage.shape[storage.shape.len() - 2], &[1, length]) as usize;
                    let elements = poisoned.get_mut(&storage.name).expect("it is given");
                    let hidden = elements.chunks_mut(case.width).enumerate().filter(|(row, _)| row % rows >= first_nan);
                    hidden.for_each(|(_, row)| row.fill(f64::NAN));
                }
                let [clean, poisoned] = [clean, poisoned].map(|given| call(&[1, length], &given));
                // These are the output and the queries' gradient.
                for name in clean.keys().filter(|name| name.starts_with("result")).take(2) {
                    let rows = clean[name].chunks(case.width).zip(poisoned[name].chunks(case.width));
                    for (row, (clean, poisoned)) in rows.enumerate() {
                        let is_right = if row % length < CLEAN_ROWS { clean == poisoned } else { poisoned[0].is_nan() };
                        assert!(is_right, "row {row} of {name} in {} is {poisoned:?}", case.name);
                    }
                }
            }
        });
    }
}
