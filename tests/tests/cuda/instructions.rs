//! Each instruction that the templates write in PTX, alone in a kernel of one warp.
//!
//! The emulator has only our reading of these, so on a GPU a failure here names the assumption that is wrong.

use crate::cuda;
use std::cell::Cell;
use tensor_core::__private::generated::{Compiled, Description, EntryInfo, cuda};
use tensor_core::__private::{Backend, Buffer, Memory};
use tensor_core::{Entry, Workspace};

/// A kernel reads so many words, and writes as many.
const WORDS: usize = 384;

thread_local!(static INFO: Cell<Option<&'static EntryInfo>> = const { Cell::new(None) });

enum Probe {}

impl Entry for Probe {}

// SAFETY: `run` describes a kernel that touches only its two places.
unsafe impl Compiled for Probe {
    const BYTES: usize = 0;

    fn info() -> &'static EntryInfo {
        INFO.get().unwrap()
    }

    fn descriptions() -> &'static [Description] {
        unreachable!("no plan or profile is asked for")
    }
}

/// What `body` writes to `out`. It has `in`, `shared`, and each thread's `lane`, `group` of four and `member` of that.
fn run(body: &str, input: impl Fn(usize) -> u32) -> Vec<u32> {
    let source = format!(
        "\x0c\nKERNEL(kernel0)(const u64* __restrict__ frame, const Places<2> places) {{
            READABLE(frame, 24);
            __shared__ __align__(128) u32 shared[{WORDS}];
            SHARED(shared, sizeof(shared));
            const u32* in = operand<const u32>(frame, places.of[0]);
            u32* out = operand<u32>(frame, places.of[1]);
            const int lane = threadIdx.x % WARP, group = lane / 4, member = lane % 4;
            const bool is_live = threadIdx.x < WARP;
            {body}
        }}\n"
    );
    let bytes = 4 * WORDS;
    let places = [0, bytes].map(|offset| cuda::Place { buffer: 2, offset: offset as u64, bytes: bytes as u64 });
    let launches =
        vec![cuda::Launch { step: 0, kernel: 0, blocks: 1, phase: 0, places: places.to_vec().leak() }].leak();
    let program =
        cuda::Program { source: source.leak(), arena_bytes: 0, kernels: 1, launches, loops: &[], lengths: &[] };
    let info = EntryInfo { cuda: Some(Box::leak(Box::new(program))), buffers: 3, ..EntryInfo::EMPTY };
    INFO.set(Some(Box::leak(Box::new(info))));

    let (device, mut words) = (cuda(), Vec::from_iter((0..WORDS).map(input)));
    let (memory, mut ws) = (device.allocate(2 * bytes).unwrap(), Workspace::<Probe, _>::new(&device).unwrap());
    // SAFETY: the memory has both places.
    unsafe {
        memory.upload(0, bytemuck::cast_slice(&words)).unwrap();
        ws.run::<3>(&[], &mut [], &[Buffer::of::<tensor_core::Cuda>("", &memory)], &[]).unwrap();
        memory.read(bytes, bytemuck::cast_slice_mut(&mut words)).unwrap();
    }
    words
}

/// `multiply` adds the product of `left(row, k)` and `right(k, column)`, over so many `terms`, to `sums`.
fn check_product(terms: usize, multiply: &str) {
    let number = |position: usize| (position * position % 61) as f32 - 30.0;
    let body = format!(
        "const auto left = [&](int row, int k) {{ return __uint_as_float(in[16 * row + k]); }};
        const auto right = [&](int k, int column) {{ return __uint_as_float(in[256 + 8 * k + column]); }};
        if (!is_live) return;
        float sums[4] = {{}};
        {multiply}
        for (int at = 0; at < 4; at++) out[8 * (group + at / 2 * 8) + 2 * member + at % 2] = __float_as_uint(sums[at]);"
    );
    let got = Vec::from_iter(run(&body, |position| number(position).to_bits()).into_iter().map(f32::from_bits));
    let sum = |at: usize| (0..terms).map(|k| number(at / 8 * 16 + k) * number(256 + 8 * k + at % 8)).sum::<f32>();
    assert_eq!(got[..128], Vec::from_iter((0..128).map(sum)));
}

#[test]
fn tf32_fragments_have_the_documented_layout() {
    let multiply = "u32 lhs[4], rhs[2];
        for (int at = 0; at < 4; at++) lhs[at] = round_to_tf32(left(group + at % 2 * 8, member + at / 2 * 4));
        for (int at = 0; at < 2; at++) rhs[at] = round_to_tf32(right(member + 4 * at, group));
        multiply_tf32(sums, lhs, rhs);";
    check_product(8, multiply);
}

#[test]
fn bf16_fragments_have_the_documented_layout() {
    let multiply = "u32 lhs[4], rhs[2];
        for (int at = 0; at < 4; at++) {
            const int row = group + at % 2 * 8, k = 2 * member + at / 2 * 8;
            lhs[at] = pack_bf16(left(row, k), left(row, k + 1));
        }
        for (int at = 0; at < 2; at++) rhs[at] = pack_bf16(right(2 * member + 8 * at, group), right(2 * member + 8 * at + 1, group));
        multiply_bf16(sums, lhs, rhs);";
    check_product(16, multiply);
}

#[test]
fn ldmatrix_gives_each_lane_its_words() {
    let body = "for (int at = threadIdx.x; at < 128; at += THREADS) shared[at] = in[at];
        __syncthreads();
        if (!is_live) return;
        u32 plain[4], transposed[4];
        load_matrices<false>(plain, shared + 4 * lane);
        load_matrices<true>(transposed, shared + 4 * lane);
        for (int matrix = 0; matrix < 4; matrix++) {
            out[32 * matrix + lane] = plain[matrix];
            out[128 + 32 * matrix + lane] = transposed[matrix];
        }";
    // Each 16-bit element holds its own position, so its two low octal digits are its row and its column.
    let words = run(body, |word| (2 * word + ((2 * word + 1) << 16)) as u32);
    let transposed = (0..256).map(|at| at / 64 * 64 + at % 8 * 8 + at / 8 % 8);
    assert_eq!(bytemuck::cast_slice::<u32, u16>(&words[..256]), Vec::from_iter((0..256).chain(transposed)));
}

#[test]
fn an_asynchronous_copy_fills_its_rest_with_zeros() {
    let body = "for (int at = threadIdx.x; at < 224; at += THREADS) shared[at] = ~0u;
        __syncthreads();
        if (is_live) {
            copy_async<16>(shared + 4 * lane, in + 4 * lane, lane % 9 * 2);
            commit_copies();
            copy_async<8>(shared + 128 + 2 * lane, in + 128 + 2 * lane, lane % 5 * 2);
            copy_async<4>(shared + 192 + lane, in + 192 + lane, lane % 3 * 2);
            commit_copies();
        }
        wait_for_copies<1>();
        __syncthreads();
        for (int at = threadIdx.x; at < 128; at += THREADS) out[at] = shared[at];
        wait_for_copies<0>();
        __syncthreads();
        for (int at = 128 + threadIdx.x; at < 224; at += THREADS) out[at] = shared[at];";
    let words = run(body, |word| 0x1_0001 * (word as u32 + 1));
    // Of each lane's 16-bit elements, the first `lane % (length + 1)` are live.
    let are_live = [8, 4, 2]
        .into_iter()
        .flat_map(|length| (0..32 * length).map(move |at| at % length < at / length % (length + 1)));
    let expected = are_live.zip(0..).map(|(is_live, at): (bool, u16)| if is_live { at / 2 + 1 } else { 0 });
    assert_eq!(bytemuck::cast_slice::<u32, u16>(&words[..224]), Vec::from_iter(expected));
}
