"""The sides that are a server under load.

In a command, {port}, {pid} and {dir} are the server's port, process and working folder.
"""

import re
import socket
import subprocess
import tempfile
import time
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from measure import Failure, Figures, Machine, Side, last_line

DAEMONS = Path(__file__).parent.parent / "daemons"
START_SECONDS = 20
TURNS = 10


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
class Loaded(Side):
    """A server on one core, and its load on the other."""

    server: str

    def __str__(self) -> str:
        return self.server

    @abstractmethod
    def sample(self, machine: Machine, server: Server) -> Figures:
        """Loads the running server once."""

    def measure(self, machine: Machine) -> Figures:
        with serve(machine, self.server) as server:
            return self.sample(machine, server)


@dataclass(frozen=True)
class InTurns(Side):
    """Two servers that differ by less than the machine drifts, loaded alternately for short turns.
    The names of the second one's figures start with "peer_"."""

    ours: Loaded
    theirs: Loaded

    def __str__(self) -> str:
        return f"{self.ours}, in turns with {self.theirs.server}"

    def measure(self, machine: Machine) -> Figures:
        brief = replace(machine, brief=True)
        samples: dict[str, list[float]] = {}
        with serve(machine, self.ours.server) as our, serve(machine, self.theirs.server) as their:
            order = [("", self.ours, our), ("peer_", self.theirs, their)]
            for _ in range(1 if machine.quick else TURNS):
                for prefix, side, server in order:
                    for name, value in side.sample(brief, server).items():
                        samples.setdefault(prefix + name, []).append(value)
                order.reverse()
        return {name: median(values) for name, values in samples.items()}


@dataclass(frozen=True)
class Served(Loaded):
    """The load is a client of ours, which prints the figures."""

    client: str

    def __str__(self) -> str:
        return f"{self.server} <- {self.client}"

    def sample(self, machine: Machine, server: Server) -> Figures:
        return machine.figures(server.fill(self.client), (1,))


@dataclass(frozen=True)
class Wrk(Loaded):
    """The second of two runs is measured."""

    connections: int = 50

    def sample(self, machine: Machine, server: Server) -> Figures:
        command = (f"wrk -t 1 -c {self.connections} --timeout 10 --latency "
                   f"http://127.0.0.1:{server.port}/page.txt -d")
        machine.run(f"{command} 1", (1,))
        before = server.cpu_ns()
        report = machine.run(f"{command} {1 if machine.quick else 2}", (1,)).decode()
        cost = server.cpu_ns() - before
        if errors := re.search(r"Non-2xx.*|Socket errors.*", report):
            raise Failure(f"wrk: {errors[0]}")
        requests = re.search(r"\b([1-9]\d*) requests in", report)
        tail = re.search(r"99% +([\d.]+)(us|ms|s)", report)
        if not requests or not tail:
            raise Failure("wrk: no request was answered")
        return {"cpu_ns": cost / int(requests[1]),
                "p99_ns": float(tail[1]) * {"us": 1e3, "ms": 1e6, "s": 1e9}[tail[2]]}


class Sysbench(Loaded):
    """Point queries from 1,000 connections. A run of one query shows what connecting costs."""

    def sample(self, machine: Machine, server: Server) -> Figures:
        tool = (f"sysbench oltp_point_select --mysql-host=127.0.0.1 --mysql-port={server.port} "
                "--mysql-db=mysql --table-size=10000")
        machine.run(f"{tool} prepare", (1,))
        queries, costs = machine.scale(60_000), []
        for events in 1, 1, queries:
            before = server.cpu_ns()
            sizes = f"--threads={machine.scale(1000)} --events={events} --percentile=99"
            report = machine.run(f"{tool} {sizes} run", (1,)).decode()
            costs.append(server.cpu_ns() - before)
            if not re.search(rf"read: +{events}\n", report):
                raise Failure(f"sysbench did not make {events} queries")
        tail = re.findall(r"99th percentile: +([\d.]+)", report)
        return {"cpu_ns": (costs[2] - costs[1]) / queries, "p99_ns": float(tail[0]) * 1e6}


class RedisBenchmark(Loaded):
    """The second of two runs is measured."""

    def sample(self, machine: Machine, server: Server) -> Figures:
        requests = machine.scale(8_000 if machine.brief else 50_000)
        for _ in range(2):
            before = server.cpu_ns()
            machine.run(f"redis-benchmark -p {server.port} -c 50 -n {requests} incr counter", (1,))
            counted = machine.run(f"redis-cli -p {server.port} getset counter 0", (1,)).strip()
            if not counted.isdigit() or int(counted) < requests:
                raise Failure(f"Redis counted {counted.decode()} of {requests} requests")
        return {"cpu_ns": (server.cpu_ns() - before) / int(counted)}
