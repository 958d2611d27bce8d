//! Every unit that the machine has, and a model of each that it may lack, against plain loops.

use super::tiles::WithTiles;
use super::unit::Model;
use super::*;
use crate::call::Place;
use crate::dispatch::{Dispatch, Isa, Routine};
use crate::gemm::WindowAxis;
use crate::lanes::{self, Bf16, Stored};
use crate::scratch::tests::Fenced;
use crate::simd::{self, Vector};
use tensor_abi::{GROUP, INTEGER_OFFSET, Lines, Quantization};

/// Adds each block's bits to operand 0, so that a block delivered twice shows. Its rows have the call's one dimension.
struct AddBits;

impl Routine<Block> for AddBits {
    #[inline(always)]
    unsafe fn run<V: Vector>(block: &Block) {
        for row in block.rows.clone() {
            for column in block.columns.clone().step_by(V::LANES) {
                let count = V::LANES.min((block.columns.end - column) as usize);
                unsafe {
                    let place = block.call.operand::<u32>(0).offset(row * block.call.dim(0) + column);
                    lanes::store(block.load::<V>(row, column).add_u32(lanes::load(place, count)), place, count);
                }
            }
        }
    }
}

static ADD_BITS: Epilogue = Epilogue { code: Dispatch::of::<AddBits>(), footprint: |_, _, _, _, _| {} };

fn units() -> Vec<(String, Routines)> {
    type Vnni512 = Model<simd::Portable<16>, 6, false>;
    let features = Isa::best().features().permitted();
    let real = UNITS.iter().filter(|(needed, _)| features.contains(*needed));
    let models = [
        ("a model of AMX", Routines::of::<WithTiles<crate::amx::Model, Vnni512>>()),
        ("a model of AVX-512 VNNI", Routines::of::<Vnni512>()),
        ("a model of AVX-VNNI", Routines::of::<Model<simd::Portable<8>, 6, false>>()),
        ("a model of NEON's dot products", Routines::of::<Model<simd::Portable<4>, 6, true>>()),
    ];
    let real = real.map(|(needed, routines)| (format!("the unit of {needed:?}"), *routines));
    real.chain(models.map(|(name, routines)| (name.into(), routines))).collect()
}

/// `work` must leave the `expected` bits on every unit.
fn check([m, n]: [usize; 2], expected: &[u32], what: &str, work: impl Fn(&Routines, &Call)) {
    let threads = 1 + (m + n) % 3;
    for (name, routines) in units() {
        let (mut memory, mut result) = (Fenced::new(quantized_scratch_bytes(m)), vec![0u32; m * n]);
        let (buffers, dims) = ([result.as_mut_ptr().cast::<u8>()], [n]);
        for thread in 0..threads {
            let call = Call::of_thread(thread, threads, Isa::best(), memory.scratch());
            work(
                &routines,
                &Call {
                    buffers: buffers.as_ptr(),
                    dims: &dims[..],
                    operands: &[Place { buffer: 0, offset: 0 }],
                    ..call
                },
            );
        }
        assert!(!memory.is_overrun(), "{name} overruns the scratch for {what}");
        assert_eq!(result.iter().zip(expected).position(|(got, expected)| got != expected), None, "{name}, {what}");
    }
}

/// A number from `least` to `most`.
fn scattered(row: usize, column: usize, [least, most]: [i32; 2]) -> i32 {
    let hash = (row * 7919 + column * 104_729 + row * column) as u32;
    least + (hash.wrapping_mul(0x9e37_79b9) >> 16) as i32 % (most - least + 1)
}

/// A matrix with a row for each line, in panels.
fn in_panels<T>(lines: usize, columns: usize, element: impl Fn(usize, usize) -> T) -> Vec<T> {
    let length = lines.next_multiple_of(PANEL) * columns;
    (0..length).map(|at| element(at / PANEL / columns * PANEL + at % PANEL, at / PANEL % columns)).collect()
}

fn words(quantization: Quantization, [lines, k]: [usize; 2], code: impl Fn(usize, usize) -> i32) -> Vec<u32> {
    let (each, mask) = (quantization.codes_in_a_word(), (1 << quantization.bits) - 1);
    let stored = |line, k| ((code(line, k) + quantization.bias()) as u32 & mask) << quantization.shift(k);
    in_panels(lines, k / each, |line, word| (word * each..(word + 1) * each).map(|k| stored(line, k)).sum())
}

/// The scales are powers of two, so no sum depends on whether the unit fuses.
fn check_grouped(
    [m, groups, n]: [usize; 3],
    bits: usize,
    lhs: impl Fn(usize, usize) -> i32,
    code: impl Fn(usize, usize) -> i32,
) {
    let (quantization, k) = (Quantization { bits, lines: Lines::Last }, groups * GROUP);
    let of_row = |row: usize, group: usize| 2f32.powi(scattered(row, group, [-2, 2]));
    let of_line = |line: usize, group: usize| (-2f32).powi(scattered(group, line, [-3, 3]));
    let bytes: Vec<i8> = (0..m * k).map(|at| lhs(at / k, at % k) as i8).collect();
    let lhs_scales: Vec<f32> = (0..m * groups).map(|at| of_row(at / groups, at % groups)).collect();
    let sums = bytes.chunks(GROUP).map(|group| group.iter().map(|&byte| i32::from(byte)).sum::<i32>());
    let corrections: Vec<i32> = sums.map(|sum| INTEGER_OFFSET.to_bits() as i32 - quantization.bias() * sum).collect();
    let codes = words(quantization, [n, k], &code);
    let scales = in_panels(n, groups, |line, group| Bf16::from_lane(of_line(line, group).to_bits()));

    let lines: Vec<i32> = (0..n * k).map(|at| code(at / k, at % k)).collect();
    let result = |row: usize, line: usize| {
        let dot = |group: usize| {
            (group * GROUP..(group + 1) * GROUP)
                .map(|at| i32::from(bytes[row * k + at]) * lines[line * k + at])
                .sum::<i32>()
        };
        (0..groups).fold(0.0, |sum, group| sum + dot(group) as f32 * of_line(line, group) * of_row(row, group))
    };
    let expected: Vec<u32> = (0..m * n).map(|at| result(at / n, at % n).to_bits()).collect();
    let matmul = GroupedMatmul {
        m,
        n,
        groups,
        bits,
        lhs: bytes.as_ptr().cast(),
        lhs_scales: lhs_scales.as_ptr(),
        corrections: corrections.as_ptr(),
        codes: codes.as_ptr(),
        codes_stride: k / quantization.codes_in_a_word() * PANEL,
        scales: scales.as_ptr(),
        scales_stride: groups * PANEL,
    };
    check([m, n], &expected, &format!("{m}x{k}x{n} of {bits} bits"), |unit, call| unsafe {
        (unit.grouped)(&matmul, call, &ADD_BITS)
    });
}

#[test]
fn groups_at_every_edge_of_a_tile_and_a_block() {
    let heights = (1..=18).map(|m| [m, 1 + m % 3, [1, 16, 17, 35, 64, 113][m % 6]]);
    for sizes in heights.chain([[1, 27, 130], [5, 13, 49], [50, 13, 33], [101, 1, 70], [301, 13, 3]]) {
        for (bits, range) in [(8, [-128, 127]), (4, [-8, 7])] {
            check_grouped(sizes, bits, |row, k| scattered(row, k, [-127, 127]), |line, k| scattered(k, line, range));
        }
    }
}

#[test]
fn no_group_of_extreme_codes_saturates() {
    for (bits, codes) in [(8, [-128, 127]), (4, [-8, 7])] {
        for m in [2, 17] {
            check_grouped([m, 2, 16], bits, |row, _| [-127, 127][row % 2], |line, _| codes[line % 2]);
        }
    }
}

#[test]
fn each_group_of_a_row_is_rounded_by_itself() {
    for (isa, [rows, length]) in
        Isa::available().flat_map(|isa| [[1, 1], [3, 45], [17, 32], [31, 600]].map(|sizes| (isa, sizes)))
    {
        // Each group has a 127, times a power of two of its own, and NaNs lie between the rows.
        let whole = |row: usize, k: usize| {
            if k.is_multiple_of(GROUP) { [127, -127][row % 2] } else { scattered(row, k, [-127, 127]) }
        };
        let scale = |row: usize, group: usize| 2f32.powi(scattered(group, row, [-60, 60]));
        let element = |row, k| if k < length { whole(row, k) as f32 * scale(row, k / GROUP) } else { f32::NAN };
        let source: Vec<f32> =
            (0..rows * (length + 3)).map(|at| element(at / (length + 3), at % (length + 3))).collect();
        let groups = length.div_ceil(GROUP);
        let (mut bytes, mut scales, mut corrections) =
            (vec![1i8; rows * groups * GROUP], vec![0.0; rows * groups], vec![0; rows * groups]);
        let rounding = RoundGroups {
            rows,
            length,
            source: source.as_ptr(),
            row_stride: length as isize + 3,
            bytes: bytes.as_mut_ptr().cast(),
            scales: scales.as_mut_ptr(),
            corrections: [corrections.as_mut_ptr(), std::ptr::null_mut()],
        };
        (0..2).for_each(|thread| unsafe { rounding.run(&Call::of_thread(thread, 2, isa, Fenced::new(0).scratch())) });
        for (number, bytes) in bytes.chunks(GROUP).enumerate() {
            let (row, group) = (number / groups, number % groups);
            let expected = (group * GROUP..).take(GROUP).map(|k| if k < length { whole(row, k) } else { 0 });
            assert!(bytes.iter().map(|&byte| i32::from(byte)).eq(expected.clone()), "{row}, {group} on {}", isa.name());
            assert!((scales[number] / scale(row, group) - 1.0).abs() < 1e-6);
            assert_eq!(corrections[number], INTEGER_OFFSET.to_bits() as i32 - 8 * expected.sum::<i32>());
        }
    }
}

/// `along` gives each axis's outputs, kernel size, stride and dilation. Gives the sums.
fn check_filters(
    [images, channels, n]: [usize; 3],
    along: [[usize; 4]; 2],
    byte: impl Fn(usize) -> i32,
    code: impl Fn(usize, usize) -> i32,
) -> Vec<u32> {
    let [height, width] =
        along.map(|[outputs, kernel, stride, dilation]| (outputs - 1) * stride + (kernel - 1) * dilation + 1);
    let [down, across] =
        [(along[0], height, width * channels), (along[1], width, channels)].map(|(numbers, size, pitch)| {
            let [output_size, kernel_size, stride, dilation] = numbers.map(|number| number as isize);
            WindowAxis {
                input_size: size as isize,
                pitch: pitch as isize,
                output_size,
                kernel_size,
                stride,
                dilation,
                padding: 0,
            }
        });
    let (m, k) = (images * along[0][0] * along[1][0], along[0][1] * along[1][1] * channels);
    let image: Vec<u8> = (0..images * height * width * channels).map(|at| byte(at) as u8).collect();
    let codes = words(Quantization { bits: 8, lines: Lines::Filters }, [n, k], &code);
    let filter_sums = in_panels(n, 1, |line, _| (0..k).map(|k| code(line, k)).sum::<i32>());

    let term = |pixel: usize, k: usize| {
        let position = |[outputs, kernel, stride, dilation]: [usize; 4], output: usize, tap: usize| {
            output % outputs * stride + tap % kernel * dilation
        };
        let (line, tap) = (pixel / along[1][0], k / channels);
        let (y, x) = (position(along[0], line, tap / along[1][1]), position(along[1], pixel, tap));
        i32::from(image[((line / along[0][0] * height + y) * width + x) * channels + k % channels])
    };
    let sum = |pixel: usize, line: usize| (0..k).map(|k| term(pixel, k) * code(line, k)).sum::<i32>();
    let expected: Vec<u32> = (0..m * n).map(|at| sum(at / n, at % n) as u32).collect();
    let matmul = FilterMatmul {
        m,
        n,
        image: image.as_ptr(),
        image_stride: (height * width * channels) as isize,
        channels,
        down,
        across,
        codes: codes.as_ptr(),
        codes_stride: k / 4 * PANEL,
        filter_sums: filter_sums.as_ptr(),
    };
    let what = format!("{images} images of {channels} channels to {n}, {along:?}");
    check([m, n], &expected, &what, |unit, call| unsafe { (unit.filters)(&matmul, call, &ADD_BITS) });
    expected
}

#[test]
fn windows_of_every_kind() {
    for (sizes, along) in [
        ([1, 4, 1], [[1, 1, 1, 1], [1, 1, 1, 1]]),
        ([2, 4, 70], [[3, 7, 2, 1], [4, 7, 2, 1]]),
        ([1, 64, 35], [[7, 3, 1, 1], [7, 3, 1, 1]]),
        ([3, 12, 17], [[2, 3, 1, 2], [7, 2, 3, 2]]),
        ([1, 4, 16], [[1, 1, 1, 1], [9, 100, 1, 2]]),
        ([1, 404, 48], [[1, 1, 1, 1], [5, 1, 2, 1]]),
        ([4, 44, 2], [[20, 3, 1, 1], [11, 3, 1, 1]]),
    ] {
        check_filters(sizes, along, |at| scattered(at, 1, [0, 255]), |line, k| scattered(k, line, [-127, 127]));
    }
}

#[test]
fn pairs_of_the_largest_bytes_do_not_saturate() {
    let sums = check_filters([1, 64, 2], [[3, 1, 1, 1]; 2], |_| 255, |line, _| [127, -127][line % 2]);
    assert_eq!([sums[0] as i32, sums[1] as i32], [2_072_640, -2_072_640]);
    check_filters([1, 64, 2], [[3, 1, 1, 1]; 2], |_| 0, |line, _| [127, -127][line % 2]);
}
