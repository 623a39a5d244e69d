#!/usr/bin/python3
"""HAProxy: eight event loops that share spin locks, each watched by a timer on
its thread's CPU clock.

Each client is relayed to a loopback echo server.

Debian package: haproxy
"""

import signal

from harness import GROUP, HOST, IS_ROOT, USER, Client, Run, main


async def scenario(run: Run) -> None:
    drop_root = f"user {USER}\ngroup {GROUP}" if IS_ROOT else ""
    config = run.write(
        "haproxy.cfg",
        f"""
        global
        nbthread 8
        maxconn {run.conns + 8}
        {drop_root}
        listen echo
        bind {HOST}:{run.port}
        timeout connect 60s
        timeout client 120s
        timeout server 120s
        server echo {HOST}:{await run.echo_server()}
        """,
    )
    await run.start("/usr/sbin/haproxy", "-db", "-f", config)

    async def open_client(index: int) -> Client:
        return Client(await run.connect(), index)

    await run.exercise(open_client)
    await run.stop(signal.SIGUSR1, hang_up=True)  # The graceful stop, which joins the threads.


if __name__ == "__main__":
    main(scenario)
