//! The calls of the templates in `attention.cuh` and `attention_split.cuh`.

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
    let [batches, heads, key_heads, queries, keys, width, value_width] =
        arguments.sizes.each_ref().map(|(_, size)| size);
    let problem = Problem {
        pass: flash.pass,
        dtype,
        heads: (batches * heads).bound(),
        queries: queries.bound(),
        keys: keys.bound(),
        width: width.bound(),
        value_width: value_width.bound(),
        has_extra_terms: flash.attention.has_mask || flash.attention.dropout.is_some(),
    };
    let tiling = Tiling::of(&problem);
    let tiled = |template: &str, blocks: &Size, block: &str| {
        let (Tiling { strips, step, slice, residence }, shared_bytes) = (tiling, tiling.shared_bytes(&problem));
        let residence = format!("{residence:?}").to_uppercase();
        let constants = format!("{strips}, {step}, {slice}, flash::Residence::{residence}, {shared_bytes}");
        let statement = format!("flash::{template}<{constants}>(shared, attention, {block});\n");
        Call { statement, blocks: blocks.bound(), shared_bytes }
    };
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
    Code::Cuda { statements: description(flash, &arguments, dtype) + &statement, blocks, shared_bytes }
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

/// Declares `attention`.
fn description(flash: &Flash, arguments: &Arguments, dtype: DType) -> String {
    let Arguments { sizes, scale, diagonal, dropout, tensors } = arguments;
    let [.., keys, width, value_width] = sizes.each_ref().map(|(_, size)| size);
    let [query, key, value, mask, output, _, _, gradients @ ..] = tensors.each_ref().map(|(_, rows)| rows.as_ref());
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
        "const flash::Attention<{}, Index, {}, {}, {is_aligned}, {}, {}, flash::Mask::{mask}> attention =",
        if dtype == DType::Bf16 { "bf16" } else { "float" },
        width.bound(),
        value_width.bound(),
        flash.attention.is_causal,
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
        Some(Rows { operand, offset, batch_stride, head_stride, row_stride }) => {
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
