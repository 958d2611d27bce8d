"""Writes the tables and the chart."""

import re
from pathlib import Path

from .chart import chart
from .results import Result
from .settings import ROOT
from .tables import tables

PAGE = ROOT / "docs/benchmarks.md"


def write_report(results: dict[str, Result], folder: Path) -> None:
    (folder / "report.md").write_text("\n\n".join(tables(results).values()) + "\n", "utf-8")
    if picture := chart(results):
        (folder / "chart.svg").write_text(picture, "utf-8")
    else:
        (folder / "chart.svg").unlink(missing_ok=True)


def update_docs(results: dict[str, Result], threads: int) -> None:
    """A table goes between `<!-- several threads: NAME -->`, or `<!-- one thread: NAME -->`, and `<!-- end -->`."""
    found = tables(results)

    def fill(place: re.Match[str]) -> str:
        return f"{place[1]}\n\n{found.get(place[2], 'Not run.')}\n\n<!-- end -->"

    places = rf"(<!-- {'one thread' if threads == 1 else 'several threads'}: ([\w-]+) -->).*?<!-- end -->"
    PAGE.write_text(re.sub(places, fill, PAGE.read_text("utf-8"), flags=re.DOTALL), "utf-8")
    if threads > 1 and (picture := chart(results)):
        PAGE.with_suffix(".svg").write_text(picture, "utf-8")
