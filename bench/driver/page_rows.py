"""The rows of docs/performance.md: those that help someone to choose a library."""

from dataclasses import replace

from compare import Row, Table
from rows import TABLE

ROWS = {f"{section}: {row.name}": row for section, rows in TABLE.items() for row in rows}


def shown(part: str, name: str) -> Row:
    """The one row that has `part` in its "section: name", under the name that the page gives it."""
    (row,) = (row for key, row in ROWS.items() if part in key + "$")
    return replace(row, name=name)


PAGE: Table = {
    "Stock programs under `corun`, CPU time a request": [
        shown("Thread-per-connection echo", "Thread-per-connection echo, 1,000 connections"),
        shown("each of 1,000 connections, CPU", "Java echo server, 1,000 connections"),
        shown("stunnel, 1,000 connections, CPU", "stunnel, 1,000 connections"),
        shown("MPM), 1,000 connections, CPU", "Apache (worker MPM), 1,000 connections"),
        shown("MariaDB, 1,000 connections, CPU", "MariaDB point queries, 1,000 connections"),
        shown("its thread pool, CPU", "The same"),
        shown("memcached", "memcached, 4 threads"),
        shown("pigz", "pigz on two cores (elapsed time)"),
    ],
    "Threads under `corun`": [
        shown("`pthread_cond` round trip", "`pthread_cond` round trip"),
        shown("`pthread_create` +", "`pthread_create` + `pthread_join`"),
        shown("Memory per idle thread", "Memory of an idle thread, the kernel's share included"),
        shown("Unix socket round trip, `corun`", "Unix socket round trip, 32 pairs"),
        shown("small file, `corun`", "Open, read and close a small file"),
    ],
    "Tasks that do I/O": [
        shown("100 hiredis clients", "100 hiredis clients, CPU time a request"),
        shown("Static library: Echo", "Echo, 1,000 connections, requests a CPU second"),
        shown("Unix socket round trip, tasks", "Unix socket round trip, 32 pairs"),
        shown("read of 4 KiB, tasks", "`O_DIRECT` reads of 4 KiB, 128 at once"),
        shown("FIFO round trip, tasks", "FIFO round trip, 32 pairs"),
    ],
    "Coroutines and tasks": [
        shown("Static library: Resume + yield$", "Resume + yield"),
        shown("Static library: Create, run", "Create, run, release"),
        shown("Static library: Cond round trip", "Cond round trip"),
        shown("Static library: Channel round trip$", "Channel round trip"),
        shown("Static library: Scope of 100 tasks, each$", "A scope of 100 tasks; each"),
        shown("Static library: 1M spawn", "A million spawned and joined, 2 workers"),
        shown("Contended mutex", "Contended mutex, 16 tasks, 2 workers"),
        shown("Contended channel", "Contended channel, 16 tasks, 2 workers"),
    ],
}
