"""Times our programs beside other frameworks and the machine's ceilings, or checks them against PyTorch."""

import argparse
import math
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

from . import results
from .ceilings import higher, measure_ceilings
from .check import check
from .precisions import precisions_table
from .programs import Failure, build_ours, run
from .race import race
from .ranks import time_ranks
from .report import update_docs, write_report
from .results import Comparison, Result
from .settings import CORES, OUTPUT, PEERS, RUST_PEERS, Settings
from .sweeps import SWEEPS, check_sweep, time_sweep
from .tables import tables
from .timing import tune_process
from .workloads import PUBLISHED, TWINS, WORKLOADS

CHECKED = [*WORKLOADS, *TWINS, *PUBLISHED, *SWEEPS]
USUAL = [*WORKLOADS, *SWEEPS, "scaling", "contention"]
# It needs MPI, so it runs only when it is asked for.
TIMED = [*USUAL, "ranks"]


def main() -> int:
    arguments = parse_arguments()
    # Every process that this one starts sizes its thread pool by the cores that it may use.
    os.sched_setaffinity(0, CORES[: arguments.threads])
    tune_process(arguments.threads)
    if arguments.check:
        return check_all(arguments.workloads or CHECKED, arguments.cuda)

    settings = Settings(arguments.threads, arguments.seconds, arguments.rounds, arguments.peers)
    if arguments.precisions:
        print(precisions_table(settings))
        return 0

    folder, status = arguments.output or OUTPUT / f"threads-{arguments.threads}", 0
    if not arguments.report:
        status = time_all(arguments.workloads or USUAL, settings, folder)
    kept = results.load(folder, TIMED)
    if not kept:
        sys.exit(f"there are no results in {folder}")
    write_report(kept, folder)
    if arguments.docs:
        update_docs(kept, arguments.threads)
    shown = {name: result for name, result in kept.items() if name in (arguments.workloads or TIMED)}
    print("", *tables(shown).values(), f"The report of all results so far is in {folder}.", sep="\n\n")
    return status


def each(names: list[str], task: Callable[[str], str]) -> int:
    """Goes on after a failure, and gives the exit status."""
    failed = []
    for name in names:
        torch.manual_seed(1)
        try:
            print(f"{name}: {task(name)}", flush=True)
        except Failure as reason:
            print(f"{name}: FAILED: {reason}", flush=True)
            failed.append(name)
    if failed:
        print(f"{len(failed)} of {len(names)} failed: {', '.join(failed)}")
    return int(bool(failed))


def check_all(names: list[str], cuda: bool) -> int:
    shared_programs = dict.fromkeys(TWINS, "smooth-twins") | dict.fromkeys(PUBLISHED, "published-models")
    binaries = {name: shared_programs.get(name, name) for name in names}
    workloads = {**WORKLOADS, **TWINS, **PUBLISHED}
    programs = build_ours(sorted(set(binaries.values())), cuda)

    def check_one(name: str) -> str:
        program = programs[binaries[name]]
        error = check_sweep(name, program) if name in SWEEPS else check(name, workloads[name], program)
        return f"matches PyTorch, with a relative error of {error:.1e}"

    return each(names, check_one)


def time_all(names: list[str], settings: Settings, folder: Path) -> int:
    programs = build_ours(["ceilings", *(name for name in names if name in USUAL)])
    latest = measure_ceilings(programs["ceilings"], settings)

    def time_one(name: str) -> str:
        nonlocal latest
        # An earlier result must not pass for that of a run that failed.
        results.forget(folder, name)
        result, start = Result(latest), time.monotonic()
        if name in WORKLOADS:
            result.race = race(name, programs[name], settings)
        elif name in SWEEPS:
            result.layers = time_sweep(name, programs[name], settings)
        elif name == "ranks":
            result.comparisons = [time_ranks(settings)]
        else:
            result.comparisons = [Comparison(**line) for line in run(programs[name], folder, settings.seconds / 2)]
        # A shared machine's speed drifts, so the ceilings are the higher of those just before and just after.
        latest = measure_ceilings(programs["ceilings"], settings)
        result.ceilings = higher(result.ceilings, latest)
        results.save(folder, name, result)
        if result.race and result.race.failed:
            raise Failure(f"it has no time for {', '.join(result.race.failed)}")
        return f"measured in {time.monotonic() - start:.0f} s"

    return each(names, time_one)


def parse_arguments() -> argparse.Namespace:
    cores = len(CORES)
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"ranks, or by default all of {', '.join(USUAL)}")
    add("--threads", type=int, default=cores, help="by default every core")
    usual = ",".join(peer for peer in PEERS if peer not in RUST_PEERS)
    add("--peers", default=usual, help=f"all, none, or some of {','.join(PEERS)}; by default {usual}")
    add("--seconds", type=float, default=1.5, help="how long each timing samples (%(default)s)")
    add("--rounds", type=int, default=2, help="how often ours and the fastest peer take turns (%(default)s)")
    add("--output", type=Path, metavar="FOLDER", help="for results; by default target/benchmarks/threads-N")
    add("--docs", action="store_true", help="also put the tables and the chart in docs/")
    add("--cuda", action="store_true", help="check the CUDA back end")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--check", action="store_true", help="time nothing, and compare our results with PyTorch's")
    instead("--report", action="store_true", help="time nothing, and report the results so far")
    instead("--precisions", action="store_true", help="compare published models' weights in f32, bf16, int8 and int4")
    arguments = parser.parse_intermixed_args()
    arguments.peers = {"all": list(PEERS), "none": []}.get(arguments.peers, arguments.peers.split(","))

    names = CHECKED if arguments.check else TIMED
    for kind, given, known in (("workloads", arguments.workloads, names), ("peers", arguments.peers, list(PEERS))):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"{unknown[0]!r} is not one of the {kind}: {', '.join(known)}")
    if not 1 <= arguments.threads <= cores:
        parser.error(f"--threads is from 1 to {cores} on this machine")
    if not 0 < arguments.seconds < math.inf or arguments.rounds < 1:
        parser.error("--seconds and --rounds are positive")
    if arguments.cuda and not arguments.check:
        parser.error("the peers run on the CPU, so --cuda needs --check; tests/cuda/gpu times a GPU")
    if arguments.docs and arguments.check:
        parser.error("--check has no figures for --docs")
    return arguments


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(str(failure))
