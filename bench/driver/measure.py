"""The ways to run one side of a comparison and get its figures.

In a command, the name of a built program stands for its path, and ~N for a size that a quick run
divides by 100. With a server, {port}, {pid} and {dir} are its port, process and working folder.
"""

import gzip
import os
import random
import re
import shlex
import signal
import socket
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

DAEMONS = Path(__file__).parent.parent / "daemons"
TIMEOUT_SECONDS = 60
START_SECONDS = 10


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
        if self.quick:
            environment["BENCH_SECONDS"] = "0.01"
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

    def __str__(self) -> str:
        return self.command

    def wants_run(self, number: int) -> bool:
        return self.max_runs is None or number <= self.max_runs

    def measure(self, machine: Machine) -> Figures:
        available = int(proc_value("/proc/meminfo", "MemAvailable").split()[0]) << 10
        if available < machine.scale(self.gibibytes << 30):
            raise Failure(f"needs {self.gibibytes} GiB of free memory")
        return machine.figures(self.command, tuple(range(self.cores)))


@dataclass(frozen=True)
class Server:
    """A server that is running on the first core."""

    port: int
    pid: int
    folder: Path

    def fill(self, text: str) -> str:
        for name, value in ("port", self.port), ("pid", self.pid), ("dir", self.folder):
            text = text.replace(f"{{{name}}}", str(value))
        return text

    def cpu_ns(self) -> int:
        # The id that clock_getcpuclockid gives: all of the process's threads, ended ones included.
        return time.clock_gettime_ns(~self.pid << 3 | 2)


def wait_until_listening(process: "subprocess.Popen[bytes]", port: int) -> None:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port), 1):
            return
        time.sleep(0.005)
    raise Failure("the server did not start")


@contextmanager
def serve(machine: Machine, command: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as name, socket.socket() as reservation:
        # Bound but not listening: the server can share the port, and nobody else is given it.
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        planned = Server(reservation.getsockname()[1], 0, Path(name))
        for template in DAEMONS.iterdir():
            (planned.folder / template.name).write_text(planned.fill(template.read_text()))
        page = planned.folder / "page.txt"
        page.write_text("x" * 64)
        # A daemon that starts as root reads these as another user.
        page.chmod(0o644)
        planned.folder.chmod(0o755)
        log = planned.folder / "server.log"
        with log.open("ab") as output:
            with machine.start(planned.fill(command), (0,), output.fileno()) as process:
                try:
                    wait_until_listening(process, planned.port)
                    yield Server(planned.port, process.pid, planned.folder)
                except Failure as failure:
                    said = last_line(log.read_text(errors="replace")) or "nothing"
                    raise Failure(f"{failure}; the server said {said}") from None


@dataclass(frozen=True)
class Served(Side):
    """A server on one core, and on the other a client that prints the figures."""

    server: str
    client: str

    def __str__(self) -> str:
        return f"{self.server} <- {self.client}"

    def measure(self, machine: Machine) -> Figures:
        with serve(machine, self.server) as server:
            return machine.figures(server.fill(self.client), (1,))


@dataclass(frozen=True)
class Daemon(Side):
    """A server under a stock load tool, which runs once to warm it up and once to measure it."""

    server: str

    def __str__(self) -> str:
        return self.server

    @abstractmethod
    def load(self, machine: Machine, server: Server) -> int:
        """Returns the number of requests that were served correctly."""

    def measure(self, machine: Machine) -> Figures:
        with serve(machine, self.server) as server:
            self.load(machine, server)
            before = server.cpu_ns()
            requests = self.load(machine, server)
            return {"cpu_ns": (server.cpu_ns() - before) / requests}


class Wrk(Daemon):
    def load(self, machine: Machine, server: Server) -> int:
        command = f"wrk -t 1 -c 50 -d 1 http://127.0.0.1:{server.port}/page.txt"
        report = machine.run(command, (1,)).decode()
        if errors := re.search(r"Non-2xx.*|Socket errors.*", report):
            raise Failure(f"wrk: {errors[0]}")
        if requests := re.search(r"\b([1-9]\d*) requests in", report):
            return int(requests[1])
        raise Failure("wrk: no request was answered")


class RedisBenchmark(Daemon):
    def load(self, machine: Machine, server: Server) -> int:
        requests = machine.scale(50_000)
        machine.run(f"redis-benchmark -p {server.port} -c 50 -n {requests} incr counter", (1,))
        counted = machine.run(f"redis-cli -p {server.port} getset counter 0", (1,)).strip()
        if not counted.isdigit() or int(counted) < requests:
            raise Failure(f"Redis counted {counted.decode()} of {requests} requests")
        return int(counted)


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
