"""The emulator's counts are those worked out by hand, and each budget catches a planted fault.

Run it through `tests/cuda/emulate`.
"""

import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

from budgets import Launch, Row
from compile import Kernel
from machine_code import machine_code_of
from tiny_kernels import PRELUDE, kernel_text, run

DRAIN = "commit_copies(); wait_for_copies<0>();"
# This stands for a large matmul, and meets every budget.
MAIN_LOOP = """
    if (blockIdx.x >= 132) return;
    float sums[8][4] = {};
    NO_UNROLL for (u32 step = 0; step < 4 + in[0]; step++) {
        __syncthreads();
        copy_async<16>(shared + 16 * thread, in + 4 * thread, 16);
        commit_copies();
        u32 lhs[4];
        load_matrices<false>(lhs, shared + 4096 + 16 * lane);
        const u32 rhs[2] = {lhs[0], lhs[1]};
        UNROLL for (int part = 0; part < 8; part++) sums[part][0] += step == 0 ? part : 0;
        UNROLL for (int part = 0; part < 64; part++) multiply_bf16(sums[part % 8], lhs, rhs);
        wait_for_copies<0>();
    }
    __syncthreads();
    float total = 0;
    UNROLL for (int part = 0; part < 32; part++) total += sums[part / 4][part % 4];
    words[2 * thread] = total;
    out[thread] = words[2 * thread];
"""


def counts_of(body: str, blocks: int = 1) -> Launch:
    with tempfile.NamedTemporaryFile() as file:
        result = run(body, blocks, EMULATOR_COUNTS=file.name)
        assert not isinstance(result, str), result
        (launch,) = Launch.read_all(Path(file.name))
    return launch


class Counts(unittest.TestCase):
    def test_sectors(self) -> None:
        for body, sectors, used_bytes in [
            ("out[thread] = load_readonly(in + thread) + in[7];", 16, 512),
            ("out[thread + 1] = 1;", 10, 256),
            ("out[8 * thread] = 1;", 64, 256),
            ("for (int part = 0; part < 4; part++) out[4 * thread + part] = 1;", 128, 1024),
            ("store<4>(out, thread);", 32, 1024),
            ("if (lane == 0) out[thread] = 1;", 2, 8),
            ("copy_async<16>(words + 4 * thread, in + 4 * thread, lane < 8 ? 8 : 0);" + DRAIN, 8, 128),
        ]:
            with self.subTest(body):
                launch = counts_of(body)
                self.assertEqual((launch.sectors, launch.used_bytes), (sectors, used_bytes))

    def test_bank_conflicts(self) -> None:
        # The figures are for each warp.
        for body, passes, conflicts in [
            ("out[thread] = words[lane / 2] + reinterpret_cast<unsigned short*>(shared)[lane];", 2, 0),
            ("words[32 * lane] = 1;", 32, 31),
            ("words[33 * lane] = 1;", 1, 0),
            ("store<2>(shared, lane);", 2, 0),
            ("store<2>(shared, 2 * lane);", 4, 2),
            ("store<4>(shared, lane);", 4, 0),
            ("store<4>(shared, lane % 8 * 4 + lane / 8);", 16, 12),
            ("u32 got[4]; load_matrices<true>(got, shared + 128 * lane);", 32, 28),
            ("copy_async<16>(shared + 32 * thread, in, 16);" + DRAIN, 8, 4),
        ]:
            with self.subTest(body):
                launch = counts_of(body)
                self.assertEqual((launch.shared_passes, launch.conflicts), (2 * passes, 2 * conflicts))

    def test_a_sample_is_scaled_to_the_live_blocks(self) -> None:
        launch = counts_of("if (blockIdx.x % 10 + in[0] == 3 && thread == 63) out[0] = fmaf(in[1], 2, 3);", 100_000)
        self.assertEqual((launch.blocks, launch.live_blocks, launch.f32_operations), (100_000, 10_000, 20_000))
        launch = counts_of(MAIN_LOOP, 200)
        self.assertEqual((launch.live_blocks, launch.bf16_operations), (132, 132 * 2 * 4 * 64 * 2 * 16 * 8 * 16))
        # The sample's sectors stand for more than both operands have.
        self.assertEqual(launch.bytes, 2 * 4 * 4096)

    def test_only_small_launches_take_effect(self) -> None:
        for blocks, expected in [(8, [1, 1]), (9, [0, 0])]:
            with tempfile.NamedTemporaryFile() as file:
                result = run("if (thread == 0) out[blockIdx.x]++;", blocks, EMULATOR_COUNTS=file.name)
            self.assertEqual(result[:2], expected)


class PlantedFaults(unittest.TestCase):
    def row_of(self, old: str, new: str) -> Row:
        self.assertIn(old, MAIN_LOOP)
        body = MAIN_LOOP.replace(old, new)
        kernel = Kernel(PRELUDE, "", kernel_text(body), "planted")
        code = machine_code_of([kernel], "sm_90")
        return Row(kernel, "matmul", [], "bf16", counts_of(body, 200), machine_code=code)

    def check(self, old: str, new: str, expected: str) -> Row:
        row = self.row_of(old, new)
        self.assertRegex("; ".join(row.misses()), f"^[^;]*{expected}[^;]*$")
        return row

    def test_the_kernel_itself_misses_nothing(self) -> None:
        row = self.row_of("", "")
        self.assertTrue(row.is_large_bf16_matmul())
        self.assertEqual(row.misses(), [])

    def test_live_blocks_and_sectors_count_in_heavy_kernels(self) -> None:
        for row in (self.check(">= 132", ">= 131", "131 live blocks"), self.check("in + 4 *", "in + 8 *", "sectors")):
            self.assertEqual(replace(row, share=0.005).misses(), [])

    def test_bank_conflicts(self) -> None:
        self.check("16 * lane", "32 * lane", "bank conflicts")
        self.check("16 * thread", "32 * thread", "bank conflicts")

    def test_a_starved_main_loop(self) -> None:
        self.check("part < 64", "part < 8", "HMMA in its main loop")

    def test_generic_accesses(self) -> None:
        self.check("out[thread] =", "(in[1] ? out : words)[thread] =", "generic accesses")

    def test_spills(self) -> None:
        held = "u32 held[300]; UNROLL for (int at = 0; at < 300; at++) held[at] = out[at]; __syncthreads();"
        used = "UNROLL for (int at = 0; at < 300; at++) out[64 * (at % 64) + thread] ^= held[at] * in[at];"
        self.check("float total = 0;", f"{held} {used} float total = 0;", "bytes spilled")


if __name__ == "__main__":
    unittest.main()
