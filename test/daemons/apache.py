#!/usr/bin/python3
"""Apache with mpm_event: a parent forks children, which drop root and then start
a listener thread and a pool of workers.

Each client fetches files over HTTP/1.1 keep-alive. Then a graceful restart
replaces the children.

Debian package: apache2-bin
"""

import asyncio
import signal

from harness import GROUP, HOST, STEP_TIMEOUT, USER, Client, HttpClient, Run, main

MODULES = "/usr/lib/apache2/modules"


async def scenario(run: Run) -> None:
    root, log = run.mkdir("www"), run.dir / "error.log"
    threads = run.conns + 8
    config = run.write(
        "apache.conf",
        f"""
        LoadModule mpm_event_module {MODULES}/mod_mpm_event.so
        LoadModule authz_core_module {MODULES}/mod_authz_core.so
        ServerName {HOST}
        Listen {HOST}:{run.port}
        User {USER}
        Group {GROUP}
        PidFile apache.pid
        ErrorLog {log}
        DocumentRoot {root}
        EnableSendfile On
        KeepAliveTimeout 120
        StartServers 2
        ServerLimit 4
        ThreadLimit {threads}
        ThreadsPerChild {threads}
        MaxRequestWorkers {2 * threads}
        MaxSpareThreads {4 * threads}
        """,
    )
    await run.start("/usr/sbin/apache2", "-d", run.dir, "-f", config, "-DFOREGROUND")

    async def open_client(index: int) -> Client:
        return HttpClient(await run.connect(), index, root)

    await run.exercise(open_client)

    run.phase = "restarting gracefully"
    assert run.process is not None
    run.process.send_signal(signal.SIGUSR1)
    async with asyncio.timeout(STEP_TIMEOUT):
        while log.read_text().count("resuming normal operations") < 2:
            await asyncio.sleep(0.02)
    await (await open_client(run.conns)).greet()

    await run.stop(signal.SIGTERM, hang_up=True)


if __name__ == "__main__":
    main(scenario)
