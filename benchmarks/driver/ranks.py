"""Times the U-Net's training step on two ranks against one process. Each has one core, and a batch of its own."""

import os
import shutil
from pathlib import Path

from .programs import Failure, build, run
from .results import Comparison
from .settings import CORES, OUTPUT, Settings


def time_ranks(settings: Settings) -> Comparison:
    """The pair of turns with the median ratio."""
    mpirun = shutil.which("mpirun")
    if not mpirun or settings.threads < 2:
        raise Failure("it needs two cores, and Open MPI: libopenmpi-dev, openmpi-bin and libclang-dev")
    program = build("ours", ["--bin=ranks", "--features=mpi"], {})["ranks"]
    first, second = (["--cpu-list", core, program, OUTPUT, settings.seconds] for core in CORES[:2])
    options = ["--bind-to", "none", "--oversubscribe"] + ["--allow-run-as-root"] * (os.geteuid() == 0)
    both = [*options, "-n", 1, "taskset", *first, ":", "-n", 1, "taskset", *second]

    def turn() -> tuple[float, float]:
        return run(Path(mpirun), *both)[0]["seconds"], run(Path("taskset"), *first)[0]["seconds"]

    turns = sorted((turn() for _ in range(2 * settings.rounds + 1)), key=lambda pair: pair[0] / pair[1])
    return Comparison("unet-train", "ranks", "two ranks against one", *turns[settings.rounds])
