//! A matmul's kernel: the templates, with lambdas that place its operands' elements and store its sums.

use super::packs::Lanes;
use super::syntax::{Body, THREADS, WARP, braced};
use crate::emit::unflatten;
use crate::graph::layout::PANEL;
use crate::kernel::{BlockTile, Blocks, Im2col, Lhs, LoopNest, Matmul, Reading, Stride, Table, Thin};
use crate::size::Size;
use std::fmt::Write;
use tensor_abi::cuda::THIN_ROWS;

pub(super) fn blocks(matmul @ Matmul { k, piece, .. }: &Matmul, nest: &LoopNest, tiling: Blocks) -> Body {
    let (batch, [rows, columns]) = nest.matmul_axes();
    let tiles = tiling.tile.map(|tile| rows.quotient_up(tile.rows) * columns.quotient_up(tile.columns));
    let each = match (&tiles, tiling.thin) {
        (Some(tiles), Some(thin)) => format!("rows <= THIN_ROWS ? {} : {}", thin.blocks, tiles.code()),
        (None, Some(thin)) => thin.blocks.to_string(),
        (tiles, None) => tiles.as_ref().expect("a matmul has a path").code(),
    };
    let terms = match piece {
        Some(piece) => format!("{piece} * i0, minimum<Index>({piece} * (i0 + 1), {})", k.code()),
        None => format!("0, {}", k.code()),
    };
    let mut code = format!(
        "const Index rows = {}, columns = {}, each = {each};\n\
         const Index batch = quotient(blockIdx.x, each), block = remainder(blockIdx.x, each);\n\
         if (batch >= {}) return;\n{}const Extent<Index> terms = {{{terms}}};\n{}{}\
         typedef Finishing<{}, {}, {}> Finish;\n",
        rows.code(),
        columns.code(),
        Size::product(batch).code(),
        unflatten("const Index", &nest.axes, "batch", &Vec::from_iter(0..batch.len())),
        operands(matmul, [rows, columns], tiling),
        epilogue(nest, tiling),
        tiling.results.axis > batch.len(),
        tiling.results.width,
        tiling.slots,
    );

    let (mut most, mut shared_bytes) = (tiles.map_or(0, |tiles| tiles.bound()), 0);
    if let Some(Thin { columns, blocks }) = tiling.thin {
        let strip = format!(
            "multiply_thin<{}, {columns}, Finish>(shared, rows, Extent<Index>{{first, columns}}, terms, lhs, rhs, epilogue);\n",
            rows.bound().min(THIN_ROWS as i64)
        );
        let strips = braced(
            &format!("NO_UNROLL for (Index first = {columns} * block; first < columns; first += {columns} * each)"),
            &strip,
        );
        code += &if tiling.tile.is_some() { braced("if (rows <= THIN_ROWS)", &(strips + "return;\n")) } else { strips };
        (most, shared_bytes) = (most.max(blocks), 4 * THIN_ROWS as i64 * columns * (1 + THREADS / WARP));
    }
    if let Some(tile @ BlockTile { rows, columns, k, stages, warps_down, .. }) = tiling.tile {
        let _ = writeln!(
            code,
            "multiply<{rows}, {columns}, {k}, {stages}, {warps_down}, Finish>(shared, block, rows, columns, terms, lhs, rhs, epilogue);"
        );
        shared_bytes = shared_bytes.max(tile.shared_bytes);
    }
    Body { code, blocks: Size::product(batch).bound() * most, shared_bytes }
}

/// Declares `lhs` and `rhs`.
fn operands(
    Matmul { k, lhs, rhs, quantization, tables, .. }: &Matmul,
    [rows, columns]: [&Size; 2],
    tiling: Blocks,
) -> String {
    let declared = |name: &str,
                    Reading { is_k_major, width, is_ragged, is_across }: Reading,
                    start: String,
                    rest: [String; 3]| {
        let [bounds, side, k] = rest;
        let lambda = |body: String| braced("[=](Index at) -> Coordinates<Index>", &body).trim_end().to_string();
        let (side, k) = (lambda(side), lambda(k));
        format!(
            "const auto {name} = read_as<Reading<{is_k_major}, {width}, {is_ragged}, {is_across}>>({start}, {bounds}, {side}, {k});\n"
        )
    };
    let start = |operand: usize, offset: &Size| format!("p{operand} + ({})", offset.code());
    let matrix = |extent: &Size, side: &Stride, terms: &Stride| {
        ["Index(1), Index(1)".into(), along(extent, side), along(k, terms)]
    };
    let left = match lhs {
        Lhs::Matrix(lhs) => matrix(rows, &lhs.rows, &lhs.columns),
        Lhs::Im2col(image) => {
            let bounds = format!("Index({}), Index({})", image.rows.size.code(), image.columns.size.code());
            if image.is_transposed {
                [bounds, feature(image), pixel(image)]
            } else {
                [bounds, pixel(image), feature(image)]
            }
        }
    };
    let right = match (quantization, &tables[..]) {
        (Some(quantization), [Table { matrix: scales, .. }]) => format!(
            "const Quantized<{}, Index> rhs = {{{{}}, {}, {}, {}, {}}};\n",
            quantization.bits,
            start(rhs.operand, &rhs.offset),
            start(scales.operand, &scales.offset),
            rhs.columns.element.code(),
            scales.columns.element.code()
        ),
        _ => declared("rhs", tiling.rhs, start(rhs.operand, &rhs.offset), matrix(columns, &rhs.columns, &rhs.rows)),
    };
    declared("lhs", tiling.lhs, start(lhs.operand(), lhs.offset()), left) + &right
}

/// Returns the coordinates of position `at` of a matrix's axis.
fn along(extent: &Size, stride @ Stride { panel, element }: &Stride) -> String {
    let (panel, element) = (panel.code(), element.code());
    match stride.is_even() {
        // Such an axis has any stride, and even a copy of no bytes needs an aligned address.
        _ if extent.is(1) => "return {0, 0, 0};\n".into(),
        true => format!("return {{at * ({element}), 0, 0}};\n"),
        false => {
            format!("return {{quotient(at, {PANEL}) * ({panel}) + remainder(at, {PANEL}) * ({element}), 0, 0}};\n")
        }
    }
}

/// Returns the coordinates of the corner of the window of output pixel `at`.
fn pixel(image @ Im2col { down, across, .. }: &Im2col) -> String {
    let (height, width) = (down.output_size.code(), across.output_size.code());
    format!(
        "const Index line = quotient(at, {width});\n\
         const Index y = remainder(line, {height}) * {} - ({}), x = remainder(at, {width}) * {} - ({});\n{}",
        down.stride,
        down.padding,
        across.stride,
        across.padding,
        placed(image, &format!("quotient(line, {height}) * ({})", image.images.stride.code())),
    )
}

/// Returns the coordinates of feature `at` within a window.
fn feature(image @ Im2col { down, across, channels, .. }: &Im2col) -> String {
    assert!(image.is_channels_last, "a pack of features must be one of channels");
    let (count, columns) = (channels.size.code(), across.kernel_size);
    format!(
        "const Index within = quotient(at, {count});\n\
         const Index y = quotient(within, {columns}) * {}, x = remainder(within, {columns}) * {};\n{}",
        down.dilation,
        across.dilation,
        placed(image, &format!("remainder(at, {count}) * ({})", channels.stride.code())),
    )
}

fn placed(image: &Im2col, offset: &str) -> String {
    format!("return {{{offset} + y * ({}) + x * ({}), y, x}};\n", image.rows.stride.code(), image.columns.stride.code())
}

/// Declares `epilogue`, which takes an array of `Results`.
fn epilogue(nest: &LoopNest, tiling: Blocks) -> String {
    let (lanes, row_axis) = (Lanes { nest, packs: Some(tiling.results) }, nest.axes.len() - 2);
    let at = |slot: &str| {
        let place =
            format!("const Index i{row_axis} = results[{slot}].row, i{} = results[{slot}].column;\n", row_axis + 1);
        place + &lanes.count()
    };
    let for_each_slot = |work: &str| {
        let inside = format!("if (!results[slot].is_live) break;\n{}{work}", at("slot"));
        braced("UNROLL for (int slot = 0; slot < SLOTS; slot++)", &inside)
    };
    // A pack that is the same for all slots, such as a bias, is loaded once.
    let loads = (0..nest.exprs.len()).filter_map(|expr| Some((expr, lanes.packed_load(expr)?)));
    let (streamed, common): (Vec<_>, Vec<_>) = loads.partition(|(_, load)| nest.varies_in_both_directions(load));
    let mut ahead = lanes.preloads(&Vec::from_iter(streamed.iter().map(|&(expr, _)| expr)), "SLOTS");
    let mut body = format!(
        "constexpr int SLOTS = sizeof(results) / sizeof(results[0]);\nif (!results[0].is_live) return;\n{}",
        at("0")
    );
    for (expr, load) in common {
        let _ = writeln!(body, "const auto in{expr} = {};", lanes.load(load));
        ahead.packs.push((expr, format!("in{expr}")));
    }
    if !streamed.is_empty() {
        body += &(ahead.declarations + &for_each_slot(&ahead.loads));
    }
    let sums = format!("const auto sums = *as_pack<{}>(results[slot].sums);\n", lanes.width());
    body += &for_each_slot(&(sums + &lanes.statements(&ahead.packs, &[], &Vec::from_iter(&nest.stores))));
    format!("{};\n", braced("const auto epilogue = [=](const auto& results)", &body).trim_end())
}
