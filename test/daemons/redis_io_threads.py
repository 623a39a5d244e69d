#!/usr/bin/python3
"""Redis with I/O threads, which spin while they wait for work, as does the main
thread while it waits for them. The workload is that of redis.py.

Debian package: redis-server
"""

import redis
from harness import Run, main


async def scenario(run: Run) -> None:
    await redis.scenario(run, "--io-threads", 4, "--io-threads-do-reads", "yes")


if __name__ == "__main__":
    main(scenario)
