"""Shared machinery for the scenarios (Python 3.11, standard library).

Every scenario is run as

    NAME.py [--conns N] [--kernel-threads N] [-- PREFIX...]

PREFIX goes in front of the program's command line. It has to exec the program,
because the stop signal is sent to the pid that was started (use `strace -DDD`
rather than plain `strace`). With --kernel-threads, no process may have more than N
kernel threads plus 48, since threads that compute or use the disk keep their own.

The last line printed is one JSON object. "threads" and "pss_kib" are summed over
the process tree. "exit" is negative for death by signal. "ok" is true, and the
scenario exits 0, only if every answer was right and the program ended on time
with the status it has when run natively.
"""

import argparse
import asyncio
import contextlib
import json
import os
import pwd
import random
import resource
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, cast

HOST = "127.0.0.1"
IS_ROOT = os.geteuid() == 0
USER, GROUP = "nobody", "nogroup"  # Daemons started by root drop to these.

STEP_TIMEOUT = 15.0  # Any single wait, in seconds.
TOTAL_TIMEOUT = 120.0  # Everything except the final SIGKILL and clean-up.
KILL_TIMEOUT = 2.0

ROUND_SIZES = (64, 1500, 48_000, 300, 9000)
BULK_SIZE = 8 << 20  # More than the socket buffers hold, so that the writer blocks.


class Failure(Exception):
    """The program under test did something wrong."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


def require_same(got: bytes, want: bytes) -> None:
    if got != want:
        at = len(os.path.commonprefix([got, want]))
        raise Failure(
            f"byte {at} of {len(want)}: "
            f"got {got[at:at + 40]!r}, want {want[at:at + 40]!r}"
        )


def payload(seed: str, size: int) -> bytes:
    """Return `size` reproducible hex digits, which no protocol needs to escape."""
    return random.Random(seed).randbytes(size // 2 + 1).hex().encode()[:size]


def free_port() -> int:
    with socket.socket() as sock:
        sock.bind((HOST, 0))
        return int(sock.getsockname()[1])


@dataclass
class Conn:
    """A client connection. Sending never blocks and every read has a timeout."""

    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def send(self, data: bytes) -> None:
        self.writer.write(data)

    async def read(self, size: int) -> bytes:
        async with asyncio.timeout(STEP_TIMEOUT):
            return await self.reader.readexactly(size)

    async def read_until(self, end: bytes) -> bytes:
        async with asyncio.timeout(STEP_TIMEOUT):
            return await self.reader.readuntil(end)

    async def expect(self, want: bytes) -> None:
        require_same(await self.read(len(want)), want)

    async def expect_http_ok(self) -> dict[bytes, bytes]:
        """Read the head of an HTTP 200 response and return its header fields."""
        status, *lines = (await self.read_until(b"\r\n\r\n")).strip().split(b"\r\n")
        require(status.split()[1:2] == [b"200"], f"HTTP status {status!r}")
        fields = (line.partition(b":") for line in lines)
        return {name.lower(): value.strip() for name, _, value in fields}

    def close(self) -> None:
        self.writer.close()


@dataclass
class Client:
    """One connection's side of a protocol. This base class expects an echo."""

    conn: Conn
    index: int

    def request(self, data: bytes) -> bytes:
        """Return the bytes that make the daemon answer with `data`."""
        return data

    async def acknowledge(self, data: bytes) -> None:
        """Do the middle step, for protocols that need one before the answer."""

    async def verify(self, data: bytes) -> None:
        """Read and check the answer to `request(data)`."""
        await self.conn.expect(data)

    async def greet(self) -> None:
        """Do a first exchange, so that connections never pile up unaccepted."""
        data = payload(f"greeting/{self.index}", 32)
        self.conn.send(self.request(data))
        await self.acknowledge(data)
        await self.verify(data)

    def close(self) -> None:
        self.conn.close()


@dataclass
class HttpClient(Client):
    """Puts a new file in the document root, then fetches it with keep-alive."""

    root: Path

    def request(self, data: bytes) -> bytes:
        name = f"{self.index}-{data[:16].decode()}.txt"
        (self.root / name).write_bytes(data)
        return f"GET /{name} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode()

    async def verify(self, data: bytes) -> None:
        fields = await self.conn.expect_http_ok()
        require_same(fields.get(b"content-length", b""), b"%d" % len(data))
        await self.conn.expect(data)


class _Echo(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._transport.write(data)


async def _round(clients: Sequence[Client], label: str, size: int) -> None:
    """Leave every connection in mid-request, then finish them in another order."""
    work = []
    for client in clients:
        data = payload(f"{label}/{client.index}", size)
        request = client.request(data)
        cut = len(request) // 2
        client.conn.send(request[:cut])
        work.append((client, data, request[cut:]))
    await asyncio.sleep(0.05)
    order = random.Random(label)
    order.shuffle(work)
    for client, _, rest in work:
        client.conn.send(rest)
    order.shuffle(work)
    for client, data, _ in work:
        await client.acknowledge(data)
    for client, data, _ in work:
        await client.verify(data)


def _process_tree(root: int) -> set[int]:
    """Return the live members of `root`'s process group and their descendants."""
    parents, tree = {}, set()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent, group, *rest = stat.read_text().rpartition(")")[2].split()
            if state == "Z" and rest[14] == "1":  # A zombie with no threads left.
                continue
            pid = int(stat.parent.name)
            parents[pid] = int(parent)
            if int(group) == root:
                tree.add(pid)
    while more := {pid for pid, parent in parents.items() if parent in tree} - tree:
        tree |= more
    return tree


class Run:
    """One run of a scenario: its directory, port, process and measurements."""

    def __init__(self, conns: int, prefix: list[str], directory: Path) -> None:
        self.conns = conns
        self.dir = directory
        self.port = free_port()
        self.phase = "setting up"
        self.threads = 0
        self.pss_kib = 0
        self.most_threads = 0  # In any one process.
        # corun adds its monitor, and a kernel thread for each thread that computes or
        # blocks. On a busy machine, a thread that waits for a CPU looks like those.
        self.helpers_allowed = 48
        self.process: subprocess.Popen[bytes] | None = None
        self._prefix = prefix
        self._open: list[Conn] = []

    def mkdir(self, name: str) -> Path:
        """Make a directory that the daemon can write after dropping privileges."""
        path = self.dir / name
        path.mkdir()
        if IS_ROOT:
            os.chown(path, pwd.getpwnam(USER).pw_uid, -1)
        return path

    def write(self, name: str, text: str) -> Path:
        """Write a configuration file, without the indentation of its lines."""
        path = self.dir / name
        path.write_text("".join(f"{x.strip()}\n" for x in text.strip().splitlines()))
        return path

    def prepare(self, *argv: object) -> None:
        """Run a set-up command, without the prefix."""
        with open(self.dir / "prepare.log", "ab") as log:
            subprocess.run(
                list(map(str, argv)), stdout=log, stderr=log, check=True, timeout=TOTAL_TIMEOUT
            )

    async def echo_server(self) -> int:
        """Start the far end for a proxy and return its port."""
        loop = asyncio.get_running_loop()
        server = await loop.create_server(_Echo, HOST, 0, backlog=self.conns + 8)
        return int(server.sockets[0].getsockname()[1])

    async def start(self, *argv: object) -> None:
        """Start the daemon and wait until it listens on `self.port`."""
        self.phase = "starting"
        process = self._spawn(argv, pipes=False)
        async with asyncio.timeout(STEP_TIMEOUT):
            while True:
                require(process.poll() is None, "exited before it was listening")
                with contextlib.suppress(ConnectionRefusedError):
                    (await self.connect()).close()
                    return
                await asyncio.sleep(0.02)

    async def connect(self, tls: ssl.SSLContext | None = None) -> Conn:
        async with asyncio.timeout(STEP_TIMEOUT):
            conn = Conn(*await asyncio.open_connection(HOST, self.port, ssl=tls))
        self._open.append(conn)
        return conn

    async def exercise(self, open_client: Callable[[int], Awaitable[Client]]) -> None:
        """Run the common workload. Half of the connections are left open."""
        clients = []
        for index in range(self.conns):
            self.phase = f"opening connection {index}"
            client = await open_client(index)
            await client.greet()
            clients.append(client)

        for number, size in enumerate(ROUND_SIZES):
            self.phase = f"round {number}"
            await _round(clients, self.phase, size)
        self.sample()

        self.phase = "serving the others while one client does not read"
        slow, bulk = clients[0], payload("bulk", BULK_SIZE)
        slow.conn.send(slow.request(bulk))
        await slow.acknowledge(bulk)
        await asyncio.sleep(0.5)
        await _round(clients[1:], self.phase, 2000)
        self.phase = "draining the slow client"
        await slow.verify(bulk)

        self.phase = "serving the others after half have left"
        for client in clients[1::2]:
            client.close()
        await _round(clients[::2], self.phase, 2000)

    async def stop(
        self, sig: signal.Signals, status: int = 0, hang_up: bool = False
    ) -> None:
        """Signal the daemon and require `status`.

        `hang_up` is for daemons that do not exit until their clients have left.
        """
        self.phase = f"stopping with {sig.name}"
        assert self.process is not None
        require(self.process.poll() is None, "exited before it was told to")
        self.process.send_signal(sig)
        if hang_up:
            for conn in self._open:
                conn.close()
        await self._require_exit(status)

    async def filter(self, data: bytes, *argv: object) -> bytes:
        """Pipe `data` through a program that is not a server; return its output."""
        self.phase = f"running {' '.join(map(str, argv))}"
        self.conns = 0
        process = self._spawn(argv, pipes=True)
        output = asyncio.create_task(
            asyncio.to_thread(process.communicate, data, STEP_TIMEOUT)
        )
        while not output.done():
            self.sample()
            await asyncio.sleep(0.01)
        stdout, _ = output.result()
        await self._require_exit(0)
        return stdout

    def sample(self) -> None:
        """Measure the process tree, keeping the highest values seen."""
        assert self.process is not None
        threads = pss_kib = 0
        for pid in _process_tree(self.process.pid):
            with contextlib.suppress(OSError):
                tasks = len(os.listdir(f"/proc/{pid}/task"))
                self.most_threads = max(self.most_threads, tasks)
                threads += tasks
                for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
                    if line.startswith("Pss:"):
                        pss_kib += int(line.split()[1])
        self.threads = max(self.threads, threads)
        self.pss_kib = max(self.pss_kib, pss_kib)

    def require_few_threads(self, kernel_threads: int) -> None:
        self.phase = "counting kernel threads"
        limit = kernel_threads + self.helpers_allowed
        require(
            1 <= self.most_threads <= limit,
            f"{self.most_threads} in one process, want at most {limit}",
        )

    def clean_up(self) -> None:
        """Kill whatever is left of the process tree and drop the connections."""
        if self.process is not None:
            for pid in _process_tree(self.process.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(KILL_TIMEOUT)
        for conn in self._open:
            if not conn.writer.is_closing():
                conn.writer.transport.abort()

    def _spawn(self, argv: Sequence[object], pipes: bool) -> subprocess.Popen[bytes]:
        with open(self.dir / "output.log", "ab") as log:
            self.process = subprocess.Popen(
                [*self._prefix, *map(str, argv)],
                stdin=subprocess.PIPE if pipes else subprocess.DEVNULL,
                stdout=subprocess.PIPE if pipes else log,
                stderr=log,
                env={**os.environ, "LC_ALL": "C"},
                process_group=0,  # Some daemons signal their whole group.
            )
        return self.process

    async def _require_exit(self, status: int) -> None:
        assert self.process is not None
        async with asyncio.timeout(STEP_TIMEOUT):
            while (got := self.process.poll()) is None:
                await asyncio.sleep(0.01)
            require(got == status, f"exit status {got}, want {status}")
            while _process_tree(self.process.pid):
                await asyncio.sleep(0.01)


Scenario = Callable[[Run], Awaitable[None]]


async def _supervise(scenario: Scenario, run: Run, kernel_threads: int | None) -> bool:
    task = cast("asyncio.Task[Any]", asyncio.current_task())
    for sig in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(sig, task.cancel)
    try:
        async with asyncio.timeout(TOTAL_TIMEOUT):
            await scenario(run)
        if kernel_threads is not None:
            run.require_few_threads(kernel_threads)
        return True
    except (Exception, asyncio.CancelledError) as error:
        for log in sorted(run.dir.glob("*.log")):
            for line in log.read_text(errors="replace").splitlines()[-15:]:
                print(f"{log.name}: {line[:200]}", file=sys.stderr)
        reason = f"{type(error).__name__}: {error}"
        print(f"FAILED while {run.phase}: {reason[:300]}", file=sys.stderr)
        return False
    finally:
        run.clean_up()


def main(scenario: Scenario) -> NoReturn:
    """Parse the command line, run `scenario`, print the result and exit."""
    parser = argparse.ArgumentParser(
        usage="%(prog)s [--conns N] [--kernel-threads N] [-- PREFIX...]",
        description=sys.modules[scenario.__module__].__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--conns", type=int, default=200, metavar="N")
    parser.add_argument("--kernel-threads", type=int, metavar="N")
    parser.add_argument("prefix", nargs="*", metavar="PREFIX")
    args = parser.parse_args()
    if args.conns < 1:
        parser.error("--conns must be at least 1")

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = min(hard, max(soft, 4 * args.conns + 1024))
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    os.umask(0o022)

    name = Path(sys.argv[0]).stem
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix=f"{name}-") as directory:
        if IS_ROOT:
            os.chmod(directory, 0o755)
        run = Run(args.conns, args.prefix, Path(directory))
        ok = asyncio.run(_supervise(scenario, run, args.kernel_threads))
    result = {
        "name": name,
        "ok": ok,
        "conns": run.conns,
        "threads": run.threads,
        "pss_kib": run.pss_kib,
        "exit": run.process.returncode if run.process else None,
        "seconds": round(time.monotonic() - began, 2),
    }
    print(json.dumps(result))
    sys.exit(0 if ok else 1)
