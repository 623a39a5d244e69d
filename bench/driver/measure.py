"""The ways to run one side of a comparison and get its figures.

In a command, the name of a built program stands for its path, and ~N for a size that a quick run
divides by 100.
"""

import gzip
import os
import random
import re
import shlex
import signal
import subprocess
import tempfile
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

Figures = dict[str, float]

TIMEOUT_SECONDS = 60


class Failure(Exception):
    """A side gave no figures that can be trusted."""


def proc_value(path: str, key: str) -> str:
    """The value on a `key: value` line of a /proc file, or nothing."""
    found = re.search(rf"^{key}\s*:\s*(.*)", Path(path).read_text(), re.MULTILINE)
    return found[1] if found else ""


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


@dataclass(frozen=True)
class Machine:
    """Starts commands, pinned. `cores` are indexes into the CPUs that this process may use."""

    programs: dict[str, Path]
    quick: bool
    brief: bool = False  # a load lasts for one short turn

    def scale(self, size: int) -> int:
        return size // 100 if self.quick else size

    def expand(self, command: str, cores: tuple[int, ...]) -> list[str]:
        cpus = sorted(os.sched_getaffinity(0))
        if max(cores) >= len(cpus):
            raise Failure("needs two CPUs")
        command = re.sub(r"(?<= )~(\d+)", lambda size: str(self.scale(int(size[1]))), command)
        words = [str(self.programs.get(word, word)) for word in shlex.split(command)]
        return ["taskset", "-c", ",".join(str(cpus[core]) for core in cores), *words]

    @contextmanager
    def start(
        self, command: str, cores: tuple[int, ...], output: int
    ) -> Iterator["subprocess.Popen[bytes]"]:
        """Whatever the command started ends with the block."""
        environment = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin"}
        if self.quick or self.brief:
            environment["BENCH_SECONDS"] = "0.01" if self.quick else "0.03"
        with subprocess.Popen(
            self.expand(command, cores),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environment,
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def run(self, command: str, cores: tuple[int, ...]) -> bytes:
        with self.start(command, cores, subprocess.PIPE) as process:
            try:
                output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                raise Failure(f"no result within {TIMEOUT_SECONDS} s") from None
        if process.returncode != 0:
            reason = last_line((errors or output).decode(errors="replace"))
            raise Failure(f"status {process.returncode}: {reason}")
        return output

    def figures(self, command: str, cores: tuple[int, ...]) -> Figures:
        lines = re.findall(r"^(\w+)=(-?[\d.]+)$", self.run(command, cores).decode(), re.MULTILINE)
        return {name: float(value) for name, value in lines}


class Side(ABC):
    """Equal sides are measured once a run, however many rows use them."""

    @abstractmethod
    def measure(self, machine: Machine) -> Figures:
        """Raises Failure."""

    def wants_run(self, number: int) -> bool:
        return True


@dataclass(frozen=True)
class Program(Side):
    """A measuring program. One that is slow or always gives the same answer sets `max_runs`."""

    command: str
    cores: int = 1
    max_runs: int | None = None
    gibibytes: int = 0
    beside: str = ""  # tells apart runs of one command that must each follow their own rival

    def __str__(self) -> str:
        return self.command

    def wants_run(self, number: int) -> bool:
        return self.max_runs is None or number <= self.max_runs

    def measure(self, machine: Machine) -> Figures:
        available = int(proc_value("/proc/meminfo", "MemAvailable").split()[0]) << 10
        if available < machine.scale(self.gibibytes << 30):
            raise Failure(f"needs {self.gibibytes} GiB of free memory")
        return machine.figures(self.command, tuple(range(self.cores)))


@cache
def sample_text(size: int) -> bytes:
    """Seeded words, which compress about as well as prose."""
    generator = random.Random(1)
    words = [generator.randbytes(generator.randint(1, 5)).hex() for _ in range(5000)]
    return " ".join(generator.choices(words, k=size // 6)).encode()[:size]


@dataclass(frozen=True)
class Compressor(Side):
    """A command on two cores that writes FILE.gz. Reading a pipe would take part of a core."""

    command: str

    def __str__(self) -> str:
        return self.command

    def measure(self, machine: Machine) -> Figures:
        text = sample_text(machine.scale(32 << 20))
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "text")
            source.write_bytes(text)
            start = time.monotonic_ns()
            machine.run(f"{self.command} {source}", (0, 1))
            elapsed = time.monotonic_ns() - start
            packed = source.with_suffix(".gz").read_bytes()
        try:
            if gzip.decompress(packed) == text:
                return {"ns": elapsed}
        except (EOFError, OSError, zlib.error):
            pass
        raise Failure("the output does not unpack to the input")


@dataclass(frozen=True)
class PidMax(Side):
    """The most kernel threads that there can be. Reaching it would starve the whole machine."""

    def __str__(self) -> str:
        return "kernel.pid_max"

    def measure(self, machine: Machine) -> Figures:
        return {"alive": int(Path("/proc/sys/kernel/pid_max").read_text())}
