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


class Daemon(Loaded):
    """The load is a stock tool, which runs once to warm the server up and once to measure it."""

    @abstractmethod
    def load(self, machine: Machine, server: Server) -> int:
        """Returns the number of requests that were served correctly."""

    def sample(self, machine: Machine, server: Server) -> Figures:
        self.load(machine, server)
        before = server.cpu_ns()
        requests = self.load(machine, server)
        return {"cpu_ns": (server.cpu_ns() - before) / requests}


@dataclass(frozen=True)
class Wrk(Daemon):
    connections: int = 50

    def load(self, machine: Machine, server: Server) -> int:
        command = f"wrk -t 1 -c {self.connections} -d 1 http://127.0.0.1:{server.port}/page.txt"
        report = machine.run(command, (1,)).decode()
        if errors := re.search(r"Non-2xx.*|Socket errors.*", report):
            raise Failure(f"wrk: {errors[0]}")
        if requests := re.search(r"\b([1-9]\d*) requests in", report):
            return int(requests[1])
        raise Failure("wrk: no request was answered")


class Sysbench(Loaded):
    """Point queries from 1,000 connections. A run of one query shows what connecting costs."""

    def sample(self, machine: Machine, server: Server) -> Figures:
        tool = (f"sysbench oltp_point_select --mysql-host=127.0.0.1 --mysql-port={server.port} "
                "--mysql-db=mysql --table-size=10000")
        machine.run(f"{tool} prepare", (1,))
        queries, costs = machine.scale(60_000), []
        for events in 1, 1, queries:
            before = server.cpu_ns()
            sizes = f"--threads={machine.scale(1000)} --events={events}"
            report = machine.run(f"{tool} {sizes} run", (1,)).decode()
            costs.append(server.cpu_ns() - before)
            if not re.search(rf"read: +{events}\n", report):
                raise Failure(f"sysbench did not make {events} queries")
        return {"cpu_ns": (costs[2] - costs[1]) / queries}


class RedisBenchmark(Daemon):
    def load(self, machine: Machine, server: Server) -> int:
        requests = machine.scale(8_000 if machine.brief else 50_000)
        machine.run(f"redis-benchmark -p {server.port} -c 50 -n {requests} incr counter", (1,))
        counted = machine.run(f"redis-cli -p {server.port} getset counter 0", (1,)).strip()
        if not counted.isdigit() or int(counted) < requests:
            raise Failure(f"Redis counted {counted.decode()} of {requests} requests")
        return int(counted)
