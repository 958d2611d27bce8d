use super::*;
use crate::dispatch::Isa;
use crate::program::Place;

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

static STORE: Dispatch<Block> = Dispatch::of::<Store>();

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
    let even = |element: usize| Stride { panel: PANEL * element, element };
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

fn check([batches, rows, depth, columns]: [usize; 4], forms: [Form; 2], threads: usize) {
    let ((_lhs_data, lhs), (_rhs_data, rhs)) =
        (operand(forms[0], rows, depth, 0), operand(forms[1], depth, columns, 5));
    let (lhs, rhs_padded) = (Left::Matrix(lhs), matches!(forms[1], Form::ColumnPanels));
    let product = Product { batches, rows, depth, columns, lhs, rhs, rhs_padded };
    compare(product, |row, step| element(row, step, 0), threads, &format!("{forms:?}"));
}

/// `along` gives each axis's size, taps, step, dilation and padding.
fn check_patches([images, channels, columns]: [usize; 3], along: [[isize; 5]; 2], threads: usize) {
    let (height, width, count) = (along[0][0], along[1][0], channels as isize);
    for [channel_stride, row_stride, column_stride] in [[1, width * count, count], [height * width, width, 1]] {
        let data: Vec<f32> =
            (0..images * channels * (height * width) as usize).map(|at| element(at / 7, at % 7, 0)).collect();
        let [down, across] = [(along[0], row_stride), (along[1], column_stride)].map(|(numbers, stride)| {
            let [size, taps, step, dilation, padding] = numbers;
            let outputs = (size + 2 * padding - (taps - 1) * dilation - 1) / step + 1;
            Slide { size, stride, outputs, taps, step, dilation, padding }
        });
        let image_stride = count * height * width;
        let patch = |pixel: usize, feature: usize| {
            let (pixel, feature) = (pixel as isize, feature as isize);
            let position = |slide: Slide, output: isize, tap: isize| {
                let at = output % slide.outputs * slide.step + tap % slide.taps * slide.dilation - slide.padding;
                (0..slide.size).contains(&at).then_some(at * slide.stride)
            };
            let corner = pixel / (down.outputs * across.outputs) * image_stride
                + feature / (down.taps * across.taps) * channel_stride;
            let within =
                position(down, pixel / across.outputs, feature / across.taps).zip(position(across, pixel, feature));
            within.map_or(0.0, |(row, column)| data[(corner + row + column) as usize])
        };
        let (pixels, features) =
            (images * (down.outputs * across.outputs) as usize, channels * (down.taps * across.taps) as usize);
        for (transposed, rows, depth) in [(false, pixels, features), (true, features, pixels)] {
            let patches = Patches { data: data.as_ptr(), image_stride, channel_stride, down, across, transposed };
            let (_rhs_data, rhs) =
                operand(if transposed { Form::RowMajor } else { Form::RowPanels }, depth, columns, 5);
            let product =
                Product { batches: 1, rows, depth, columns, lhs: Left::Patches(patches), rhs, rhs_padded: false };
            let lhs = |row, step| if transposed { patch(step, row) } else { patch(row, step) };
            compare(product, lhs, threads, &format!("{patches:?}"));
        }
    }
}

fn compare(product: Product, lhs: impl Fn(usize, usize) -> f32, threads: usize, forms: &str) {
    let Product { batches, rows, depth, columns, .. } = product;
    let taps = if let Left::Patches(patches) = product.lhs { patches.taps() } else { 0 };
    let sum = |at: usize| (0..depth).map(|step| lhs(at / columns, step) * element(step, at % columns, 5)).sum::<f32>();
    let expected = (0..rows * columns).map(sum).collect::<Vec<f32>>().repeat(batches);

    for isa in Isa::available() {
        let (mut result, floats) = (vec![0.0f32; expected.len()], scratch_floats(&[[rows, depth, columns, taps]]));
        let mut scratch = vec![f32::NAN; floats + 256];
        let (buffers, dims) = ([result.as_mut_ptr().cast::<u8>()], [rows, columns, depth]);
        for thread in 0..threads {
            let (buffers, operands, scratch) = (buffers.as_ptr(), &[Place(0, 0)], scratch.as_mut_ptr());
            let call = Call { buffers, dims: &dims[..], operands, scratch, thread, threads, isa };
            let batches: Batches = |call, _| Batch { offsets: [0, 0], depth: 0..unsafe { call.dim(2) } };
            unsafe { product.run(&call, batches, &STORE) };
        }
        let what = format!("{batches} of {rows}x{depth}x{columns}, {forms}, {threads} threads, {}", isa.name());
        assert!(result == expected, "wrong sums for {what}");
        assert!(scratch[floats..].iter().all(|value| value.is_nan()), "the scratch is overrun for {what}");
    }
}

/// As generated code inlines it.
struct Small<const ROWS: usize>;

impl<const ROWS: usize> Routine<(Product, Call)> for Small<ROWS> {
    #[inline(always)]
    unsafe fn run<V: Vector>((product, call): &(Product, Call)) {
        unsafe { product.run_small::<V, Store, ROWS>(call) }
    }
}

fn check_small<const ROWS: usize>(depth: usize, columns: usize) {
    let (_lhs_data, lhs) = operand(Form::RowMajor, ROWS, depth, 0);
    let (_rhs_data, rhs) = operand(Form::ColumnPanels, depth, columns, 5);
    let product = Product { batches: 1, rows: ROWS, depth, columns, lhs: Left::Matrix(lhs), rhs, rhs_padded: true };
    let sum = |at: usize| (0..depth).map(|step| element(at / columns, step, 0) * element(step, at % columns, 5)).sum();
    let expected: Vec<f32> = (0..ROWS * columns).map(sum).collect();
    for isa in Isa::available() {
        let mut result = vec![0.0f32; expected.len()];
        let (buffers, dims, scratch) = ([result.as_mut_ptr().cast::<u8>()], [ROWS, columns], std::ptr::null_mut());
        let (buffers, operands) = (buffers.as_ptr(), &[Place(0, 0)]);
        let call = Call { buffers, dims: &dims[..], operands, scratch, thread: 0, threads: 1, isa };
        unsafe { Dispatch::of::<Small<ROWS>>().run(isa, &(product, call)) };
        assert!(result == expected, "wrong sums for {ROWS}x{depth}x{columns}, {}", isa.name());
    }
}

#[test]
fn products_that_are_compiled_for_their_rows() {
    for depth in [1, 2, 3, 4, 7, 8, 9, 33] {
        for columns in [1, 16, 17, 33, 49, 64, 65, 113] {
            check_small::<1>(depth, columns);
            check_small::<2>(depth, columns);
            check_small::<3>(depth, columns);
        }
    }
}

#[test]
fn thin_products_around_every_vector() {
    for (index, length) in [1, 3, 4, 5, 15, 16, 17, 31, 33].into_iter().enumerate() {
        check([1, 1 + index % 4, length, 9], [Form::RowMajor, Form::ColumnMajor], 1);
        check([1, 1 + index % 4, 9, 64 + length], [Form::RowMajor, Form::RowMajor], 1);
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
fn products_larger_than_a_block() {
    check([1, 256, 401, 300], [Form::ColumnMajor, Form::RowPanels], 1);
    check([1, 150, 810, 530], [Form::RowMajor, Form::ColumnPanels], 1);
    check([1, 70, 403, 270], [Form::Crowded, Form::RowMajor], 1);
    for rhs in [Form::RowMajor, Form::ColumnMajor] {
        check([1, 3, 27, 4301], [Form::RowMajor, rhs], 2);
    }
    check([1, 5000, 3, 70], [Form::RowPanels, Form::ColumnMajor], 1);
}

#[test]
fn threads_cover_each_result_once() {
    for threads in [2, 3, 4, 7, 16] {
        check([1, 100, 64, 130], [Form::RowMajor, Form::ColumnPanels], threads);
        check([5, 33, 64, 20], [Form::RowMajor, Form::ColumnMajor], threads);
        check([1, 1, 700, 333], [Form::RowMajor, Form::ColumnPanels], threads);
    }
}

#[test]
fn patches_of_every_geometry() {
    let mut slides = Vec::new();
    for (taps, step, dilation) in [(1, 1, 1), (1, 2, 1), (2, 2, 1), (3, 1, 1), (3, 2, 1), (2, 1, 7), (3, 5, 2)] {
        slides.extend([-1, 0, 1, 4].map(|padding| [11, taps, step, dilation, padding]));
    }
    for (index, &down) in slides.iter().enumerate() {
        for turn in [0, 5, 13] {
            check_patches([2, [1, 3, 9][index % 3], 17], [down, slides[(index + turn) % slides.len()]], 1 + index % 3);
        }
    }
}

#[test]
fn patches_larger_than_a_block() {
    check_patches([3, 50, 18], [[19, 3, 1, 1, 1]; 2], 2);
    check_patches([2, 3, 16], [[2, 2, 1, 1, 0], [1500, 3, 1, 1, 1]], 3);
    check_patches([1, 2, 3], [[1, 1, 1, 1, 0], [1200, 901, 1, 1, 0]], 2);
    check_patches([1, 40, 2], [[64, 3, 1, 24, 24]; 2], 1);
    check_patches([700, 20, 5], [[1, 3, 1, 1, 1]; 2], 2);
    check_patches([1, 420, 3], [[70, 1, 2, 1, 0]; 2], 1);
}
