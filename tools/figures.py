"""Puts benchmark results into the manual's table and plots: figures.py RESULTS.json..."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from plot import draw_margins, draw_series

PAGE = Path("docs/benchmarks.md")
IMAGES = Path("docs/images")
USUAL_RECORDS = 1_000_000
ROW = re.compile(r"\| (\w+) \| `([\w-]+)` \| ([\d.]+) \|.* \| ([≤≥]) ([\d.]+) \| (.+) \|")
MACHINE = re.compile(r"- (\d+ cores of .*): (`.*`)")
UNITS = {"ops/s": "", "ratio": "", "bytes/op": " B"}


def cells(suite: str, row: dict[str, Any]) -> str:
    def side(value: float) -> str:
        digits = 2 if row["unit"] == "ratio" else 0
        return f"{value:,.{digits}f}" + UNITS.get(row["unit"], f" {row['unit']}")

    rounds = f"{row['min']:.2f}" + ("" if row["min"] == row["max"] else f" to {row['max']:.2f}")
    target = f"{'≤' if row.get('atMost') else '≥'} {row['target']:g}"
    verdict = "Met" if row["met"] else "**Not met**" if row["valid"] else "**Not valid**"
    figures = [f"{row['value']:.2f}", rounds, side(row["ours"]), side(row["baseline"]), row["rig"], target, verdict]
    return "| " + " | ".join([suite, f"`{row['name']}`", *figures]) + " |"


def this_machine(kept_awake: bool) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = re.sub(r"\((R|TM)\)| Processor", "", model[1]) if model else "an unknown processor"
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") >> 30
    return f"{os.cpu_count()} cores of {processor}, and {memory} GiB" + (", kept awake" if kept_awake else "")


def splice(lines: list[str], pattern: re.Pattern[str], new: list[str]) -> list[str]:
    """Replaces the lines that match, which lie together."""
    found = [at for at, line in enumerate(lines) if pattern.fullmatch(line)]
    return lines[: found[0]] + new + lines[found[-1] + 1 :]


def main(paths: list[str]) -> None:
    lines = PAGE.read_text().split("\n")
    rows = {(found[1], found[2]): found[0] for found in map(ROW.fullmatch, lines) if found}
    machines = {suite: found[1] for found in map(MACHINE.fullmatch, lines) if found for suite in found[2].split(", ")}
    for path in paths:
        report = json.loads(Path(path).read_text())
        if report["quick"] or report["records"] != USUAL_RECORDS:
            sys.exit(f"{path} is not of the usual size, so its figures do not belong in {PAGE}")
        suite, measured = report["suite"], {row["name"]: row for row in report["rows"]}
        rows.update({(suite, name): cells(suite, row) for name, row in measured.items()})
        if all(name in measured for its_suite, name in rows if its_suite == suite):
            machines[f"`{suite}`"] = this_machine(report.get("keptAwake", False))
        if "burst" in measured:
            (IMAGES / "burst.svg").write_text(draw_series(measured["burst"]["series"]))

    suites = {machine: [suite for suite in machines if machines[suite] == machine] for machine in machines.values()}
    lines = splice(lines, MACHINE, [f"- {machine}: {', '.join(names)}" for machine, names in suites.items()])
    PAGE.write_text("\n".join(splice(lines, ROW, list(rows.values()))))
    margins = {}
    for found in filter(None, map(ROW.fullmatch, rows.values())):
        ratio = float(found[3]) / float(found[5])
        margins[f"{found[1]}: {found[2]}"] = (ratio if found[4] == "≥" else 1 / max(ratio, 0.01), found[6] == "Met")
    (IMAGES / "margins.svg").write_text(draw_margins(margins))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(sys.argv[1:])
