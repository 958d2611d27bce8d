//! A product's kernel: the tiled template, with lambdas that read its operands and store its sums.

use super::scalar::Statements;
use super::{Body, braced};
use crate::emit::access::unflatten;
use crate::layout::PANEL;
use crate::plan::{Formula, Left, Matrix, Patches, Product, Stride};
use crate::size::Size;

/// The side of a block's square tile, and how much of the depth it takes at a time.
const TILES: [(i64, i64); 4] = [(128, 8), (64, 16), (32, 32), (16, 64)];
/// About as many as a large GPU has multiprocessors. A smaller tile is chosen to reach it.
const ENOUGH_BLOCKS: i64 = 96;
/// The largest tile repeats its epilogue 64 times in each thread.
const LIGHT_EPILOGUE: i64 = 48;
/// The floats after each row of a tile in shared memory, as in the template.
const SHARED_PADDING: i64 = 8;
/// A call with so few rows takes the template's thin path, unless its matrix is too small to repay the code.
const THIN_ROWS: i64 = 4;
const SMALLEST_THIN_MATRIX: i64 = 2048;

pub(super) fn body(formula: &Formula, Product { depth, run, lhs, rhs }: &Product) -> Body {
    let (batch, [rows, columns]) = formula.product_axes();
    let blocks = |side: i64| Size::product(batch) * rows.quotient_up(side) * columns.quotient_up(side);
    let suits = |&(side, _): &(i64, i64)| {
        blocks(side).bound() >= ENOUGH_BLOCKS
            && rows.bound().min(columns.bound()) > side / 2
            && (side < TILES[0].0 || formula.point_cost() <= LIGHT_EPILOGUE)
    };
    let (side, step) = TILES.into_iter().find(suits).unwrap_or(TILES[TILES.len() - 1]);
    let (down, across) = (rows.quotient_up(side), columns.quotient_up(side));

    // Neighbouring channels lie together in an image, so features are visited with their channels fastest.
    let (mut row, mut own_step) = ("row".to_string(), run.map_or("step".into(), |run| format!("({run} * i0 + step)")));
    let (left, steps_are_adjacent) = match lhs {
        Left::Matrix(own) => (format!("return {};\n", element(own, [&row, &own_step])), own.columns.element.is(1)),
        Left::Patches(own) => {
            let (pixel, feature) = if own.transposed { (&own_step, &mut row) } else { (&row, &mut own_step) };
            let (read, channels, taps) =
                (patch(own, pixel, feature), own.channels.code(), own.slides[0].taps * own.slides[1].taps);
            *feature = format!("(remainder({feature}, {channels}) * {taps} + quotient({feature}, {channels}))");
            (read, !own.transposed)
        }
    };
    let length = match run {
        Some(run) => format!("minimum<Index>({run}, {} - {run} * i0)", depth.code()),
        None => format!("Index({})", depth.code()),
    };
    let epilogue = format!("const Index i{} = {row};\n", batch.len())
        + &Statements::new(formula).finish(&formula.stores.iter().collect::<Vec<_>>());
    let [lhs_is_along, rhs_is_along] =
        [steps_are_adjacent, rhs.rows.element.is(1)].map(|is_along| is_along && !depth.is(1));
    let mut work = format!(
        "const Extent<Index> rows = {{{side} * quotient(remainder(block, each), {across}), {}}};\n\
         const Extent<Index> columns = {{{side} * remainder(block, {across}), {}}};\n\
         multiply<{side}, {step}, {lhs_is_along}, {rhs_is_along}>(shared, rows, columns, {length}, lhs, rhs, epilogue);\n",
        rows.code(),
        columns.code(),
        across = across.code(),
    );
    let tiles = down * across;
    let (mut each, mut most) = (tiles.code(), tiles.bound());
    if matches!(lhs, Left::Matrix(_))
        && rows.range().0 <= THIN_ROWS
        && (depth * columns).bound() >= SMALLEST_THIN_MATRIX
    {
        // The columns of a block, as in the template.
        let width = if rhs_is_along { 8 } else { 32 };
        let (strips, is_thin) = (columns.quotient_up(width), format!("{} <= THIN_ROWS", rows.code()));
        let thin = format!(
            "const Extent<Index> columns = {{{width} * remainder(block, each), {}}};\n\
             multiply_thin<{rhs_is_along}>(shared, Index({}), columns, {length}, lhs, rhs, epilogue);\nreturn;\n",
            columns.code(),
            rows.code()
        );
        work.insert_str(0, &braced(&format!("if ({is_thin})"), &thin));
        (each, most) = (format!("{is_thin} ? {} : {each}", strips.code()), most.max(strips.bound()));
    }
    let code = format!(
        "const Index block = blockIdx.x, each = {each};\nif (block >= each * ({})) return;\n{}\
         {};\n\
         const auto rhs = [=](Index column, Index step) -> float {{ return {}; }};\n\
         {};\n{work}",
        Size::product(batch).code(),
        unflatten("const Index", formula, "quotient(block, each)", &(0..batch.len()).collect::<Vec<_>>()),
        braced("const auto lhs = [=](Index row, Index step)", &left).trim_end(),
        element(rhs, [&own_step, "column"]),
        braced(&format!("const auto epilogue = [=](Index row, Index i{}, float sum)", batch.len() + 1), &epilogue)
            .trim_end(),
    );
    Body { code, blocks: Size::product(batch).bound() * most, shared_floats: 2 * step * (side + SHARED_PADDING) }
}

fn element(matrix: &Matrix, [row, column]: [&str; 2]) -> String {
    let times = |index: String, stride: &Size| match stride.as_constant() {
        Some(1) => index,
        Some(constant) => format!("{index} * {constant}"),
        None => format!("{index} * ({})", stride.code()),
    };
    let offset = |index: &str, Stride { panel, element }: &Stride| match *panel == element * PANEL {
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

/// Statements that return one element. Here `feature` counts rows of taps, then taps, then channels.
fn patch(
    Patches { operand, offset, strides, sizes, channels, slides, .. }: &Patches,
    pixel: &str,
    feature: &str,
) -> String {
    let [down, across] = slides;
    let [image_stride, row_stride, column_stride, channel_stride] = strides.each_ref().map(Size::code);
    let (height, width, channels) = (down.outputs.code(), across.outputs.code(), channels.code());
    format!(
        "const Index line = quotient({pixel}, {width}), tap = quotient({feature}, {channels});\n\
         const Index y = remainder(line, {height}) * {} + quotient(tap, {taps}) * {} - ({});\n\
         const Index x = remainder({pixel}, {width}) * {} + remainder(tap, {taps}) * {} - ({});\n\
         if (y < 0 || y >= {} || x < 0 || x >= {}) return 0.0f;\n\
         const Index corner = {} + quotient(line, {height}) * ({image_stride}) + remainder({feature}, {channels}) * ({channel_stride});\n\
         return p{operand}[corner + y * ({row_stride}) + x * ({column_stride})];\n",
        down.step,
        down.dilation,
        down.padding,
        across.step,
        across.dilation,
        across.padding,
        sizes[0].code(),
        sizes[1].code(),
        offset.code(),
        taps = across.taps,
    )
}
