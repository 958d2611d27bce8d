"""Checks and times the CUDA back end on a GPU, in under ten minutes. An item that could not run is a failure."""

import argparse
import importlib.util
import json
import math
import os
import re
import shutil
import site
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import report
from items import Item, Result, Runner

ROOT = Path(__file__).resolve().parents[2]
BUNDLE = ROOT / "tests/cuda/bundle.tar.xz"
# PyTorch's side of each workload is in the benchmarks' driver.
PEER_ENVIRONMENT = {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT / "benchmarks"), os.getenv("PYTHONPATH")]))}

# The second of the run by which each stage must end. Time that one leaves unused goes to the next.
STAGES = {"versions": 40, "probes": 70, "tests": 200, "sweep": 240, "workloads": 535, "sanitizers": 585}
# Each tests one thing that the back end assumes of a GPU, and that the emulator can only assume too.
PROBES = {
    "TF32 fragments": "tf32_fragments_have_the_documented_layout",
    "bf16 fragments": "bf16_fragments_have_the_documented_layout",
    "ldmatrix": "ldmatrix_gives_each_lane_its_words",
    "cp.async": "an_asynchronous_copy_fills_its_rest_with_zeros",
    "a replay with new addresses": "rate_mask_batch_model_and_input_all_take_effect_on_replay",
    "copies through pinned memory": "long_copies_arrive_whole",
    "freeing what queued work uses": "what_queued_work_uses_may_be_dropped_or_overwritten",
    "a new graph beside another thread's frees": "a_new_graph_is_safe_beside_another_threads_frees",
    "a graph's branches": "branches_join_before_their_results_are_read",
    "the upload stream": "uploads_run_ahead_of_their_calls",
    "one rank through NCCL": "one_rank_averages_through_nccl",
}
RANDOM_PROGRAMS = "random_programs_match_the_interpreter"
REAL_NVRTC_TEST = "nvidias_own_versions_compile"
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")
MOST_TESTS_IN_AN_ITEM = 40
TORCH_VERSIONS = (
    "import json, torch; print(json.dumps({'PyTorch': torch.__version__, 'its CUDA': torch.version.cuda, "
    "'cuDNN': torch.backends.cudnn.version(), 'GPU': str(torch.cuda.get_device_properties(0))}))"
)


@dataclass
class Test:
    binary: Path
    name: str

    def is_named(self, name: str) -> bool:
        return self.name.split("::")[-1] == name


class Check:
    def __init__(self, bundle: Path, results: Path, is_small: bool, only: str) -> None:
        self.bundle, self.is_small, self.only = bundle, is_small, re.compile(only)
        self.is_emulated = "EMULATOR_FOLDER" in os.environ
        self.runner = Runner(results, ROOT / "tests", self.environment())
        self.left_out = [f"every item whose name does not match `{only}`"] if only else []
        contents = json.loads((bundle / "contents.json").read_text())
        self.tests = [Test(bundle / binary, name) for binary, names in contents["tests"].items() for name in names]
        self.workloads: dict[str, list[str]] = contents["workloads"]
        self.small_workloads = [name for name in self.workloads if name.startswith("small-")]
        self.chosen_workloads = [name for name in self.workloads if (name in self.small_workloads) == is_small]
        self.sanitizer = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")

    def environment(self) -> dict[str, str]:
        """PyTorch's wheels bring NVRTC and NCCL, which serve where no toolkit is installed."""
        wheels = [
            path.parent
            for folder in site.getsitepackages()
            for library in ("nvrtc", "nccl")
            for path in Path(folder).glob(f"nvidia/*/lib/lib{library}.so*")
        ]
        paths = [os.environ.get("LD_LIBRARY_PATH"), *wheels, self.bundle / "lib"]
        return {
            # The emulator has a cache of its own.
            "TENSOR_CACHE_DIR": str(self.bundle / "cache"),
            **os.environ,
            "LD_LIBRARY_PATH": ":".join(str(path) for path in paths if path),
            "INSTA_WORKSPACE_ROOT": str(ROOT),
            "INSTA_UPDATE": "no",
            "PYTHONUNBUFFERED": "1",
        }

    def run(self) -> None:
        self.run_stage("versions", list(self.versions()))
        self.run_stage("probes", [self.one_test(f"probe: {what}", name, 30) for what, name in PROBES.items()])
        self.run_tests()
        sweep = [self.bundle / "gpu", "small-sweep" if self.is_small else "sweep"]
        self.run_stage("sweep", [Item("sweep of tiles and splits", sweep, 40, must_print='"fitted"')])
        self.run_workloads()
        if self.is_small:
            self.left_out.append(f"compute-sanitizer's {', '.join(SANITIZER_TOOLS)}")
        else:
            self.run_stage("sanitizers", list(self.sanitized_workloads()))

    def run_stage(self, stage: str, items: list[Item]) -> list[Result]:
        return self.run_items(stage, [item for item in items if self.only.search(item.name)])

    def run_items(self, stage: str, items: list[Item]) -> list[Result]:
        if self.is_small:
            # The emulator is slow, and CI's machine is shared.
            for item in items:
                item.seconds *= 10
        return self.runner.run_together(items, math.inf if self.is_small else STAGES[stage])

    def versions(self) -> Iterator[Item]:
        yield Item("versions: ours", [self.bundle / "gpu", "device"], 20, must_print="NVRTC")
        if self.is_small:
            self.left_out.append("the driver's and PyTorch's versions")
        else:
            yield Item("versions: the driver", ["nvidia-smi"], 20)
            yield Item("versions: PyTorch", [sys.executable, "-c", TORCH_VERSIONS], 40)

    def one_test(self, item: str, name: str, seconds: float) -> Item:
        for test in self.tests:
            if test.is_named(name):
                return tests_item(item, [test], seconds)
        return Item(item, [], seconds, obstacle=f"the bundle has no test `{name}`")

    def run_tests(self) -> None:
        groups = dict(self.test_groups())
        items = [tests_item(name, tests, 90) for name, tests in groups.items()]
        results = self.run_stage("tests", [*self.random_programs(), *self.compilations(), *items])

        # A fault on the GPU fails every later test of its process, so each is tried alone, and then with memcheck.
        suspects = {
            f"{result.name}, {test.name} alone": test
            for result in results
            if not result.passed
            for test in groups.get(result.name, [])
            if f"test {test.name} ... ok" not in result.output
        }
        results = self.run_stage("tests", [tests_item(name, [test], 30) for name, test in suspects.items()])
        if not self.is_small:
            guilty = [tests_item(result.name, [suspects[result.name]], 30) for result in results if not result.passed]
            self.run_stage("tests", [self.sanitized("memcheck", item) for item in guilty])

    def test_groups(self) -> Iterator[tuple[str, list[Test]]]:
        apart = [*PROBES.values(), RANDOM_PROGRAMS]
        if self.is_emulated and "REAL_NVRTCS" not in os.environ:
            self.left_out.append(f"the test `{REAL_NVRTC_TEST}`, for which tests/cuda/check fetches three compilers")
            apart.append(REAL_NVRTC_TEST)
        tests = [test for test in self.tests if not any(map(test.is_named, apart))]
        if not self.is_emulated:
            self.left_out.append("the tests of the module `emulated`, which need the emulator")
            tests = [test for test in tests if "emulated" not in test.name.split("::")]
        for binary in dict.fromkeys(test.binary for test in tests):
            own = [test for test in tests if test.binary == binary]
            for first in range(0, len(own), MOST_TESTS_IN_AN_ITEM):
                group = own[first : first + MOST_TESTS_IN_AN_ITEM]
                yield f"tests: {binary.name} {first + 1} to {first + len(group)}", group

    def random_programs(self) -> Iterator[Item]:
        count, each = (20, 10) if self.is_small else (200, 20)
        if self.is_small:
            self.left_out.append("the random programs 20 to 199")
        for seed in range(0, count, each):
            item = self.one_test(f"random programs: {seed} to {seed + each - 1}", RANDOM_PROGRAMS, 120)
            item.command = [*item.command, "--nocapture"]
            item.environment = {"SEED": str(seed), "COUNT": str(each)}
            yield item

    def compilations(self) -> Iterator[Item]:
        """These compile whatever the bundle's cubins do not cover, while the cores are shared anyway."""
        for name in self.chosen_workloads + ([] if self.is_small else ["sweep"]):
            yield Item(f"compile: {name}", [self.bundle / "gpu", "compile", name], 120)

    def run_workloads(self) -> None:
        has_torch = importlib.util.find_spec("torch") is not None
        if self.is_small:
            full = [name for name in self.workloads if name not in self.small_workloads]
            self.left_out.append(f"the workloads at full size ({', '.join(full)}); these times mean nothing")
            self.left_out.append("the sweep at full size; the constants that it fits here mean nothing")
            self.left_out.append("PyTorch's times, and the targets for speed")
        if self.is_small and not has_torch:
            self.left_out.append("PyTorch's results, as it is not installed; the reference is our CPU back end")
        names = [name for name in self.chosen_workloads if self.only.search(f"workload: {name}")]
        has_peer = has_torch or not self.is_small
        with tempfile.TemporaryDirectory() as folder:
            if has_peer and names:
                # Loading PyTorch takes longer than most workloads, so one process runs them all.
                runs = [f"{name}:{','.join(self.workloads[name])}" for name in names]
                peer = [sys.executable, "-m", "driver.gpu_peers", folder, *runs, *["--untimed"] * self.is_small]
                self.run_items("workloads", [Item("workloads in PyTorch", peer, 180, PEER_ENVIRONMENT)])
            for name in names:
                command: list[str | Path] = [self.bundle / "gpu", "time", name, *[Path(folder, name)] * has_peer]
                ours = Item(f"workload: {name}", command, 60, must_print='"ms"')
                if has_peer and not Path(folder, name, "expected.safetensors").exists():
                    ours.obstacle = "PyTorch gave no results to compare with"
                self.run_items("workloads", [ours])
        if not self.is_small:
            for result in report.judge_speed(self.runner.results):
                if self.only.search(result.name):
                    self.runner.record(result)

    def sanitized_workloads(self) -> Iterator[Item]:
        for tool in SANITIZER_TOOLS:
            for name in self.small_workloads:
                yield self.sanitized(tool, Item(name, [self.bundle / "gpu", "check", name], 40))
        for what, name in PROBES.items():
            # NCCL's kernels are not ours to check.
            if "NCCL" not in what:
                yield self.sanitized("memcheck", self.one_test(what, name, 40))

    def sanitized(self, tool: str, item: Item) -> Item:
        options = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
        obstacle = item.obstacle if self.sanitizer else "there is no compute-sanitizer"
        command = [self.sanitizer or "", *options, *item.command]
        return Item(f"{tool}: {item.name}", command, item.seconds, item.environment, item.must_print, obstacle)


def tests_item(name: str, tests: list[Test], seconds: float) -> Item:
    options = ["--include-ignored", "--test-threads=1", "--exact"]
    command = [str(tests[0].binary), *options, *(test.name for test in tests)]
    return Item(name, command, seconds, must_print=f"ok. {len(tests)} passed")


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/cuda/gpu run", description=__doc__)
    parser.add_argument("--small", action="store_true", help="a setting for the emulator, which lists what it omits")
    parser.add_argument("--only", default="", metavar="REGEX", help="run only the items whose names match")
    parser.add_argument("--results", type=Path, default=ROOT / "target/gpu-results", metavar="FOLDER")
    arguments = parser.parse_args()
    if not BUNDLE.exists():
        parser.error(f"there is no {BUNDLE}; write it with `tests/cuda/gpu build`, and copy it by name")

    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(BUNDLE) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(folder)
        check = Check(Path(folder), arguments.results.resolve(), arguments.small, arguments.only)
        check.run()
    text = report.summary(check.runner.results, check.left_out)
    (check.runner.folder / "report.txt").write_text(text)
    print(f"\n{text}The results and all output are in {check.runner.folder}")
    return not report.has_passed(check.runner.results)


if __name__ == "__main__":
    sys.exit(main())
