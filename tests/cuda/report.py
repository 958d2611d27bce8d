"""Turns the GPU check's results into verdicts on speed, and into tables."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from items import PASSED, Result

Figure = dict[str, Any]

PRECISIONS = ("f32", "tf32", "bf16")


class Target(NamedTuple):
    """Our time must be at most that of PyTorch's `runner`, divided by `speedup`."""

    workload: str
    precision: str
    runner: str
    speedup: float
    ours: str = "ours"


TARGETS = [
    *(Target("mlp-train", precision, "eager", 3.0) for precision in PRECISIONS),
    *(Target("mlp-train", precision, "graph", 1.2) for precision in PRECISIONS),
    Target("gpt2-train", "bf16", "eager", 1.0),
    Target("unet-train", "bf16", "eager", 1.0),
    *(Target(f"gpt2-decode-{prompt}", kind, "graph", 1.3) for prompt in (100, 1000) for kind in ("f32", "bf16")),
    *(Target("product", precision, "cuBLAS", 0.7, ours="our matmul") for precision in ("tf32", "bf16")),
    Target("chain", "f32", "device copy", 0.85),
    Target("download-pinned", "f32", "eager", 0.9),
    Target("download-pageable", "f32", "eager", 1.0),
]
# Of the workload `launches`, at each size.
TURNS = {"launches": 1000, "small-launches": 10}
SHOWN_KERNELS = 10


def has_passed(results: list[Result]) -> bool:
    return bool(results) and all(result.passed for result in results)


def figures_with(key: str, results: list[Result]) -> list[Figure]:
    return [
        figure for result in results if result.name.startswith("workload") for figure in result.figures if key in figure
    ]


def times(results: list[Result]) -> dict[tuple[str, str, str], float]:
    """Milliseconds by workload, precision and runner."""
    measured = {
        (run["workload"], run["precision"], run["runner"]): run["ms"] for run in figures_with("runner", results)
    }
    # Under autocast a call also rounds the operands, which cuBLAS is not asked to do.
    for kernel in figures_with("kernel", results):
        if kernel["workload"].endswith("product") and "matmul" in kernel["kernel"]:
            measured[kernel["workload"], kernel["precision"], "our matmul"] = kernel["ms"]
    return measured


def judge_speed(results: list[Result]) -> list[Result]:
    measured, verdicts = times(results), []
    for workload, precision, runner, speedup, our_runner in TARGETS:
        ours, theirs = (measured.get((workload, precision, name)) for name in (our_runner, runner))
        if ours is None or theirs is None:
            verdict = "NOT RUN: one of the two has no time"
        else:
            verdict = PASSED if theirs / ours >= speedup else f"FAILED: it is {theirs / ours:.2f} times as fast"
        verdicts.append(Result(f"speed: {workload} in {precision}, {speedup} times as fast as {runner}", verdict))
    return verdicts


def best_rate(results: list[Result], workload: str, precision: str, unit: str) -> float | None:
    """The bytes or operations a millisecond of whoever runs that workload fastest."""

    def is_own(figure: Figure) -> bool:
        return (figure["workload"].removeprefix("small-"), figure["precision"]) == (workload, precision)

    work = sum(kernel[unit] for kernel in figures_with("kernel", results) if is_own(kernel))
    return work / min(own["ms"] for own in figures_with("runner", results) if is_own(own)) if work else None


def machine(results: list[Result]) -> Iterator[str]:
    for result in results:
        if result.name.startswith("versions"):
            yield from (f"{key}: {value}" for figure in result.figures for key, value in figure.items())
    if rate := best_rate(results, "chain", "f32", "bytes"):
        yield f"copy rate: {rate / 1e6:.4g} GB/s"
    for precision in PRECISIONS:
        if rate := best_rate(results, "product", precision, "operations"):
            yield f"product rate in {precision}: {rate / 1e9:.4g} TFLOP/s"
    for (workload, _, runner), ms in times(results).items():
        if workload in TURNS and runner != "eager":
            yield f"a turn of a nearly empty loop ({runner}): {1e3 * ms / TURNS[workload]:.3g} µs"


def workload_table(results: list[Result]) -> Iterator[str]:
    measured = times(results)
    yield f"{'workload':32}{'ours, ms':>10}{'eager':>10}{'graph':>10}  error"
    for own in figures_with("error", results):
        cells = (measured.get((own["workload"], own["precision"], runner)) for runner in ("ours", "eager", "graph"))
        row = "".join(f"{'-' if ms is None else f'{ms:.4g}':>10}" for ms in cells)
        yield f"{own['workload']:26}{own['precision']:6}{row}  {own['error']:.0e} against {own['reference']}"


def kernel_table(results: list[Result]) -> Iterator[str]:
    """A floor is the time for a kernel's bytes or its operations at the best rates seen, plus its launch and wait."""
    kernels = [own for own in figures_with("kernel", results) if own["workload"] not in TURNS]
    bandwidth = best_rate(results, "chain", "f32", "bytes")
    rates = {precision: best_rate(results, "product", precision, "operations") for precision in PRECISIONS}
    if not bandwidth or not all(rates.values()):
        yield "No kernel has a floor, since the workloads `chain` and `product` gave no rates."
        return
    launch = min(own["ms"] / own["count"] for own in kernels)
    rows: dict[str, tuple[float, str]] = {}
    for own in kernels:
        floor = own["count"] * launch + max(own["bytes"] / bandwidth, own["operations"] / rates[own["precision"]])
        same_run = (other for other in kernels if all(other[key] == own[key] for key in ("workload", "precision")))
        lost = (own["ms"] - floor) / sum(other["ms"] for other in same_run)
        kernel = f"{own['kernel']}, lines {own['lines']}"
        text = f"{lost:5.0%}{own['ms']:10.4g}{floor:10.4g}  {own['workload']} in {own['precision']}: {kernel}"
        # Of a kernel's two precisions, only the worse is listed.
        key = f"{own['workload']} {kernel}"
        rows[key] = max(rows.get(key, (lost, text)), (lost, text))
    yield f"The {SHOWN_KERNELS} kernels furthest above their floor, by the share of their workload's time that is lost:"
    yield f"{'lost':>5}{'ms':>10}{'floor':>10}"
    yield from (text for _, text in sorted(rows.values(), reverse=True)[:SHOWN_KERNELS])


def sweep_table(results: list[Result]) -> Iterator[str]:
    """A loss is how much longer the cost model's choice takes than the best that was timed."""
    figures = [figure for result in results if result.name.startswith("sweep") for figure in result.figures]
    yield f"{'the sweep':44}{'best':>20}{'µs':>9}{'present loss':>14}{'fitted loss':>13}"
    for case in (figure for figure in figures if "best" in figure):
        losses = f"{case['present loss']:14.0%}{case['fitted loss']:13.0%}"
        yield f"{case['case']:44}{case['best']:>20}{1e3 * case['ms']:9.1f}{losses}"
    for fit in (figure for figure in figures if "fitted" in figure):
        for name in ("present", "fitted"):
            error, loss = fit[name]["error"], fit[name]["loss"]
            yield f"{name}: {fit[name]['costs']}; its times are off by {error:.0%}, and its choices lose {loss:.0%}"


def summary(results: list[Result], left_out: list[str]) -> str:
    failures = [f"{result.name}: {result.verdict}" for result in results if not result.passed]
    verdict = "PASSED" if has_passed(results) else "FAILED"
    parts = [
        list(machine(results)),
        list(workload_table(results)),
        list(sweep_table(results)),
        list(kernel_table(results)),
        ["This run leaves out:", *(f"- {what}" for what in left_out)],
        [*failures, f"{verdict}: {len(results) - len(failures)} of {len(results)} items passed."],
    ]
    return "\n\n".join("\n".join(lines) for lines in parts) + "\n"
