#!/usr/bin/python3
"""Redis: one event loop, plus background threads of its own and of jemalloc.

Each client stores a value and reads it back. Then BGSAVE forks while the threads
are alive, and FLUSHALL ASYNC hands work to a background thread.

Debian package: redis-server
"""

import asyncio
import signal

from harness import HOST, STEP_TIMEOUT, Client, Conn, Run, main


def bulk_string(value: bytes) -> bytes:
    return b"$%d\r\n%s\r\n" % (len(value), value)


def command(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(map(bulk_string, words))


class RedisClient(Client):
    def request(self, data: bytes) -> bytes:
        key = b"key%d" % self.index
        return command(b"SET", key, data) + command(b"GET", key)

    async def verify(self, data: bytes) -> None:
        await self.conn.expect(b"+OK\r\n" + bulk_string(data))


async def wait_for_info(conn: Conn, *lines: bytes) -> None:
    """Poll INFO until it shows all of `lines`."""
    async with asyncio.timeout(STEP_TIMEOUT):
        while True:
            conn.send(command(b"INFO"))
            size = int((await conn.read_until(b"\r\n"))[1:])
            if set(lines) <= set((await conn.read(size + 2)).split(b"\r\n")):
                return
            await asyncio.sleep(0.02)


async def scenario(run: Run, *options: object) -> None:
    config = run.write(
        "redis.conf",
        f"""
        bind {HOST}
        port {run.port}
        dir {run.mkdir("data")}
        maxclients {run.conns + 8}
        save ""
        """,
    )
    await run.start("/usr/bin/redis-server", config, *options)

    async def open_client(index: int) -> Client:
        return RedisClient(await run.connect(), index)

    await run.exercise(open_client)
    conn = await run.connect()

    run.phase = "saving in a forked child"
    conn.send(command(b"BGSAVE"))
    await conn.expect(b"+Background saving started\r\n")
    await wait_for_info(conn, b"rdb_bgsave_in_progress:0", b"rdb_last_bgsave_status:ok")

    run.phase = "freeing in a background thread"
    conn.send(command(b"FLUSHALL", b"ASYNC"))
    await conn.expect(b"+OK\r\n")
    await wait_for_info(conn, b"lazyfreed_objects:%d" % run.conns)

    await run.stop(signal.SIGTERM)


if __name__ == "__main__":
    main(scenario)
