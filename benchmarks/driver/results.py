"""What was measured. It is kept between runs, so that a report can be made in pieces."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

PASSES = ("forward", "input gradient", "weight gradient")


@dataclass
class Ceilings:
    processor: str
    instructions: str
    threads: int
    # Operations a second, and bytes a second. A copy counts the bytes that it reads and those that it writes.
    arithmetic: float
    read: float
    copy: float


@dataclass
class Race:
    description: str
    seconds: float
    allocations: int
    peers: dict[str, float]
    failed: list[str]
    skipped: list[str]
    # A call's operations or bytes, and the field of `Ceilings` that limits them.
    work: int
    ceiling: str

    @property
    def fastest(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)


@dataclass
class Layer:
    label: str
    operations: int
    # Seconds for each of `PASSES`. PyTorch's are empty if it was not run.
    ours: list[float]
    pytorch: list[float]


@dataclass
class Comparison:
    call: str
    kind: str
    what: str
    seconds: float
    baseline: float


@dataclass
class Result:
    """All of it is from one run, so no ratio mixes two."""

    ceilings: Ceilings
    race: Race | None = None
    layers: list[Layer] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)


FILE = TypeAdapter(Result)


def save(folder: Path, name: str, result: Result) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.json").write_bytes(FILE.dump_json(result, indent=2))


def load(folder: Path, names: list[str]) -> dict[str, Result]:
    files = {name: folder / f"{name}.json" for name in names}
    return {name: FILE.validate_json(file.read_bytes()) for name, file in files.items() if file.exists()}


def forget(folder: Path, name: str) -> None:
    (folder / f"{name}.json").unlink(missing_ok=True)
