//! The calls of the templates in `attention.cuh`, `attention_split.cuh` and `attention_cached.cuh`.

use super::cached::Cached;
use super::tiling::{Problem, SplitKeys, Tiling};
use super::{Arguments, Dropout, Flash, Pass, Rows};
use crate::emit::cuda::{braced, instruction};
use crate::graph::DType;
use crate::graph::opaque::{Code, View, Views};
use crate::size::Size;

/// One template's call, and what it needs.
struct Call {
    statement: String,
    blocks: i64,
    shared_bytes: i64,
}

pub(super) fn code(flash: &Flash, views: &Views) -> Code {
    let (arguments, dtype) = (flash.arguments(views), views.inputs[0].dtype);
    let [batches, heads, key_heads, queries, keys, ..] = arguments.sizes.each_ref().map(|(_, size)| size);
    let problem = Problem::of(&arguments, flash.pass, batches * heads);
    let tiling = Tiling::of(&problem);
    let tiled =
        |template: &str, blocks: &Size, block: &str| tiled(&problem, template, blocks, &format!("attention, {block}"));
    let forward = || tiled("attend", &tiling.blocks(&(batches * heads), queries, problem.value_width), "blockIdx.x");
    let split = || SplitKeys::new(&views.inputs[0].shape, &views.inputs[2].shape, dtype);
    let has_few_queries = format!("attention.queries <= {}", SplitKeys::MOST_QUERIES);

    let Call { statement, blocks, shared_bytes } = match flash.pass {
        Pass::Forward => forward(),
        Pass::Backward => {
            let is_needed = |result: usize| views.results[result].is_some();
            let for_queries = tiling.blocks(&(batches * heads), queries, problem.width) * i64::from(is_needed(0));
            let for_keys = tiling.blocks(&(batches * key_heads), keys, problem.width.max(problem.value_width))
                * i64::from(is_needed(1) || is_needed(2));
            // The keys' owners take longer, so they come first.
            let to_keys = tiled("attend_backward_to_keys", &for_keys, "blockIdx.x");
            let after_keys = format!("Index(blockIdx.x) - ({})", for_keys.code());
            let to_queries = tiled("attend_backward_to_queries", &for_queries, &after_keys);
            let both = either(&format!("Index(blockIdx.x) < {}", for_keys.code()), to_keys, to_queries);
            Call { blocks: (for_keys + for_queries).bound(), ..both }
        }
        Pass::Split => {
            let split @ SplitKeys { team, each, rows, blocks, .. } = split();
            let (records, shared_bytes) =
                (pointer(views.results[0].as_ref().expect("it is used")), split.shared_bytes(rows));
            let template = format!("flash::attend_to_part<{team}, {each}, {rows}, {blocks}, {shared_bytes}>");
            let statement = format!("if ({has_few_queries}) {template}(shared, attention, {records}, blockIdx.x);\n");
            Call { statement, blocks, shared_bytes }
        }
        Pass::Merge => {
            let split @ SplitKeys { team, each, blocks, .. } = split();
            let (records, shared_bytes) = (pointer(&views.inputs[views.inputs.len() - 1]), split.shared_bytes(1));
            let template = format!("flash::attend_by_merging<{team}, {each}, {blocks}, {shared_bytes}>");
            let merge = Call {
                statement: format!("{template}(shared, attention, {records}, blockIdx.x);\n"),
                blocks: problem.heads * problem.queries.min(SplitKeys::MOST_QUERIES),
                shared_bytes,
            };
            if problem.queries <= SplitKeys::MOST_QUERIES { merge } else { either(&has_few_queries, merge, forward()) }
        }
    };
    Code::Cuda { statements: description(&arguments, flash.attention.is_causal, "") + &statement, blocks, shared_bytes }
}

pub(super) fn cached_code(cached: &Cached, views: &Views) -> Code {
    let (arguments, Views { inputs, results }) = (cached.arguments(views), views);
    let [_, heads, _, queries, ..] = arguments.sizes.each_ref().map(|(_, size)| size);
    let (problem, split_tokens) = (
        Problem::of(&arguments, Pass::Forward, heads.clone()),
        cached.records.as_ref().map_or(0, |records| records.tokens),
    );
    let runs = |block: &str| {
        let blocks = Tiling::of(&problem).blocks(heads, queries, problem.value_width);
        tiled(&problem, "attend_by_runs", &blocks, &format!("cached, {block}"))
    };
    let split = |template: &str, constants: &dyn Fn(&SplitKeys) -> (String, i64, i64), records: &View| {
        let split = Cached::split_of_a_token(&inputs[0].shape, &inputs[1].shape, problem.dtype);
        let (constants, blocks_of_a_token, shared_bytes) = constants(&split);
        let (SplitKeys { team, each, blocks, .. }, records) = (split, pointer(records));
        let template = format!("flash::{template}<{team}, {each}, {constants}{blocks}, {shared_bytes}>");
        let statement = format!("{template}(shared, cached, {records}, blockIdx.x);\n");
        Call { statement, blocks: split_tokens * blocks_of_a_token, shared_bytes }
    };
    let Call { statement, blocks, shared_bytes } = match cached.pass {
        Pass::Split => split(
            "attend_to_cached_part",
            &|split| (format!("{}, ", split.rows), split.blocks, split.shared_bytes(split.rows)),
            results[0].as_ref().expect("it is used"),
        ),
        Pass::Merge => {
            let constants = |split: &SplitKeys| (String::new(), problem.heads, split.shared_bytes(1));
            let merge = split("merge_cached_parts", &constants, &inputs[inputs.len() - 1]);
            if problem.queries <= split_tokens {
                merge
            } else {
                let runs = runs(&format!("blockIdx.x - {}", merge.blocks));
                Call {
                    blocks: merge.blocks + runs.blocks,
                    ..either(&format!("blockIdx.x < {}", merge.blocks), merge, runs)
                }
            }
        }
        _ => runs("blockIdx.x"),
    };
    let attention = description(&arguments, true, &format!(", float, {}", cached.attention.window.unwrap_or(0)));
    let places = pointer(&inputs[3]);
    let cached =
        format!("const flash::Cached<decltype(attention), {split_tokens}> cached = {{attention, {places}}};\n");
    Code::Cuda { statements: attention + &cached + &statement, blocks, shared_bytes }
}

impl Problem {
    fn of(Arguments { sizes, dropout, tensors, .. }: &Arguments, pass: Pass, heads: Size) -> Problem {
        let [.., queries, keys, width, value_width] = sizes.each_ref().map(|(_, size)| size.bound());
        let [query, _, _, mask, ..] = tensors.each_ref().map(|(_, rows)| rows.as_ref());
        let (dtype, has_extra_terms) = (query.expect("there are queries").dtype, mask.is_some() || dropout.is_some());
        Problem { pass, dtype, heads: heads.bound(), queries, keys, width, value_width, has_extra_terms }
    }
}

/// Calls a template that multiplies tiles. The `arguments` follow the shared memory.
fn tiled(problem: &Problem, template: &str, blocks: &Size, arguments: &str) -> Call {
    let tiling @ Tiling { strips, step, slice, residence } = Tiling::of(problem);
    let (residence, shared_bytes) = (format!("{residence:?}").to_uppercase(), tiling.shared_bytes(problem));
    let constants = format!("{strips}, {step}, {slice}, flash::Residence::{residence}, {shared_bytes}");
    Call {
        statement: format!("flash::{template}<{constants}>(shared, {arguments});\n"),
        blocks: blocks.bound(),
        shared_bytes,
    }
}

/// A call that has no blocks is left out.
fn either(condition: &str, yes: Call, no: Call) -> Call {
    let statement = match (yes.blocks, no.blocks) {
        (0, _) => no.statement,
        (_, 0) => braced(&format!("if ({condition})"), &yes.statement),
        _ => braced(&format!("if ({condition})"), &yes.statement) + &braced("else", &no.statement),
    };
    Call { statement, blocks: yes.blocks.max(no.blocks), shared_bytes: yes.shared_bytes.max(no.shared_bytes) }
}

/// Declares `attention`. `options` are its type's last arguments, which have defaults.
fn description(arguments: &Arguments, is_causal: bool, options: &str) -> String {
    let Arguments { sizes, scale, diagonal, dropout, tensors } = arguments;
    let [.., keys, width, value_width] = sizes.each_ref().map(|(_, size)| size);
    let [query, key, value, mask, output, _, _, gradients @ ..] = tensors.each_ref().map(|(_, rows)| rows.as_ref());
    let dtype = query.expect("there are queries").dtype;
    let chunk = 16 / dtype.bytes() as i64;
    let mut matrices = [query, key, value, output].into_iter().chain(gradients).flatten();
    let is_aligned =
        is_multiple(width, chunk) && is_multiple(value_width, chunk) && matrices.all(|rows| rows.is_aligned(chunk));
    let mask = match mask {
        Some(mask) if is_multiple(keys, 2) && mask.is_aligned(2) => "PAIRS",
        Some(_) => "SCALARS",
        None => "NONE",
    };
    let header = format!(
        "const flash::Attention<{}, Index, {}, {}, {is_aligned}, {is_causal}, {}, flash::Mask::{mask}{options}> attention =",
        if dtype == DType::Bf16 { "bf16" } else { "float" },
        width.bound(),
        value_width.bound(),
        dropout.is_some(),
    );

    let float = |number: f64| instruction::constant(number, DType::F32);
    let dropout = dropout.as_ref().map_or("{}".into(), |Dropout { key, probability, factor }| {
        // A uniform number is the top 24 of 32 random bits.
        let threshold = ((f64::from(*probability) * f64::from(1 << 24)).ceil() as u32) << 8;
        let [first, second] = key.each_ref().map(pointer);
        format!("{{{{*({first}), *({second})}}, {threshold}u, {}}}", float(*factor))
    });
    let scalars = format!("{}, {}, {dropout},\n", float(*scale), diagonal.code());
    let tensors = tensors.iter().map(|(_, rows)| match rows {
        Some(Rows { operand, offset, batch_stride, head_stride, row_stride, .. }) => {
            let [offset, batch, head, row] = [offset, batch_stride, head_stride, row_stride].map(|size| size.code());
            format!("{{p{operand} + ({offset}), {batch}, {head}, {row}, true}},\n")
        }
        None => "{},\n".into(),
    });
    let fields: String = sizes.iter().map(|(_, size)| size.code() + ", ").chain([scalars]).chain(tensors).collect();
    format!("{};\n", braced(&header, &fields).trim_end())
}

fn pointer(view: &View) -> String {
    format!("p{} + ({})", view.operand, view.offset.code())
}

fn is_multiple(size: &Size, factor: i64) -> bool {
    size.remainder(&factor.into()).is(0)
}

impl Rows {
    /// Whether every row starts on a multiple of so many elements. A buffer starts on 16 bytes.
    fn is_aligned(&self, elements: i64) -> bool {
        [&self.offset, &self.batch_stride, &self.head_stride, &self.row_stride]
            .iter()
            .all(|size| is_multiple(size, elements))
    }
}
