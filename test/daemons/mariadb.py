#!/usr/bin/python3
"""MariaDB: one thread per connection, plus InnoDB's, with asynchronous file I/O
and an fsync at each commit.

Each client stores a value in its own row and reads it back.

Debian package: mariadb-server
"""

import signal

from harness import HOST, IS_ROOT, USER, Client, Conn, Run, main, require, require_same

PROTOCOL_41, SECURE_CONNECTION = 0x200, 0x8000
MAX_PACKET = 1 << 24
LATIN1 = 8


def packet(sequence: int, body: bytes) -> bytes:
    return len(body).to_bytes(3, "little") + bytes([sequence]) + body


def query(text: bytes) -> bytes:
    return packet(0, b"\x03" + text)


async def read_packet(conn: Conn) -> bytes:
    body = await conn.read(int.from_bytes((await conn.read(4))[:3], "little"))
    require(body[0] != 0xFF, f"error packet {body[:200]!r}")
    return body


async def log_in(conn: Conn) -> None:
    await read_packet(conn)
    flags = (PROTOCOL_41 | SECURE_CONNECTION).to_bytes(4, "little")
    head = flags + MAX_PACKET.to_bytes(4, "little") + bytes([LATIN1]) + bytes(23)
    conn.send(packet(1, head + b"root\0\0"))
    await read_packet(conn)


class MariadbClient(Client):
    def request(self, data: bytes) -> bytes:
        store = query(b"REPLACE INTO d.t VALUES (%d, '%s')" % (self.index, data))
        return store + query(b"SELECT v FROM d.t WHERE k = %d" % self.index)

    async def verify(self, data: bytes) -> None:
        _stored, _count, _column, _end, row, _end = [await read_packet(self.conn) for _ in range(6)]
        length_bytes = {0xFC: 3, 0xFD: 4}.get(row[0], 1)
        require_same(row[length_bytes:], data)


async def scenario(run: Run) -> None:
    data = run.mkdir("data")
    options = [
        "--no-defaults",
        f"--datadir={data}",
        f"--tmpdir={run.mkdir('tmp')}",
        "--skip-name-resolve",
        "--innodb-log-file-size=32M",
        *([f"--user={USER}"] if IS_ROOT else []),
    ]
    run.prepare("/usr/bin/mariadb-install-db", *options, "--skip-test-db")
    schema = run.write(
        "schema.sql",
        """
        CREATE DATABASE d;
        CREATE TABLE d.t (k INT PRIMARY KEY, v LONGBLOB) ENGINE = InnoDB;
        """,
    )
    await run.start(
        "/usr/sbin/mariadbd",
        *options,
        f"--bind-address={HOST}",
        f"--port={run.port}",
        f"--socket={data}/socket",
        f"--init-file={schema}",
        f"--max-connections={run.conns + 16}",
        "--skip-grant-tables",
    )

    async def open_client(index: int) -> Client:
        conn = await run.connect()
        await log_in(conn)
        return MariadbClient(conn, index)

    await run.exercise(open_client)
    await run.stop(signal.SIGTERM)


if __name__ == "__main__":
    main(scenario)
