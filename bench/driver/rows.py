"""Every row of the table. measure.py and servers.py explain the commands."""

from dataclasses import replace

from compare import Limit, Peer, Ratio, Row, Table
from measure import Compressor, PidMax, Program, Side
from servers import InTurns, Loaded, RedisBenchmark, Served, Sysbench, Wrk

LEVEL = Ratio(1)

BOOST_CONTEXT = "Boost.Context fiber (no guard page)"
BOOST_FIBER = "Boost.Fiber (no guard page)"
STATE_THREADS = "State Threads (no guard page, one thread only)"
KERNEL = "kernel threads"
NO_LIBRARY = "without libcorun"

REDIS = "redis-server --port {port} --bind 127.0.0.1 --dir {dir} --save ''"
NGINX = "nginx -e stderr -p {dir} -c {dir}/nginx.conf"
APACHE = "apache2 -X -d {dir} -f {dir}/apache.conf"
MARIADB = "sh {dir}/mariadb.sh {port}"
STUNNEL = "sh {dir}/stunnel.sh {port} native"
JAVA = "java {dir}/Echo.java {port}"
MEMCACHED = "memcached -l 127.0.0.1 -p {port} -U 0 -u nobody -t 4"


def peer(name: str, command: str, cores: int = 1) -> Peer:
    return Peer(name, Program(command, cores))


def huge(command: str, gibibytes: int) -> Program:
    """Filling gigabytes takes seconds, so it is done once."""
    return Program(command, max_runs=1, gibibytes=gibibytes)


def echo(server: str, connections: int, size: int = 64, reconnect: bool = False) -> Served:
    sizes = f"{'~' if connections >= 1000 else ''}{connections} {size} {reconnect:d}"
    return Served(server, "native load_echo {port} {pid} " + sizes)


def bare_loop(connections: int, size: int = 64, reconnect: bool = False) -> Peer:
    server = "native epoll_echo {port}"
    return Peer("bare epoll loop", echo(server, connections, size, reconnect))


def in_turns(row: Row) -> Row:
    assert row.peer and isinstance(row.ours, Loaded) and isinstance(row.peer.side, Loaded)
    both = InTurns(row.ours, row.peer.side)
    return replace(row, ours=both, peer=Peer(row.peer.name, both, "peer_"))


def library_rows(ours: str, echo_server: str) -> list[Row]:
    """The rows that are measured through both the static and the shared library."""
    sleepers = Program(f"{ours} sleep ~100000")
    private = huge(f"{ours} alive ~1000000 0", 6)
    shared = huge(f"{ours} alive ~10000000 1", 4)
    return [
        Row("Resume + yield", "ns", Program(f"{ours} resume 1 0 0"),
            peer(BOOST_CONTEXT, "boost resume 1"), LEVEL),
        Row("Resume + yield over 10,000 coroutines", "ns", Program(f"{ours} resume ~10000 0 0"),
            peer(BOOST_CONTEXT, "boost resume ~10000"), LEVEL),
        Row("Create, run, release", "ns", Program(f"{ours} create"),
            peer(BOOST_CONTEXT, "boost create"), Ratio(2)),
        Row("Crowd of 10,000 created, parked, woken, freed; each", "ns",
            Program(f"{ours} crowd ~10000"),
            peer(STATE_THREADS, "state_threads crowd ~10000"), Ratio(2)),
        Row("Cond round trip", "ns", Program(f"{ours} cond"),
            peer(STATE_THREADS, "state_threads cond"), Ratio(2)),
        Row("Scheduler yield, 2 tasks", "ns", Program(f"{ours} yield 2"),
            peer(BOOST_FIBER, "boost yield"), Ratio(5)),
        Row("Channel round trip", "ns", Program(f"{ours} channel 0"),
            peer(BOOST_FIBER, "boost channel"), Ratio(6)),
        Row("Channel round trip, against Go", "ns", Program(f"{ours} channel 0"),
            peer("Go", "goroutines channel 0")),
        shared_stack_row(ours, "10,000 coroutines, 256 B", "~10000 256", Ratio(1 / 1.7)),
        Row("CPU per sleep, 100,000 sleepers", "cpu_ns", sleepers,
            peer("Go", "goroutines sleep ~100000"), Ratio(2.5)),
        Row("Median lateness of those sleeps", "late_ns", sleepers,
            peer("nanosleep on 100 kernel threads", "native sleep 100"), LEVEL),
        Row("Idle wake-ups a second", "wakeups", Program(f"{ours} idle 100 ~2000", max_runs=1),
            goal=Limit(0)),
        Row("Resident bytes, shared stack, empty frame", "bytes", shared, goal=Limit(256)),
        Row("Resident bytes, shared stack, parked in `read`", "bytes",
            Program(f"{ours} reading ~10000 1", max_runs=1), goal=Limit(768)),
        Row("Resident bytes, guarded private stack", "bytes", private,
            Peer(STATE_THREADS, huge("state_threads parked ~100000", 1)), Limit(4400)),
        Row("Coroutines alive on guarded private stacks", "alive", private, goal=Limit(1e6)),
        Row("Coroutines alive on a shared stack", "alive", shared, goal=Limit(1e7)),
        in_turns(Row("Echo, 1,000 connections, requests per CPU second", "per_cpu_second",
                     echo(echo_server, 1000), bare_loop(1000), Ratio(0.98))),
        go_row(ours, "1M spawn + join in batches of 1,000", "batches 2 ~1000000 1000", Ratio(3)),
        Row("Scope of 100 tasks, each", "ns", Program(f"{ours} scope 0 100"),
            peer("Go's errgroup pattern", "goroutines scope 1 100"), Ratio(3)),
        go_row(ours, "Scope of 100 tasks, each", "scope 2 100", Ratio(3), "Go's errgroup pattern"),
        go_row(ours, "Skynet, 1M leaves", "skynet 2 ~1000000", Ratio(8)),
    ]


def shared_stack_row(ours: str, name: str, sizes: str, goal: Ratio | None = None) -> Row:
    return Row(f"Shared stack, {name} live", "ns", Program(f"{ours} resume {sizes} 1"),
               peer("our private stacks", f"{ours} resume {sizes} 0"), goal)


def go_row(ours: str, name: str, case: str, goal: Ratio | None = None, go: str = "Go") -> Row:
    """A virtual machine's cores can move apart at any time, which slows both sides alike."""
    return Row(f"{name}, 2 workers", "ns", Program(f"{ours} {case}", 2),
               Peer(go, Program(f"goroutines {case}", 2, beside=ours)), goal)


def launcher_row(name: str, figure: str, native: Side, goal: Ratio) -> Row:
    """The same binary under the launcher and on kernel threads."""
    launched: Side
    if isinstance(native, Program):
        launched = replace(native, command=f"corun {native.command}")
    else:
        assert isinstance(native, Loaded)
        launched = replace(native, server=f"corun {native.server}")
    return Row(name, figure, launched, Peer(KERNEL, native), goal)


def blocking_rows(name: str, case: str, tasks: float = 0.95, threads: float = 0.95,
                  figure: str = "cpu_ns") -> list[Row]:
    """The same blocking code by tasks and under the launcher, with the goal of each."""
    kernel = peer(KERNEL, f"native {case}")
    return [
        Row(f"{name}, tasks", figure, Program(f"ours {case}"), kernel, Ratio(tasks)),
        Row(f"{name}, `corun`", figure, Program(f"corun native {case}"), kernel, Ratio(threads)),
    ]


def daemon_rows(name: str, ours: Loaded, theirs: Peer, goal: Ratio = Ratio(1.2)) -> list[Row]:
    row = Row(f"{name}, CPU per request", "cpu_ns", ours, theirs, goal)
    if isinstance(ours, Served):
        row = in_turns(row)
    return [row, replace(row, name=f"{name}, p99 latency", figure="p99_ns", goal=LEVEL)]


def mariadb(thread_handling: str = "one-thread-per-connection", launcher: str = "") -> Sysbench:
    return Sysbench(f"{MARIADB} {thread_handling} {launcher}")


def hook_rows(name: str, case: str) -> list[Row]:
    return [
        Row(f"{name}, hooks {state}, {library}", "ns", Program(f"{ours} {case} {hooks}"),
            peer(NO_LIBRARY, f"native {case} 0"))
        for library, ours in (("static", "ours"), ("shared", "ours_shared"))
        for state, hooks in (("on", 1), ("off", 0))
    ]


def echo_rows(name: str, connections: int, size: int = 64, *, timeout: bool = False,
              poll: bool = False, reconnect: bool = False) -> list[Row]:
    ours = echo(f"ours echo {{port}} {timeout:d} {poll:d}", connections, size, reconnect)
    bare = bare_loop(connections, size, reconnect)
    return [Row(f"{name}: requests per CPU second", "per_cpu_second", ours, bare),
            Row(f"{name}: p99 latency", "p99_ns", ours, bare)]


def scale_row(name: str, case: str) -> Row:
    return Row(f"{name}, 1,000,000 coroutines", "ns", huge("ours " + case.format("~1000000"), 6),
               peer("ours with 1,000", "ours " + case.format(1000)))


TABLE: Table = {
    "Static library": library_rows("ours", "echo_server {port}"),
    "Shared library": library_rows("ours_shared", "ours_shared echo {port} 0 0"),
    "Launcher": [
        launcher_row("Thread-per-connection echo, 1,000 connections, CPU per request", "cpu_ns",
                     echo("native echo {port} 0 0", 1000), Ratio(1.5)),
        launcher_row("`pthread_cond` round trip", "ns", Program("native pthread_cond"), Ratio(10)),
        launcher_row("`pthread_create` + `pthread_join`", "ns", Program("native pthread_create"),
                     Ratio(10)),
        launcher_row("Memory per idle thread, the kernel's share included", "bytes",
                     Program("native idle_threads ~4000 0"), Ratio(2.5)),
        Row("Threads in one process", "alive", huge("corun native idle_threads ~200000 65536", 4),
            Peer("`kernel.pid_max` (quoted, not reached)", PidMax()), Limit(200_000)),
        in_turns(launcher_row("Redis under redis-benchmark, CPU per request", "cpu_ns",
                              RedisBenchmark(REDIS), LEVEL)),
        launcher_row("nginx under wrk, CPU per request", "cpu_ns", Wrk(NGINX), LEVEL),
        *daemon_rows("Apache (worker MPM), 1,000 connections", Wrk(f"corun {APACHE}", 1000),
                     Peer(KERNEL, Wrk(APACHE, 1000))),
        *daemon_rows("MariaDB, 1,000 connections", mariadb(launcher="corun"),
                     Peer(KERNEL, mariadb())),
        *daemon_rows("MariaDB against its thread pool", mariadb(launcher="corun"),
                     Peer("its thread pool", mariadb("pool-of-threads")), LEVEL),
        *daemon_rows("stunnel, 1,000 connections", echo(f"{STUNNEL} corun", 1000),
                     Peer(KERNEL, echo(f"{STUNNEL} env", 1000))),
        *daemon_rows("Java, a thread for each of 1,000 connections", echo(f"corun {JAVA}", 1000),
                     Peer(KERNEL, echo(JAVA, 1000))),
        in_turns(launcher_row("memcached, CPU per set + get", "cpu_ns",
                              Served(MEMCACHED, "native load_memcached {port} {pid} 50"), LEVEL)),
        Row("Start-up and exit of `true`", "ns", Program("native command -- corun true"),
            peer("without corun", "native command -- true")),
        Row("The same, against another `exec`", "ns", Program("native command -- corun true"),
            peer("`env true`", "native command -- env true")),
        Row("pigz on two cores", "ns", Compressor("corun pigz -k -p 8"),
            Peer(KERNEL, Compressor("pigz -k -p 8")), Ratio(0.95)),
    ],
    "Blocking work by 64 flows on one core, CPU for each operation": [
        *blocking_rows("Unix socket round trip", "unix_pairs 32", 2, 2),
        *blocking_rows("The same after `select`", "select_pairs 32", 2, 2),
        *blocking_rows("The same after `epoll_wait`", "epoll_pairs 32", 2, 2),
        *blocking_rows("The same through stdio", "stdio_pairs 32", 1.7, 1.5),
        *blocking_rows("UDP round trip", "udp_pairs 32", 1.7, 1.5),
        *blocking_rows("eventfd round trip", "eventfd_pairs 32", 1.7, 1.5),
        *blocking_rows("Pipe round trip", "pipe_pairs 32"),
        *blocking_rows("FIFO round trip", "fifo_pairs 32", 1.5, 1.5),
        *blocking_rows("`O_DIRECT` read of 4 KiB", "read_direct 128", 3, 3),
        *blocking_rows("Append and `fdatasync`", "append_and_sync 64", 1.5, 1.5),
        *blocking_rows("Connect and accept on a shared listener", "accept_shared 64", 1.2, 1.2),
        *blocking_rows("Semaphore round trip", "semaphore_pairs 32"),
        *blocking_rows("Barrier", "meet_at_barrier 64", 20, 20),
        *blocking_rows("Yield under a mutex", "yield_under_mutex 64"),
        *blocking_rows("Yield under an rwlock", "yield_under_rwlock 64"),
        *blocking_rows("Wait for a new timerfd", "await_timerfd 64"),
        *blocking_rows("Open, read and close a small file", "read_small_file 64"),
        *blocking_rows("`stat`", "stat_file 64"),
        *blocking_rows("Open, `flock` and close", "lock_file 64"),
        *blocking_rows("`getaddrinfo` from /etc/hosts", "look_up_localhost 64"),
        *blocking_rows("`posix_spawn` and wait (elapsed)", "spawn_and_wait 64", figure="ns"),
        *blocking_rows("`fork`, then a first thread (elapsed)", "fork_and_start_thread 1",
                       threads=0.8, figure="ns"),
        *blocking_rows("Semaphore round trip with a deadline", "timed_pairs 32"),
        *blocking_rows("Process-shared semaphore round trip", "shared_semaphore_pairs 32"),
        *blocking_rows("Terminal round trip", "terminal_pairs 32"),
        *blocking_rows("Message queue round trip", "queue_pairs 32"),
        *blocking_rows("Sleep of 100 µs", "sleep_briefly 64"),
        *blocking_rows("List a folder", "list_folder 64"),
        *blocking_rows("`sendfile` to a new socket", "send_file 64"),
        *blocking_rows("Unblock and block a signal", "admit_signal 64"),
    ],
    "Workers": [
        Row("CPU-bound work, 2 workers", "ns", Program("ours compute 2 100", 2),
            peer("1 worker", "ours compute 1 100", 2), Ratio(1.9)),
        go_row("ours", "Contended mutex, 16 tasks", "contended_mutex 2 16",
               go="Go (not first in, first out; goroutines not pinned)"),
        go_row("ours", "Contended channel of 128, 8 senders and 8 receivers",
               "contended_channel 2 8 128", go="Go (goroutines not pinned)"),
    ],
    "Hooks": [
        *hook_rows("`read` or `write` on a socket", "socket_call"),
        *hook_rows("`read` or `write` on a pipe", "pipe_call"),
        Row("`read` or `write` on a FIFO, hooks on, static", "ns", Program("ours fifo_call 1"),
            peer(NO_LIBRARY, "native fifo_call 0")),
        *hook_rows("`pthread_mutex_lock` + unlock", "mutex_call"),
        *hook_rows("Cached file read, 4 KiB", "file_read 4096"),
        Row("`poll` over 1,000 descriptors, round trip", "ns", Program("ours poll ~1000"),
            peer(KERNEL, "native poll ~1000")),
        Row("100 hiredis clients, CPU per request", "cpu_ns",
            Served(REDIS, "ours hiredis {port} ~100"),
            Peer(KERNEL, Served(REDIS, "native hiredis {port} ~100"))),
    ],
    "Echo matrix": [
        *echo_rows("1 connection, 64 B", 1),
        *echo_rows("1 connection, 4 KiB", 1, 4 << 10),
        *echo_rows("1 connection, 256 KiB", 1, 256 << 10),
        *echo_rows("100 connections, 64 B", 100),
        *echo_rows("100 connections, 4 KiB", 100, 4 << 10),
        *echo_rows("100 connections, 256 KiB", 100, 256 << 10),
        *echo_rows("100 connections, 64 B, socket timeouts set", 100, timeout=True),
        *echo_rows("100 connections, 64 B, `poll` before each read", 100, poll=True),
        *echo_rows("100 connections, 64 B, a new one per request", 100, reconnect=True),
        *echo_rows("10,000 connections, 64 B", 10_000),
        *echo_rows("10,000 connections, 4 KiB", 10_000, 4 << 10),
    ],
    "Other uses": [
        Row("Spawn + join through the C++ header", "ns", Program("ours_cxx spawn"),
            peer("the C calls", "ours spawn")),
        Row("C++ `channel<long>` round trip", "ns", Program("ours_cxx channel"),
            peer(BOOST_FIBER, "boost channel"), Ratio(5)),
        Row("C++ `channel<long>` round trip, against C", "ns", Program("ours_cxx channel"),
            peer("the C calls", "ours channel 0"), Ratio(1 / 1.1)),
        Row("C++ `lock_guard` on a free mutex", "ns", Program("ours_cxx mutex"),
            peer("the C calls", "ours_cxx c_mutex"), Ratio(1 / 1.1)),
        shared_stack_row("ours", "1,000 coroutines, 4 KiB", "~1000 4096"),
        shared_stack_row("ours", "1,000 coroutines, 64 KiB", "~1000 65536"),
        Row("A million timers armed and cancelled by timed waits; each", "ns",
            huge("ours timers ~1000000", 6),
            Peer(STATE_THREADS, huge("state_threads timers ~1000000", 6))),
    ],
    "Scale (cache misses included)": [
        scale_row("Resume + yield", "resume {} 0 0"),
        scale_row("Resume + yield on a shared stack", "resume {} 0 1"),
        scale_row("Scheduler yield", "yield {}"),
        scale_row("Timer armed and cancelled", "timers {}"),
    ],
}
