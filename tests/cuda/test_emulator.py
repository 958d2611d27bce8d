"""Each of the emulator's instructions gives what the PTX manual says, and each of its rules catches a planted fault.

Run it through `tests/cuda/emulate`.
"""

import unittest

from tiny_kernels import THREADS, run

COPY = """
    copy_async<16>(words + 4 * thread, in + 4 * thread, 16);
    commit_copies();
    copy_async<8>(words + 256 + 2 * thread, in + 2 * thread, 4);
    commit_copies();
    wait_for_copies<1>();
    __syncthreads();
    out[thread] = words[255 - thread];
    wait_for_copies<0>();
    out[64 + thread] = words[256 + 2 * thread] + words[257 + 2 * thread];
"""
NEIGHBOURS = """
    words[thread] = thread;
    __syncwarp();
    out[thread] = words[thread ^ 1];
    __syncwarp(); // again
    words[thread] = 0;
"""
# Element `e` of the shared memory holds `e`.
MATRICES = """
    for (u32 at = thread; at < 256; at += THREADS) reinterpret_cast<unsigned short*>(shared)[at] = at;
    __syncthreads();
    u32 got[4];
    load_matrices<false>(got, shared + 16 * (lane ^ 1));
    for (int word = 0; word < 4; word++) out[4 * thread + word] = got[word];
"""
PACKS = """
    const auto twice = [](Words<4> pack) { return Words<4>{{pack.of[0] * 2, pack.of[1] * 2}}; };
    *reinterpret_cast<Words<4>*>(out + 4 * thread) = twice(*reinterpret_cast<const Words<4>*>(in + 4 * thread));
"""
READ_ONLY = "out[thread] = load_readonly(in + thread);"
# The left matrix has `row + 2 * k` and the right one `k * column % 7`, all exact in bf16.
PRODUCT = """
    const u32 group = lane / 4, k = lane % 4 * STEP;
    const auto word = [](float low, float high) { return STEP == 2 ? pack_bf16(low, high) : __float_as_uint(low); };
    const auto a = [=](u32 row, u32 k) { return word(row + 2 * k, row + 2 * k + 2); };
    const auto b = [=](u32 k) { return word(k * group % 7, (k + 1) * group % 7); };
    const u32 lhs[4] = {a(group, k), a(group + 8, k), a(group, k + 4 * STEP), a(group + 8, k + 4 * STEP)};
    const u32 rhs[2] = {b(k), b(k + 4 * STEP)};
    float sums[4] = {1, 1, 1, 1};
    STEP == 2 ? multiply_bf16(sums, lhs, rhs) : multiply_tf32(sums, lhs, rhs);
    for (int i = 0; i < 4; i++) out[thread / 32 * 128 + (group + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2] = sums[i];
"""
THREAD_NUMBERS = range(THREADS)


class Results(unittest.TestCase):
    def check(self, body: str, expected: list[int], blocks: int = 1, architecture: int = 90) -> None:
        for quick in "01":
            self.assertEqual(run(body, blocks, architecture, EMULATOR_QUICK=quick)[: len(expected)], expected)

    def test_copies_fill_with_zeros(self) -> None:
        expected = [255 - thread for thread in THREAD_NUMBERS] + [2 * thread for thread in THREAD_NUMBERS]
        self.check(COPY, expected)
        self.check(COPY.replace("wait_for_copies<1>();", ""), expected, architecture=75)

    def test_a_copy_of_nothing_leaves_its_source_alone(self) -> None:
        body = "copy_async<4>(words + thread, nullptr, 0); commit_copies(); wait_for_copies<0>();"
        self.check(body + "out[thread] = words[thread] + 1;", [1] * THREADS)

    def test_matrices(self) -> None:
        def element(matrix: int, row: int, column: int) -> int:
            return 64 * matrix + 8 * (row ^ 1) + column

        places = [(matrix, lane // 4, lane % 4 * 2) for lane in range(32) for matrix in range(4)]
        self.check(MATRICES, [element(m, row, at) | element(m, row, at + 1) << 16 for m, row, at in places])
        transposed = [element(m, at, column) | element(m, at + 1, column) << 16 for m, column, at in places]
        self.check(MATRICES.replace("<false>", "<true>"), transposed)

    def test_products(self) -> None:
        for step in (1, 2):
            sums = [
                1 + sum((row + 2 * k) * (k * column % 7) for k in range(8 * step))
                for row in range(16)
                for column in range(8)
            ]
            self.check(PRODUCT.replace("STEP", str(step)), 2 * sums)

    def test_warp_operations(self) -> None:
        self.check(NEIGHBOURS, [thread ^ 1 for thread in THREAD_NUMBERS])
        body = """
            const u32 votes = __ballot_sync(~0u, thread % 5 == 3);
            out[thread] = __shfl_sync(~0u, thread, 11, 8) + 100 * __popc(votes) + 1000 * __ffs(votes);
        """
        self.check(body, [thread // 8 * 8 + 3 + (4600 if thread < 32 else 2700) for thread in THREAD_NUMBERS])

    def test_each_block_has_its_own_shared_memory(self) -> None:
        body = "words[thread] = blockIdx.x; __syncthreads(); out[64 * blockIdx.x + thread] = words[63 - thread];"
        self.check(body, [block for block in range(64) for _ in THREAD_NUMBERS], blocks=64)

    def test_packs_and_read_only_loads(self) -> None:
        self.check(PACKS, [2 * at if at % 4 < 2 else 0 for at in range(4 * THREADS)])
        self.check(READ_ONLY, list(THREAD_NUMBERS))


class PlantedFaults(unittest.TestCase):
    def check(self, body: str, old: str, new: str, expected: str, architecture: int = 90) -> None:
        self.assertIn(old, body)
        with self.subTest(new):
            self.assertIn(f"CUDA emulator: {expected}", str(run(body.replace(old, new), 1, architecture))[:1000])

    def test_copies(self) -> None:
        in_flight = "use of shared memory that a copy in flight writes"
        self.check(COPY, "wait_for_copies<1>", "wait_for_copies<2>", in_flight)
        self.check(COPY, "4);\n    commit_copies();", "4); wait_for_copies<0>();", in_flight)
        self.check(COPY, "words + 256 + 2 * thread", "words + 4 * thread", in_flight)
        self.check(
            COPY, "wait_for_copies<1>();\n    __syncthreads();", "__syncthreads(); wait_for_copies<1>();", in_flight
        )
        self.check(
            COPY, "__syncthreads();", "__syncthreads(); wait_for_copies<0>(); out[99] = words[256];", "race in shared"
        )
        self.check(COPY, "wait_for_copies<0>();", "return;", "a thread ends with a copy in flight")
        self.check(COPY, "in + 4 * thread, 16", "in + 2 * thread, 16", "misaligned access")
        self.check(COPY, "in + 2 * thread, 4", "in + 1, 0", "misaligned source of a copy without live bytes")
        self.check(COPY, "words + 256", "words + 257", "misaligned access")
        self.check(COPY, "thread, 4)", "thread, 12)", "a copy of 12 live bytes in 8")
        self.check(COPY, "in + 4 * thread", "in + 4096 + 4 * thread", "read out of bounds")
        self.check(COPY, "words + 4 * thread", "out + 4 * thread", "global memory where an instruction needs shared")

    def test_matrices(self) -> None:
        self.check(MATRICES, "16 * (lane ^ 1)", "8 * lane", "misaligned access")
        self.check(MATRICES, "at < 256", "at < 255", "read of unwritten shared memory")
        self.check(MATRICES, "got[word];", "got[word]; if (thread == 1) words[0] = 0;", "race in shared memory")
        self.check(MATRICES, "load_matrices", "if (lane < 8) load_matrices", "divergent warp operation")

    def test_older_gpus_have_no_tensor_cores(self) -> None:
        self.check(MATRICES, "", "", "an instruction that needs sm_80", architecture=75)
        for step in "12":
            self.check(PRODUCT, "STEP", step, "an instruction that needs sm_80", architecture=75)

    def test_only_syncwarp_orders_lanes(self) -> None:
        self.check(NEIGHBOURS, "__syncwarp();\n", "__ballot_sync(~0u, 1);", "race in shared memory")
        self.check(NEIGHBOURS, "__syncwarp(); // again", "__ballot_sync(~0u, 1);", "race in shared memory")
        self.check(NEIGHBOURS, "thread ^ 1", "lane", "race in shared memory")
        self.check(NEIGHBOURS, "__syncwarp();\n", "if (lane) __syncwarp(); else return;", "divergent warp operation")

    def test_read_only_loads(self) -> None:
        written = "read-only load of memory that the launch writes"
        self.check(READ_ONLY, "in + thread", "out + thread", written)
        self.check(READ_ONLY, "load_readonly(in + thread)", "1; load_readonly(out + thread)", written)
        self.check(READ_ONLY, "in + thread", "words", "shared memory where an instruction needs global")

    def test_packs(self) -> None:
        self.check(PACKS, "in + 4", "in + 2 + 4", "misaligned access")
        self.check(PACKS, "out + 4", "out + 2 + 4", "misaligned access")
        self.check(PACKS, "out + 4 * thread", "out", "race in global memory")
        self.check(PACKS, "twice(", "twice(thread ? *reinterpret_cast<Words<4>*>(out) : ", "race in global memory")
        self.check(PACKS, "const auto", "*reinterpret_cast<Words<2>*>(words + 1) = {{1, 2}}; auto", "misaligned access")
        self.check(PACKS, "in + 4", "words + 4", "read of unwritten shared memory")


if __name__ == "__main__":
    unittest.main()
