"""What the machine can do at best."""

import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

from .programs import run
from .results import Ceilings
from .settings import OUTPUT, Settings

# The program takes four timings, each for this share of the sampling time.
SHARE = 1 / 5


def measure_ceilings(program: Path, settings: Settings) -> Ceilings:
    report = subprocess.check_output(["lscpu"], env=os.environ | {"LC_ALL": "C"}, text=True)
    processor = ", ".join(re.findall(r"^\s*Model name:\s*(.+)", report, re.MULTILINE))
    return Ceilings(processor, **run(program, OUTPUT, settings.seconds * SHARE)[0])


def higher(a: Ceilings, b: Ceilings) -> Ceilings:
    return replace(a, arithmetic=max(a.arithmetic, b.arithmetic), read=max(a.read, b.read), copy=max(a.copy, b.copy))
