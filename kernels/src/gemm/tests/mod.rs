mod locality;
mod rounding;

use super::*;
use crate::call::Place;
use crate::dispatch::{Dispatch, Isa, Routine};
use crate::lanes::{Bf16, Stored};
use crate::scratch::Scratch;
use crate::scratch::tests::Fenced;
use crate::simd::Vector;
use std::ops::Range;
use tensor_abi::PANEL;

/// Stores each block in operand 0, whose sizes are the call's dimensions.
struct Store;

impl Routine<Block> for Store {
    #[inline(always)]
    unsafe fn run<V: Vector>(block: &Block) {
        unsafe {
            let (target, rows, columns) = (block.call.operand::<f32>(0), block.call.dim(0), block.call.dim(1));
            for row in block.rows.clone() {
                for column in block.columns.clone().step_by(V::LANES) {
                    let count = V::LANES.min((block.columns.end - column) as usize);
                    let place = target.offset((block.batch * rows + row) * columns + column);
                    // Added, so that a block delivered twice shows.
                    let sum = block.load::<V>(row, column) + crate::lanes::load(place, count);
                    crate::lanes::store(sum, place, count);
                }
            }
        }
    }
}

static STORE: Epilogue = Epilogue {
    code: Dispatch::of::<Store>(),
    footprint: |_, _, rows, _, queue| queue.push(std::ptr::null::<f32>(), PANEL * rows.len()),
};

#[derive(Clone, Copy, Debug)]
enum Form {
    RowMajor,
    ColumnMajor,
    /// Rows 1024 floats apart, which crowd a cache.
    Crowded,
    ColumnPanels,
    RowPanels,
    EveryOther,
}

/// Small whole numbers, whose sums are exact in any order, with NaN between and around them.
fn operand(form: Form, rows: usize, columns: usize, seed: usize) -> (Vec<f32>, Matrix) {
    let even = Stride::even;
    let (row_stride, column_stride) = match form {
        Form::RowMajor => (even(columns), even(1)),
        Form::ColumnMajor => (even(1), even(rows)),
        Form::Crowded => (even(columns.next_multiple_of(1024)), even(1)),
        Form::ColumnPanels => (even(PANEL), Stride { panel: rows * PANEL, element: 1 }),
        Form::RowPanels => (Stride { panel: columns * PANEL, element: 1 }, even(PANEL)),
        Form::EveryOther => (even(2 * columns), even(2)),
    };
    let mut data = vec![f32::NAN; row_stride.offset(rows - 1) + column_stride.offset(columns - 1) + 1];
    if matches!(form, Form::ColumnPanels) {
        data.resize(data.len().next_multiple_of(PANEL), f32::NAN);
    }
    for row in 0..rows {
        for column in 0..columns {
            data[row_stride.offset(row) + column_stride.offset(column)] = element(row, column, seed);
        }
    }
    let matrix = Matrix { data: data.as_ptr(), rows: row_stride, columns: column_stride };
    (data, matrix)
}

fn element(row: usize, column: usize, seed: usize) -> f32 {
    ((row * 31 + column * 17 + row * column + seed) % 13) as f32 - 6.0
}

fn check([batches, rows, k, columns]: [usize; 4], forms: [Form; 2], threads: usize) {
    let ((_lhs_data, lhs), (rhs_data, rhs)) = (operand(forms[0], rows, k, 0), operand(forms[1], k, columns, 5));
    let (lhs, rhs_padded) = (Lhs::Matrix(lhs), matches!(forms[1], Form::ColumnPanels));
    let halves: Vec<Bf16> = rhs_data.iter().map(|number| Bf16::from_lane(number.to_bits())).collect();
    let halved = Matrix { data: halves.as_ptr(), rows: rhs.rows, columns: rhs.columns };
    let expected = sums([rows, columns], 0..k, |row, step| element(row, step, 0)).repeat(batches);
    for (rhs, name) in [(Rhs::F32(rhs), "f32"), (Rhs::Bf16(halved), "bf16")] {
        let matmul = Matmul { batches, m: rows, k, n: columns, lhs, rhs, rhs_padded, may_round: false };
        compare(matmul, 0..k, &expected, threads, &format!("{forms:?} of {name}"));
    }
}

/// `along` gives each axis's input size, kernel size, stride, dilation and padding.
fn check_im2col(sizes: [usize; 3], along: [[isize; 5]; 2], threads: usize) {
    check_spoilt_im2col(sizes, along, threads, &[], None);
}

/// `spoilt` are places in the image, and what they hold instead. A weight's gradient sums only `some_pixels`.
fn check_spoilt_im2col(
    [images, channels, columns]: [usize; 3],
    along: [[isize; 5]; 2],
    threads: usize,
    spoilt: &[(usize, f32)],
    some_pixels: Option<Range<usize>>,
) {
    let (height, width, count) = (along[0][0], along[1][0], channels as isize);
    for [channel_stride, row_stride, column_stride] in [[1, width * count, count], [height * width, width, 1]] {
        let mut data: Vec<f32> =
            (0..images * channels * (height * width) as usize).map(|at| element(at / 7, at % 7, 0)).collect();
        spoilt.iter().for_each(|&(at, value)| data[at] = value);
        let [down, across] = [(along[0], row_stride), (along[1], column_stride)].map(|(numbers, pitch)| {
            let [input_size, kernel_size, stride, dilation, padding] = numbers;
            let output_size = (input_size + 2 * padding - (kernel_size - 1) * dilation - 1) / stride + 1;
            WindowAxis { input_size, pitch, output_size, kernel_size, stride, dilation, padding }
        });
        let image_stride = count * height * width;
        let patch = |pixel: usize, feature: usize| {
            let (pixel, feature) = (pixel as isize, feature as isize);
            let position = |window: WindowAxis, output: isize, element: isize| {
                let at = output % window.output_size * window.stride + element % window.kernel_size * window.dilation
                    - window.padding;
                (0..window.input_size).contains(&at).then_some(at * window.pitch)
            };
            let corner = pixel / (down.output_size * across.output_size) * image_stride
                + feature / (down.kernel_size * across.kernel_size) * channel_stride;
            let within = position(down, pixel / across.output_size, feature / across.kernel_size)
                .zip(position(across, pixel, feature));
            within.map_or(0.0, |(row, column)| data[(corner + row + column) as usize])
        };
        let (pixels, features) = (
            images * (down.output_size * across.output_size) as usize,
            channels * (down.kernel_size * across.kernel_size) as usize,
        );
        let in_place = (channel_stride == 1).then_some((false, Form::ColumnPanels));
        for (transposed, form) in [(false, Form::RowPanels), (true, Form::RowMajor)].into_iter().chain(in_place) {
            let (rows, k) = if transposed { (features, pixels) } else { (pixels, features) };
            let im2col = Im2col { data: data.as_ptr(), image_stride, channel_stride, down, across, transposed };
            let (_rhs_data, rhs) = operand(form, k, columns, 5);
            let rhs_padded = matches!(form, Form::ColumnPanels);
            let steps = some_pixels.clone().filter(|_| transposed).unwrap_or(0..k);
            let (lhs, rhs) = (Lhs::Im2col(im2col), Rhs::F32(rhs));
            let matmul =
                Matmul { batches: 1, m: rows, k: steps.len(), n: columns, lhs, rhs, rhs_padded, may_round: false };
            let lhs = |row, step| if transposed { patch(step, row) } else { patch(row, step) };
            compare(matmul, steps.clone(), &sums([rows, columns], steps, lhs), threads, &format!("{im2col:?}"));
        }
    }
}

fn sums([rows, columns]: [usize; 2], steps: Range<usize>, lhs: impl Fn(usize, usize) -> f32) -> Vec<f32> {
    let sum = |at: usize| steps.clone().map(|step| lhs(at / columns, step) * element(step, at % columns, 5)).sum();
    (0..rows * columns).map(sum).collect()
}

/// The blocked and the streaming routine must be exact. Winograd's, wherever it fits, must be close, and the same on one thread.
fn compare(matmul: Matmul, steps: Range<usize>, expected: &[f32], threads: usize, forms: &str) {
    let Matmul { batches, m: rows, k, n: columns, .. } = matmul;
    let largest = expected.iter().filter(|sum| sum.is_finite()).fold(36.0, |most, sum| sum.abs().max(most));
    let is_within = |result: &[f32], error: f32| {
        let is_close = |(a, b): (&f32, &f32)| a == b || (a - b).abs() <= error || (a.is_nan() && b.is_nan());
        result.iter().zip(expected).all(is_close)
    };
    for isa in Isa::available() {
        let what = format!("{batches} of {rows}x{k}x{columns}, {forms}, {threads} threads, {}", isa.name());
        let run = |routine, threads| run(routine, matmul, steps.clone(), (isa, threads), &what);
        assert!(is_within(&run(&blocked::BLOCKED, threads), 0.0), "wrong sums for {what}");
        if let Some(routine) = super::streamed::routine_for(&matmul) {
            assert!(is_within(&run(routine, threads), 0.0), "wrong streamed sums for {what}");
        }
        if let Some(routine) = winograd::routine_for(&matmul) {
            let result = run(routine, threads);
            assert!(is_within(&result, 4e-6 * largest), "wrong sums by Winograd for {what}");
            let bits = |sums: Vec<f32>| sums.into_iter().map(f32::to_bits);
            assert!(threads == 1 || bits(result).eq(bits(run(routine, 1))), "threads change bits for {what}");
        }
    }
}

fn run(
    routine: &Dispatch<Task>,
    matmul: Matmul,
    steps: Range<usize>,
    (isa, threads): (Isa, usize),
    what: &str,
) -> Vec<f32> {
    let mut memory = Fenced::new(matmul_scratch_bytes(&[matmul.bounds()]));
    let blocks = &table::BLOCKS;
    let result = run_threads(matmul, steps, (isa, threads), memory.scratch(), |call| unsafe {
        routine.run(isa, &Task { matmul, call, batches: BATCHES, epilogue: &STORE, blocks, part: None })
    });
    assert!(!memory.is_overrun(), "the scratch is overrun for {what}");
    result
}

/// Every batch sums over the steps that the call's last two dimensions give.
const BATCHES: Batches = |call, _| Batch { lhs_offset: 0, rhs_offset: 0, k: unsafe { call.dim(2)..call.dim(3) } };

/// Gives `work` each thread's call in turn, and returns what `STORE` wrote.
fn run_threads(
    matmul: Matmul,
    steps: Range<usize>,
    (isa, threads): (Isa, usize),
    scratch: Scratch,
    work: impl Fn(Call),
) -> Vec<f32> {
    let mut result = vec![0.0f32; matmul.batches * matmul.m * matmul.n];
    let (buffers, dims) = ([result.as_mut_ptr().cast::<u8>()], [matmul.m, matmul.n, steps.start, steps.end]);
    for thread in 0..threads {
        let (operands, call) = (&[Place { buffer: 0, offset: 0 }], Call::of_thread(thread, threads, isa, scratch));
        work(Call { buffers: buffers.as_ptr(), dims: &dims[..], operands, ..call });
    }
    result
}

/// Runs a matmul of 20 × 30 × 40 as generated code does, through the table, in scratch for `bounds`.
fn check_through_table(bounds: &[MatmulBounds], steps: Range<usize>) {
    let ((_lhs_data, lhs), (_rhs_data, rhs)) =
        (operand(Form::EveryOther, 20, 30, 0), operand(Form::ColumnMajor, 30, 40, 5));
    let matmul = Matmul {
        batches: 1,
        m: 20,
        k: 30,
        n: 40,
        lhs: Lhs::Matrix(lhs),
        rhs: Rhs::F32(rhs),
        rhs_padded: false,
        may_round: false,
    };
    let expected = sums([20, 40], steps.clone(), |row, step| element(row, step, 0));
    for isa in Isa::available() {
        let mut memory = Fenced::new(matmul_scratch_bytes(bounds));
        let work = |call| unsafe { matmul.run(&call, BATCHES, &STORE) };
        assert!(run_threads(matmul, steps.clone(), (isa, 2), memory.scratch(), work) == expected, "{}", isa.name());
        assert!(!memory.is_overrun());
    }
}

const TOO_FEW_ROWS: MatmulBounds = MatmulBounds { m: 16, k: 30, n: 40, kernel_area: 0, may_round: false };
const AMPLE: MatmulBounds = MatmulBounds { m: 100, k: 500, n: 70, kernel_area: 0, may_round: false };

#[test]
fn scratch_for_several_bounds_serves_a_matmul_below_the_largest() {
    check_through_table(&[TOO_FEW_ROWS, AMPLE, TOO_FEW_ROWS], 3..30);
}

#[test]
#[cfg(debug_assertions)]
#[should_panic = "the scratch is too small"]
fn scratch_for_smaller_bounds_is_refused() {
    check_through_table(&[TOO_FEW_ROWS], 0..30);
}

#[test]
#[cfg(debug_assertions)]
#[should_panic = "a batch sums over 0..31"]
fn a_batch_that_is_longer_than_k_is_refused() {
    check_through_table(&[AMPLE], 0..31);
}

#[test]
#[cfg(debug_assertions)]
#[should_panic = "the left operand has no stride of 1"]
fn the_microkernel_refuses_a_left_operand_without_a_unit_stride() {
    let (numbers, mut sums) = ([0.0; 2 * PANEL], [0.0; PANEL]);
    let lhs = Strided { first: numbers.as_ptr(), row_stride: 4, column_stride: 2 };
    let rhs = Panels { first: numbers.as_ptr(), panel_stride: 0, k_stride: PANEL };
    let target = Target { first: sums.as_mut_ptr(), pitch: PANEL, adds: false };
    unsafe { PanelMatmul { m: 1, k: 2, n: 1, lhs, rhs, target }.run(Isa::best()) };
}

/// As generated code inlines it.
struct Small<const ROWS: usize>;

impl<const ROWS: usize> Routine<(Matmul, Call)> for Small<ROWS> {
    #[inline(always)]
    unsafe fn run<V: Vector>((matmul, call): &(Matmul, Call)) {
        unsafe { matmul.run_small::<V, Store, ROWS>(call) }
    }
}

fn check_small<const ROWS: usize>(k: usize, columns: usize) {
    let (_lhs_data, lhs) = operand(Form::RowMajor, ROWS, k, 0);
    let (_rhs_data, rhs) = operand(Form::ColumnPanels, k, columns, 5);
    let (lhs, rhs) = (Lhs::Matrix(lhs), Rhs::F32(rhs));
    let matmul = Matmul { batches: 1, m: ROWS, k, n: columns, lhs, rhs, rhs_padded: true, may_round: false };
    let expected = sums([ROWS, columns], 0..k, |row, step| element(row, step, 0));
    for isa in Isa::available() {
        let mut result = vec![0.0f32; expected.len()];
        let (buffers, dims, scratch) =
            ([result.as_mut_ptr().cast::<u8>()], [ROWS, columns], Scratch::new(std::ptr::null_mut(), 0));
        let (buffers, operands) = (buffers.as_ptr(), &[Place { buffer: 0, offset: 0 }]);
        let call = Call { buffers, dims: &dims[..], operands, ..Call::of_thread(0, 1, isa, scratch) };
        unsafe { Dispatch::of::<Small<ROWS>>().run(isa, &(matmul, call)) };
        assert!(result == expected, "wrong sums for {ROWS}x{k}x{columns}, {}", isa.name());
    }
}

#[test]
fn matmuls_that_are_compiled_for_their_rows() {
    for k in [1, 2, 3, 4, 7, 8, 9, 33] {
        for columns in [1, 16, 17, 33, 49, 64, 65, 113] {
            check_small::<1>(k, columns);
            check_small::<2>(k, columns);
            check_small::<3>(k, columns);
        }
    }
}

#[test]
fn thin_matmuls_around_every_vector() {
    for (index, length) in [1, 3, 4, 5, 15, 16, 17, 31, 33].into_iter().enumerate() {
        check([1, 1 + index % 4, length, 9], [Form::RowMajor, Form::ColumnMajor], 1);
        check([1, 1 + index % 4, 16 + length, 3 + length], [Form::RowMajor, Form::RowPanels], 1);
        check([1, 1 + index % 4, 9, 64 + length], [Form::RowMajor, Form::RowMajor], 1);
        check([1, 1 + index % 4, 300 + length, 200 + 3 * length], [Form::RowMajor, Form::ColumnPanels], 2);
    }
}

#[test]
fn a_thin_matmul_may_start_inside_a_panel_of_k() {
    let ((_lhs_data, lhs), (_rhs_data, rhs)) = (operand(Form::RowMajor, 3, 60, 0), operand(Form::RowPanels, 60, 21, 5));
    let (lhs, rhs) = (Lhs::Matrix(lhs), Rhs::F32(rhs));
    for steps in [3..9, 5..60, 16..50] {
        let matmul = Matmul { batches: 1, m: 3, k: steps.len(), n: 21, lhs, rhs, rhs_padded: false, may_round: false };
        compare(matmul, steps.clone(), &sums([3, 21], steps, |row, step| element(row, step, 0)), 1, "panels of k");
    }
}

#[test]
fn up_to_eight_long_rows_meet_any_number_of_columns() {
    for (rows, columns) in [(5, 1), (7, 9), (8, 70)] {
        check([1, rows, 32 * rows + 3, columns], [Form::RowMajor, Form::ColumnMajor], 2);
    }
}

#[test]
fn up_to_sixteen_rows_stream_a_large_matrix() {
    for (rows, lhs) in [(5, Form::RowPanels), (7, Form::RowMajor), (10, Form::ColumnMajor), (16, Form::RowMajor)] {
        for rhs in [Form::RowMajor, Form::ColumnMajor, Form::ColumnPanels, Form::RowPanels] {
            check([1, rows, 290 + rows, 339 + rows], [lhs, rhs], 1 + rows % 2);
        }
    }
}

const FORMS: [Form; 6] =
    [Form::RowMajor, Form::ColumnMajor, Form::Crowded, Form::ColumnPanels, Form::RowPanels, Form::EveryOther];

#[test]
fn sizes_around_every_tile() {
    for rows in (1..=14).chain([17, 33]) {
        for columns in [1, 7, 16, 17, 32, 47, 48, 64, 65, 100] {
            check([1, rows, 9, columns], [Form::RowMajor, Form::ColumnPanels], 1);
            check([1, rows, 1 + rows % 5, columns], [Form::ColumnMajor, Form::RowMajor], 1);
        }
    }
}

#[test]
fn every_pair_of_layouts() {
    for lhs in FORMS {
        for rhs in FORMS {
            check([1, 37, 43, 50], [lhs, rhs], 2);
            check([1, 2, 19, 70], [lhs, rhs], 1);
        }
    }
}

#[test]
fn matmuls_larger_than_a_block() {
    check([1, 256, 401, 300], [Form::ColumnMajor, Form::RowPanels], 1);
    check([1, 150, 810, 530], [Form::RowMajor, Form::ColumnPanels], 1);
    check([1, 70, 403, 270], [Form::Crowded, Form::RowMajor], 1);
    for rhs in [Form::RowMajor, Form::ColumnMajor] {
        check([1, 3, 27, 4301], [Form::RowMajor, rhs], 2);
    }
    check([1, 5000, 3, 70], [Form::RowPanels, Form::ColumnMajor], 1);
}

#[test]
fn shallow_matmuls_take_several_strips_at_once() {
    for (k, columns) in [(2, 600), (16, 96), (24, 147), (100, 250), (256, 70)] {
        check([1, 77, k, columns], [Form::RowMajor, Form::ColumnPanels], 1);
        check([2, 29, k, columns], [Form::ColumnMajor, Form::RowMajor], 3);
    }
}

#[test]
fn threads_cover_each_result_once() {
    for threads in [2, 3, 4, 7, 16] {
        check([1, 100, 64, 130], [Form::RowMajor, Form::ColumnPanels], threads);
        check([5, 33, 64, 20], [Form::RowMajor, Form::ColumnMajor], threads);
        check([1, 1, 700, 333], [Form::RowMajor, Form::ColumnPanels], threads);
    }
    // Shares that are large enough to be stolen in parts, along each axis.
    for sizes in [[9, 40, 120, 50], [1, 700, 100, 33], [1, 20, 200, 650]] {
        check(sizes, [Form::RowMajor, Form::ColumnPanels], 2);
    }
}

#[test]
fn im2col_of_every_geometry() {
    let mut windows = Vec::new();
    for (kernel_size, stride, dilation) in [(1, 1, 1), (1, 2, 1), (2, 2, 1), (3, 1, 1), (3, 2, 1), (2, 1, 7), (3, 5, 2)]
    {
        windows.extend([-1, 0, 1, 4].map(|padding| [11, kernel_size, stride, dilation, padding]));
    }
    for (index, &down) in windows.iter().enumerate() {
        for shift in [0, 5, 13] {
            check_im2col(
                [2, [1, 3, 9][index % 3], 17],
                [down, windows[(index + shift) % windows.len()]],
                1 + index % 3,
            );
        }
    }
}

#[test]
fn im2col_larger_than_a_block() {
    check_im2col([3, 50, 18], [[19, 3, 1, 1, 1]; 2], 2);
    check_im2col([2, 3, 16], [[2, 2, 1, 1, 0], [1500, 3, 1, 1, 1]], 3);
    check_im2col([1, 2, 3], [[1, 1, 1, 1, 0], [1200, 901, 1, 1, 0]], 2);
    check_im2col([1, 40, 2], [[64, 3, 1, 24, 24]; 2], 1);
    check_im2col([700, 20, 5], [[1, 3, 1, 1, 1]; 2], 2);
    check_im2col([1, 420, 3], [[70, 1, 2, 1, 0]; 2], 1);
}

const PADDED: [isize; 5] = [13, 3, 1, 1, 1];

#[test]
fn winograd_around_every_tile_and_vector() {
    for (index, size) in (1..=9).enumerate() {
        let [channels, columns] = [[1, 7, 16, 17, 33][index % 5], [1, 16, 20, 49][index % 4]];
        check_im2col([2, channels, columns], [[size, 3, 1, 1, 1], [11 - size, 3, 1, 1, 1 + size % 3]], 1 + index % 3);
    }
}

#[test]
fn winograd_larger_than_a_block() {
    // Weights that are not kept, for one block of tiles and for several; and more columns than a gradient takes at once.
    check_im2col([1, 70, 270], [[5, 3, 1, 1, 1]; 2], 2);
    check_im2col([63, 100, 100], [[1, 3, 1, 1, 1]; 2], 2);
    check_im2col([4, 16, 16], [[30, 3, 1, 1, 1]; 2], 2);
}

#[test]
fn winograd_of_a_few_tiles() {
    for (images, channels, columns) in [(1, 33, 50), (2, 64, 17), (3, 15, 70)] {
        check_im2col([images, channels, columns], [[7, 3, 1, 1, 1]; 2], images);
    }
    check_im2col([1, 81, 16], [[3, 3, 1, 1, 1], [9, 3, 1, 1, 1]], 1);
    check_spoilt_im2col([1, 9, 40], [[7, 3, 1, 1, 1]; 2], 2, &[(0, f32::INFINITY), (300, f32::NAN)], None);
}

#[test]
fn winograd_keeps_what_is_not_finite_in_its_place() {
    let spoilt = [(0, f32::INFINITY), (1234, f32::NAN), (2000, f32::NEG_INFINITY), (2 * 13 * 13 * 9 - 1, f32::NAN)];
    check_spoilt_im2col([2, 9, 40], [PADDED; 2], 2, &spoilt, None);
    check_spoilt_im2col([2, 9, 40], [PADDED; 2], 1, &spoilt, Some(20..110));
}

#[test]
fn a_weights_gradient_sums_any_run_of_pixels() {
    for pixels in [0..1, 5..9, 12..14, 30..169, 100..300, 169..338] {
        check_spoilt_im2col([2, 5, 17], [PADDED; 2], 1, &[], Some(pixels));
    }
}

#[test]
fn winograd_is_chosen_for_many_channels_and_pixels() {
    let is_chosen = |size: isize, channels: usize, columns: usize| {
        let window = WindowAxis {
            input_size: size,
            pitch: 0,
            output_size: size,
            kernel_size: 3,
            stride: 1,
            dilation: 1,
            padding: 1,
        };
        let data = std::ptr::null();
        let lhs = Lhs::Im2col(Im2col {
            data,
            image_stride: 0,
            channel_stride: 1,
            down: window,
            across: window,
            transposed: false,
        });
        let rhs = Rhs::F32(Matrix { data, rows: Stride::even(columns), columns: Stride::even(1) });
        let rows = (size * size) as usize;
        winograd::is_quicker(&Matmul {
            batches: 1,
            m: rows,
            k: 9 * channels,
            n: columns,
            lhs,
            rhs,
            rhs_padded: false,
            may_round: false,
        })
    };
    assert_eq!([is_chosen(56, 64, 64), is_chosen(64, 16, 16)], [true; 2]);
    assert_eq!([is_chosen(56, 1, 64), is_chosen(2, 512, 512), is_chosen(5, 64, 64)], [false; 3]);
}

/// Cuts the features of a 3 by 3 convolution into batches of `run`, as split-K does, and runs it through the table.
fn check_split_convolution(side: usize, run: usize, form: Form, is_winograd: bool) {
    const CHANNELS: usize = 150;
    const FEATURES: usize = 9 * CHANNELS;
    const COLUMNS: usize = 32;
    // One huge pixel, in the last batch, makes Winograd's routine compute its neighbours again.
    let pixel = |at: usize| if at == CHANNELS * (side + 2) - 1 { 65536.0 } else { element(at / 7, at % 7, 0) };
    let data: Vec<f32> = (0..side * side * CHANNELS).map(pixel).collect();
    let [down, across] = [side * CHANNELS, CHANNELS].map(|pitch| {
        let (size, pitch) = (side as isize, pitch as isize);
        WindowAxis { input_size: size, pitch, output_size: size, kernel_size: 3, stride: 1, dilation: 1, padding: 1 }
    });
    let image = Im2col { data: data.as_ptr(), image_stride: 0, channel_stride: 1, down, across, transposed: false };
    let (_rhs_data, rhs) = operand(form, FEATURES, COLUMNS, 5);
    let (batches, m, lhs, rhs) = (FEATURES.div_ceil(run), side * side, Lhs::Im2col(image), Rhs::F32(rhs));
    let matmul = Matmul { batches, m, k: run, n: COLUMNS, lhs, rhs, rhs_padded: false, may_round: false };
    assert!(winograd::routine_for(&matmul).is_some() && winograd::is_quicker(&matmul));
    let split: Batches = |call, batch| {
        let run = unsafe { call.dim(3) };
        Batch { lhs_offset: 0, rhs_offset: 0, k: batch * run..(FEATURES as isize).min((batch + 1) * run) }
    };
    let feature = |pixel: usize, feature: usize| {
        let [row, column] = [pixel / side + feature % 9 / 3, pixel % side + feature % 3].map(|at| at.wrapping_sub(1));
        if row < side && column < side { data[(row * side + column) * CHANNELS + feature / 9] } else { 0.0 }
    };
    let parts = || crate::ranges::pieces(0..FEATURES, run);
    let expected: Vec<f32> = parts().flat_map(|k| sums([m, COLUMNS], k, feature)).collect();
    // The margin is that of `locality`, for weights of up to 6.
    let margin = |pixel: usize, k: Range<usize>| 6e-5 * k.map(|step| feature(pixel, step).abs()).sum::<f32>();
    let margins: Vec<f32> = parts().flat_map(|k| (0..m).map(move |pixel| margin(pixel, k.clone()))).collect();
    for isa in Isa::available() {
        let mut memory = Fenced::new(matmul_scratch_bytes(&[matmul.bounds()]));
        let result =
            run_threads(matmul, 0..run, (isa, 2), memory.scratch(), |call| unsafe { matmul.run(&call, split, &STORE) });
        // The sums are whole numbers, which only the blocked routine gives exactly.
        assert_eq!(result != expected, is_winograd, "the wrong routine ran for batches of {run}");
        for (at, (found, sum)) in result.iter().zip(&expected).enumerate() {
            let is_close = (found - sum).abs() <= margins[at / COLUMNS];
            assert!(is_close, "{found} is not {sum}, in batches of {run}, {form:?}, {}", isa.name());
        }
        assert!(!memory.is_overrun());
    }
}

#[test]
fn a_convolution_with_split_k_sums_each_batchs_own_channels() {
    // The smaller image has so few tiles that its weights are transformed in registers.
    for (side, form) in [(8, Form::ColumnPanels), (16, Form::RowPanels)] {
        check_split_convolution(side, 64 * 9, form, true);
        check_split_convolution(side, 64 * 9 + PANEL, form, false);
    }
}
