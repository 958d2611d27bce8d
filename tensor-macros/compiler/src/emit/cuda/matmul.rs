//! A matmul's kernel: the tiled template, with lambdas that read its operands and store its sums.

use super::scalar::Statements;
use super::syntax::{Body, THREADS, WARP, braced};
use crate::emit::unflatten;
use crate::graph::layout::PANEL;
use crate::kernel::{Im2col, Lhs, LoopNest, Matmul, Matrix, Stride};
use crate::size::Size;
use tensor_abi::cuda::TILE_PADDING;

/// A block takes a square tile of that `side`, and `tile_k` of K at a time.
pub(super) fn tiles(
    Matmul { k, piece, lhs, rhs }: &Matmul,
    nest: &LoopNest,
    side: i64,
    tile_k: i64,
    has_thin_path: bool,
) -> Body {
    let (batch, [rows, columns]) = nest.matmul_axes();
    let (down, across) = (rows.quotient_up(side), columns.quotient_up(side));

    // Neighbouring channels lie together in an image, so features are visited with their channels fastest.
    let (mut row, mut term) = ("row".to_string(), piece.map_or("k".into(), |piece| format!("({piece} * i0 + k)")));
    let (left, terms_are_adjacent) = match lhs {
        Lhs::Matrix(matrix) => (format!("return {};\n", element(matrix, &row, &term)), matrix.columns.element.is(1)),
        Lhs::Im2col(image) => {
            let (pixel, feature) = if image.is_transposed { (&term, &mut row) } else { (&row, &mut term) };
            let (read, channels, area) =
                (patch(image, pixel, feature), image.channels.size.code(), image.kernel_area());
            *feature = format!("(remainder({feature}, {channels}) * {area} + quotient({feature}, {channels}))");
            (read, !image.is_transposed)
        }
    };
    let length = match piece {
        Some(piece) => format!("minimum<Index>({piece}, {} - {piece} * i0)", k.code()),
        None => format!("Index({})", k.code()),
    };
    let epilogue = format!("const Index i{} = {row};\n", batch.len())
        + &Statements::new(nest).finish(&nest.stores.iter().collect::<Vec<_>>());
    let [lhs_is_along, rhs_is_along] =
        [terms_are_adjacent, rhs.rows.element.is(1)].map(|is_along| is_along && !k.is(1));
    let mut work = format!(
        "const Extent<Index> rows = {{{side} * quotient(remainder(block, each), {across}), {}}};\n\
         const Extent<Index> columns = {{{side} * remainder(block, {across}), {}}};\n\
         multiply<{side}, {tile_k}, {lhs_is_along}, {rhs_is_along}>((float*)shared, rows, columns, {length}, lhs, rhs, epilogue);\n",
        rows.code(),
        columns.code(),
        across = across.code(),
    );
    let tiles = down * across;
    let (mut each, mut most) = (tiles.code(), tiles.bound());
    if has_thin_path {
        // A block's columns each have a warp, or one thread of each warp.
        let width = if rhs_is_along { THREADS / WARP } else { WARP };
        let (strips, is_thin) = (columns.quotient_up(width), format!("{} <= THIN_ROWS", rows.code()));
        let thin = format!(
            "const Extent<Index> columns = {{{width} * remainder(block, each), {}}};\n\
             multiply_thin<{rhs_is_along}>((float*)shared, Index({}), columns, {length}, lhs, rhs, epilogue);\nreturn;\n",
            columns.code(),
            rows.code()
        );
        work.insert_str(0, &braced(&format!("if ({is_thin})"), &thin));
        (each, most) = (format!("{is_thin} ? {} : {each}", strips.code()), most.max(strips.bound()));
    }
    let code = format!(
        "const Index block = blockIdx.x, each = {each};\nif (block >= each * ({})) return;\n{}\
         {};\n\
         const auto rhs = [=](Index column, Index k) -> float {{ return {}; }};\n\
         {};\n{work}",
        Size::product(batch).code(),
        unflatten("const Index", nest, "quotient(block, each)", &(0..batch.len()).collect::<Vec<_>>()),
        braced("const auto lhs = [=](Index row, Index k)", &left).trim_end(),
        element(rhs, &term, "column"),
        braced(&format!("const auto epilogue = [=](Index row, Index i{}, float sum)", batch.len() + 1), &epilogue)
            .trim_end(),
    );
    Body { code, blocks: Size::product(batch).bound() * most, shared_bytes: 8 * tile_k * (side + TILE_PADDING as i64) }
}

fn element(matrix: &Matrix, row: &str, column: &str) -> String {
    let times = |index: String, stride: &Size| match stride.as_constant() {
        Some(1) => index,
        Some(constant) => format!("{index} * {constant}"),
        None => format!("{index} * ({})", stride.code()),
    };
    let offset = |index: &str, stride @ Stride { panel, element }: &Stride| match stride.is_even() {
        true => times(index.into(), element),
        false => format!(
            "{} + {}",
            times(format!("quotient({index}, {PANEL})"), panel),
            times(format!("remainder({index}, {PANEL})"), element)
        ),
    };
    let start = if matrix.offset.is(0) { String::new() } else { matrix.offset.code() + " + " };
    format!("p{}[{start}{} + {}]", matrix.operand, offset(row, &matrix.rows), offset(column, &matrix.columns))
}

/// Statements that return one element. Here `feature` counts the window's rows, then its columns, then channels.
fn patch(image @ Im2col { operand, down, across, .. }: &Im2col, pixel: &str, feature: &str) -> String {
    let [image_stride, row_stride, column_stride, channel_stride] = image.extents().map(|extent| extent.stride.code());
    let (height, width, channels) = (down.output_size.code(), across.output_size.code(), image.channels.size.code());
    format!(
        "const Index line = quotient({pixel}, {width}), within = quotient({feature}, {channels});\n\
         const Index y = remainder(line, {height}) * {} + quotient(within, {kernel_width}) * {} - ({});\n\
         const Index x = remainder({pixel}, {width}) * {} + remainder(within, {kernel_width}) * {} - ({});\n\
         if (y < 0 || y >= {} || x < 0 || x >= {}) return 0.0f;\n\
         const Index corner = {} + quotient(line, {height}) * ({image_stride}) + remainder({feature}, {channels}) * ({channel_stride});\n\
         return p{operand}[corner + y * ({row_stride}) + x * ({column_stride})];\n",
        down.stride,
        down.dilation,
        down.padding,
        across.stride,
        across.dilation,
        across.padding,
        image.rows.size.code(),
        image.columns.size.code(),
        image.offset.code(),
        kernel_width = across.kernel_size,
    )
}
