//! A matmul's kernel: a description for the shared routine, and an epilogue for it to call.

use super::instruction::{pointer, unsigned};
use super::scopes::{Scopes, declarations};
use super::sharing::{OWN_NUMBER, READ_NUMBERS, size};
use super::syntax::{declaration, dispatch, routine, unsafe_block};
use crate::HashSet;
use crate::emit::{indented, unflatten};
use crate::graph::WindowAxis;
use crate::graph::layout::PANEL;
use crate::kernel::lanes::{LaneStride, lane_stride};
use crate::kernel::{Access, Extent, Im2col, Lhs, LoopNest, Matmul, Matrix, Simd, Stride, Uses};
use crate::size::Size;
use tensor_abi::{GROUP, Quantization};

/// The routine of the epilogue. A matmul that is compiled for its own sizes is part of that.
pub(super) fn routines(matmul: &Matmul, epilogue: &LoopNest, tiling: Simd) -> String {
    let (batch, [m, _]) = epilogue.matmul_axes();
    let mut scopes = Scopes::new(epilogue, tiling.vector_axis);
    scopes.line(&batch_indices(epilogue, "block.batch"));
    scopes.open(&format!("for i{} in block.rows.clone() {{", batch.len()), (2 << batch.len()) - 1, "}");
    scopes.open_sweep("block.columns.start", "block.columns.end");
    scopes.store(&epilogue.stores.iter().collect::<Vec<_>>());
    let stores = routine("block", "Block", &format!("let call = &block.call;\n{}", scopes.finish()));

    let user = if tiling.is_specialized {
        routine("call", "Call", &format!("{}matmul.run_small::<V, Self, {m}>(call);\n", description(matmul, epilogue)))
    } else {
        let footprint = if tiling.prefetches { indented(&footprint(epilogue)) } else { String::new() };
        format!(
            "static EPILOGUE_{OWN_NUMBER}: Epilogue = Epilogue {{ code: {}, footprint: |call, batch, rows, columns, queue| {{\n{footprint}}} }};\n",
            dispatch(OWN_NUMBER, tiling.is_interleaved)
        )
    };
    declaration() + &user + &stores
}

/// The statements that hand a matmul to the shared routine.
pub(super) fn launch(matmul: &Matmul, epilogue: &LoopNest) -> String {
    let batches = match matmul.quantization {
        Some(_) => String::new(),
        None => format!("|call: &Call, batch: isize| {{\n{}}}, ", indented(&one_batch(matmul, epilogue))),
    };
    format!("{}matmul.run(call, {batches}&EPILOGUE_{OWN_NUMBER});\n", description(matmul, epilogue))
}

/// Declares `matmul`.
fn description(matmul: &Matmul, epilogue: &LoopNest) -> String {
    let mut uses = Uses::of_sizes(&epilogue.axes);
    uses.add_matmul(matmul);
    let literal = matmul
        .quantization
        .map_or_else(|| of_floats(matmul, epilogue), |quantization| of_codes(matmul, epilogue, quantization));
    declarations(&uses, &epilogue.operands) + &literal
}

fn of_floats(matmul: &Matmul, epilogue: &LoopNest) -> String {
    let (batch, [m, n]) = epilogue.matmul_axes();
    format!(
        "let matmul = Matmul {{\n    batches: {},\n    m: {},\n    k: {},\n    n: {},\n    lhs: {},\n    \
         rhs: Rhs::{:?}({}),\n    rhs_padded: {},\n    may_round: {},\n}};\n",
        unsigned(&Size::product(batch).code()),
        unsigned(&m.code()),
        unsigned(&matmul.k_of_a_batch().code()),
        unsigned(&n.code()),
        match &matmul.lhs {
            Lhs::Matrix(lhs) => format!("Lhs::Matrix({})", matrix(lhs)),
            Lhs::Im2col(lhs) => format!("Lhs::Im2col({})", im2col(lhs)),
        },
        epilogue.operands[matmul.rhs.operand],
        matrix(&matmul.rhs),
        matmul.rhs.is_padded,
        matmul.may_round,
    )
}

/// The pass that makes such a matmul gives it dense operands on the left, and whole panels on the right.
fn of_codes(Matmul { k, lhs, rhs, tables, .. }: &Matmul, epilogue: &LoopNest, quantization: Quantization) -> String {
    let (start, panel) =
        (|matrix: &Matrix| pointer(matrix.operand, &matrix.offset), |matrix: &Matrix| matrix.columns.panel.code());
    let mut fields =
        Vec::from_iter(["m", "n"].into_iter().zip(epilogue.axes.iter().map(|size| unsigned(&size.code()))));
    fields.extend([("codes", start(rhs)), ("codes_stride", panel(rhs))]);
    let name = match (lhs, &tables[..]) {
        (Lhs::Matrix(lhs), [scales, lhs_scales, corrections]) => {
            fields
                .extend([("bits", quantization.bits.to_string()), ("groups", (k.bound() / GROUP as i64).to_string())]);
            fields.extend([("scales", start(&scales.matrix)), ("scales_stride", panel(&scales.matrix))]);
            fields.extend([
                ("lhs", start(lhs)),
                ("lhs_scales", start(&lhs_scales.matrix)),
                ("corrections", start(&corrections.matrix)),
            ]);
            "GroupedMatmul"
        }
        (Lhs::Im2col(image), [sums]) => {
            fields.extend([("filter_sums", start(&sums.matrix)), ("image", pointer(image.operand, &image.offset))]);
            fields.extend([("image_stride", image.images.stride.code()), ("channels", image.channels.size.code())]);
            fields.extend([
                ("down", window_axis(&image.rows, &image.down)),
                ("across", window_axis(&image.columns, &image.across)),
            ]);
            "FilterMatmul"
        }
        _ => unreachable!("the CPU multiplies codes by bytes"),
    };
    let fields: String = fields.iter().map(|(field, value)| format!("    {field}: {value},\n")).collect();
    format!("let matmul = {name} {{\n{fields}}};\n")
}

/// The `MatmulBounds` that size the shared routine's scratch.
pub(super) fn bounds(matmul: &Matmul, epilogue: &LoopNest) -> String {
    let (_, [m, n]) = epilogue.matmul_axes();
    let kernel_area = if let Lhs::Im2col(image) = &matmul.lhs { image.kernel_area() } else { 0 };
    let (m, k, n) = (m.bound(), matmul.k_of_a_batch().bound(), n.bound());
    format!("MatmulBounds {{ m: {m}, k: {k}, n: {n}, kernel_area: {kernel_area}, may_round: {} }}", matmul.may_round)
}

fn batch_indices(epilogue: &LoopNest, flat: &str) -> String {
    unflatten("let", &epilogue.axes, flat, &(0..epilogue.axes.len() - 2).collect::<Vec<_>>())
}

/// The statements of a closure that gives a batch's offsets, and its part of K.
fn one_batch(matmul: &Matmul, epilogue: &LoopNest) -> String {
    let [lhs, rhs] = [matmul.lhs.offset(), &matmul.rhs.offset].map(|offset| offset - first_offset(offset));
    let uses = Uses::of_sizes(epilogue.matmul_axes().0.iter().skip(1).chain([&lhs, &rhs, &matmul.k]));
    let k = matmul.k.code();
    let k = matmul
        .piece
        .map_or(format!("0..{k}"), |piece| format!("{piece} * i0..isize::min({piece} * i0 + {piece}, {k})"));
    let batch = format!("Batch {{ lhs_offset: {}, rhs_offset: {}, k: {k} }}\n", lhs.code(), rhs.code());
    declarations(&uses, &epilogue.operands) + &batch_indices(epilogue, "batch") + &batch
}

/// The statements of a closure that queues the lines which the epilogue touches for a block.
fn footprint(epilogue: &LoopNest) -> String {
    let (row, column) = (epilogue.axes.len() - 2, epilogue.axes.len() - 1);
    let (mut lines, mut seen) = (String::new(), HashSet::default());
    let mut uses = Uses::of_sizes(epilogue.axes[..row].iter().skip(1));
    for access @ Access { operand, address } in epilogue.accesses().filter(|&access| seen.insert(access)) {
        // An address that looks up indices would read them.
        let looks_up = !Uses::of_sizes([address]).operands.is_empty();
        if looks_up || lane_stride(epilogue, address, column) != LaneStride::Consecutive {
            continue;
        }
        let first = format!("p{operand}.wrapping_offset({})", size(address));
        lines += &match address.stride(row) {
            Some(stride) if stride.is(0) => continue,
            Some(stride) => {
                format!(
                    "let i{row} = rows.start; queue.push_strided({first}, {}, rows.len());\n",
                    unsigned(&size(&stride))
                )
            }
            None => format!("for i{row} in rows.clone() {{ queue.push({first}, 1); }}\n"),
        };
        uses.add_access(access);
    }
    if lines.is_empty() {
        return lines;
    }
    let code = format!(
        "{}{READ_NUMBERS}{}let mut i{column} = columns.start;\nwhile i{column} < columns.end {{\n{}    i{column} += {PANEL};\n}}\n",
        declarations(&uses, &epilogue.operands),
        batch_indices(epilogue, "batch"),
        indented(&lines)
    );
    unsafe_block(&code)
}

fn first_offset(offset: &Size) -> Size {
    offset.substitute(&|_| Some(Size::ZERO))
}

fn matrix(matrix: &Matrix) -> String {
    let stride = |stride: &Stride| format!("Stride::new({}, {})", stride.panel.code(), stride.element.code());
    let data = pointer(matrix.operand, &first_offset(&matrix.offset));
    format!("Matrix {{ data: {data}, rows: {}, columns: {} }}", stride(&matrix.rows), stride(&matrix.columns))
}

fn im2col(image: &Im2col) -> String {
    format!(
        "Im2col {{\n        data: {},\n        image_stride: {},\n        channel_stride: {},\n        \
         down: {},\n        across: {},\n        transposed: {},\n    }}",
        pointer(image.operand, &first_offset(&image.offset)),
        image.images.stride.code(),
        image.channels.stride.code(),
        window_axis(&image.rows, &image.down),
        window_axis(&image.columns, &image.across),
        image.is_transposed
    )
}

fn window_axis(
    input: &Extent,
    WindowAxis { output_size, kernel_size, stride, dilation, padding }: &WindowAxis,
) -> String {
    format!(
        "WindowAxis {{ input_size: {}, pitch: {}, output_size: {}, kernel_size: {kernel_size}, stride: {stride}, \
             dilation: {dilation}, padding: {padding} }}",
        input.size.code(),
        input.stride.code(),
        output_size.code()
    )
}
