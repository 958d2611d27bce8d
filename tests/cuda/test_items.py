"""The GPU check must fail whenever something did not run, and keep what a stopped item printed."""

import contextlib
import io
import json
import math
import os
import tempfile
import unittest
from pathlib import Path

import report
from items import Item, Result, Runner


class Items(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(contextlib.redirect_stdout(io.StringIO()))
        self.runner = Runner(self.folder, self.folder, os.environ)

    def test_a_stopped_item_keeps_its_output_and_earlier_lines_are_on_disk(self) -> None:
        self.runner.run(Item("first", ["echo", '{"ms": 2}'], 60), math.inf)
        result = self.runner.run(Item("slow", ["sh", "-c", "cat results.jsonl; sleep 600"], 2), math.inf)
        self.assertEqual(result.verdict, "FAILED: stopped after 2 s")
        self.assertEqual(json.loads(result.output)["figures"], [{"ms": 2}])
        self.assertIn(result.output, (self.folder / "output.log").read_text())
        self.assertFalse(report.has_passed(self.runner.results))

    def test_what_did_not_run_is_a_failure(self) -> None:
        for item, until in [
            (Item("late", ["true"], 60), 0.0),
            (Item("missing", [self.folder / "nothing"], 60), math.inf),
            (Item("hindered", ["true"], 60, obstacle="no tool"), math.inf),
            (Item("idle", ["echo", "ok. 0 passed"], 60, must_print="ok. 1 passed"), math.inf),
        ]:
            result = self.runner.run(item, until)
            self.assertTrue(result.verdict.startswith("NOT RUN"), result)
            self.assertFalse(report.has_passed([result]))
        self.assertFalse(report.has_passed([]))
        self.assertFalse(any(result.passed for result in report.judge_speed([])))

    def test_a_product_is_judged_by_its_matmul_alone(self) -> None:
        def verdict(matmul_ms: float) -> str:
            times = [("runner", "ours", 9.0), ("runner", "cuBLAS", 1.0), ("kernel", "map", 5.0)]
            lines = (
                json.dumps({"workload": "product", "precision": "bf16", key: name, "ms": ms})
                for key, name, ms in [("kernel", "matmul [8, 8] over 8", matmul_ms), *times]
            )
            verdicts = report.judge_speed([Result("workload: product", "passed", output="\n".join(lines))])
            return next(result.verdict for result in verdicts if "product in bf16" in result.name)

        self.assertEqual([verdict(1.4), verdict(2.0)], ["passed", "FAILED: it is 0.50 times as fast"])

    def test_kernels_are_ranked_by_the_time_above_their_floor(self) -> None:
        def workload(name: str, precision: str, *kernels: tuple[str, float, float, float]) -> Result:
            own = {"workload": name, "precision": precision, "lines": [], "count": 1}
            figures: list[object] = [{**own, "runner": "ours", "ms": sum(kernel[1] for kernel in kernels)}]
            figures += [{**own, **dict(zip(("kernel", "ms", "operations", "bytes"), kernel))} for kernel in kernels]
            return Result(f"workload: {name}", "passed", output="\n".join(map(json.dumps, figures)))

        results = [
            workload("chain", "f32", ("map", 10, 0, 1000)),
            *(workload("product", precision, ("product", 10, 1000, 0)) for precision in report.PRECISIONS),
            workload("net", "f32", ("busy", 60, 5800, 0), ("wasteful", 39, 0, 100), ("tiny", 1, 0, 0)),
        ]
        first, second = list(report.kernel_table(results))[2:4]
        self.assertEqual(first.split()[:7], ["37%", "39", "2", "net", "in", "f32:", "wasteful,"])
        self.assertIn("busy", second)


if __name__ == "__main__":
    unittest.main()
