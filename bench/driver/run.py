"""Measures corun beside its peers, and prints a table. `make bench` runs this.

Each run measures every row's two sides one after the other, so that a drift in the machine's speed
affects both alike. The exit status is 1 if a row failed; a missed goal is no failure.
"""

import argparse
import os
import platform
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from compare import Results, Table
from measure import Failure, Machine, Side, proc_value
from page_rows import PAGE
from report import chart, markdown, number, page
from rows import TABLE

DEFAULT_RUNS = 5
# Unless a number of runs was asked for, none starts that would end after this. If sides that hang
# use it all in the first run, the rest fail unmeasured.
BUDGET_SECONDS = 8 * 60
# A report replaces what follows this heading.
RESULTS = "## Results\n\n"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"), help="the build folder")
    add("--launcher", type=Path, help="the corun program (default: the one in the build folder)")
    add("--filter", default="", help='a regular expression to find in "section: name"')
    add("--runs", type=int, help=f"how many to take the median of (default: {DEFAULT_RUNS})")
    add("--quick", action="store_true", help="try each row once at a small size; judge nothing")
    add("--report", type=Path, help="measure the manual's rows, for performance.md in this folder")
    arguments = parser.parse_args()
    if arguments.runs is not None and arguments.runs < 1:
        parser.error("--runs must be at least 1")
    try:
        arguments.table = select_rows(re.compile(arguments.filter, re.IGNORECASE))
    except re.error as error:
        parser.error(f"--filter: {error}")
    if arguments.report:
        arguments.table = PAGE
    if not arguments.table:
        parser.error(f"no row matches {arguments.filter}")
    if not (arguments.build / "bench").is_dir():
        parser.error(f"{arguments.build} has no measuring programs: run `make bench-build`")
    return arguments


def select_rows(pattern: re.Pattern[str]) -> Table:
    table = {
        section: [row for row in rows if pattern.search(f"{section}: {row.name}")]
        for section, rows in TABLE.items()
    }
    return {section: rows for section, rows in table.items() if rows}


def find_programs(build: Path, launcher: Path | None) -> dict[str, Path]:
    programs = {path.name: path for path in (build / "bench").iterdir()}
    programs["echo_server"] = build / "example/echo_server"
    programs["corun"] = launcher or build / "bin/corun"
    return {name: path.absolute() for name, path in programs.items()}


def wanted_figures(table: Table) -> dict[Side, set[str]]:
    """The sides in the order of their rows, and what each must print."""
    wanted: dict[Side, set[str]] = {}
    for row in (row for rows in table.values() for row in rows):
        for side, figure in row.sides():
            wanted.setdefault(side, set()).add(figure)
    return wanted


def measure_side(side: Side, names: set[str], machine: Machine, results: Results) -> str:
    try:
        figures = side.measure(machine)
        if missing := names - figures.keys():
            raise Failure(f"it printed no {', '.join(sorted(missing))}")
    except (Failure, OSError) as failure:
        results.failures[side] = str(failure)
        return f"FAILED: {failure}"
    results.samples.setdefault(side, []).append(figures)
    return " ".join(f"{name}={number(figures[name])}" for name in sorted(names))


def measure_all(table: Table, machine: Machine, runs: int, budget: float) -> tuple[Results, int]:
    """Returns the results and the number of runs that there was time for."""
    wanted, results, start = wanted_figures(table), Results(), time.monotonic()
    for run in range(1, runs + 1):
        sides = [side for side in wanted if side.wants_run(run) and side not in results.failures]
        next_run_seconds = 0.0
        for index, side in enumerate(sides, 1):
            began = time.monotonic()
            if run == 1 and began - start > budget:
                results.failures[side] = "no time was left"
                continue
            place = f"{began - start:3.0f} s, run {run}/{runs}, {index}/{len(sides)}"
            print(f"[{place}] {side}: ", end="", file=sys.stderr, flush=True)
            print(measure_side(side, wanted[side], machine, results), file=sys.stderr)
            if side.wants_run(run + 1) and side not in results.failures:
                next_run_seconds += time.monotonic() - began
        if time.monotonic() - start + next_run_seconds > budget:
            break
    return results, run


def package_version(package: str) -> str:
    command = ["dpkg-query", "-W", "-f", "${source:Upstream-Version}", package]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return "(version unknown)"


def describe_machine(build: Path) -> str:
    cpu = proc_value("/proc/cpuinfo", "model name") or platform.machine()
    kernel = ".".join(platform.release().split(".")[:2])
    go = build / "bench/goroutines.version"
    return (
        f"{cpu}, {len(os.sched_getaffinity(0))} CPUs, Linux {kernel}, "
        f"{' '.join(platform.libc_ver())}. Boost {package_version('libboost-context-dev')}, "
        f"State Threads {package_version('libst-dev')}, "
        f"{go.read_text().strip() if go.exists() else 'no Go'}."
    )


def main() -> int:
    arguments = parse_arguments()
    # As an exception, so that the servers that are running are ended.
    for ending in signal.SIGTERM, signal.SIGHUP:
        signal.signal(ending, signal.default_int_handler)
    machine = Machine(find_programs(arguments.build, arguments.launcher), arguments.quick)
    described = describe_machine(arguments.build)
    print(described, file=sys.stderr)

    runs = arguments.runs or (1 if arguments.quick else DEFAULT_RUNS)
    budget = float("inf") if arguments.runs else BUDGET_SECONDS
    results, runs = measure_all(arguments.table, machine, runs, budget)

    method = f"Median of {runs}, pinned; rows that fill gigabytes or cannot vary run once."
    if arguments.quick:
        method = "A quick run at small sizes: the figures mean nothing."
    text = markdown(arguments.table, results, f"{described}\n{method}", not arguments.quick)
    print(f"\n{text}", end="")
    if arguments.report and not results.failures:
        path = arguments.report / "performance.md"
        before = path.read_text("utf-8").partition(RESULTS)[0] if path.exists() else ""
        arguments.report.mkdir(parents=True, exist_ok=True)
        path.write_text(before + RESULTS + page(PAGE, results, f"{described}\n{method}"), "utf-8")
        path.with_suffix(".svg").write_text(chart(PAGE, results), "utf-8")
    return 1 if results.failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("\nInterrupted.")
