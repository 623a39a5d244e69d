#!/usr/bin/python3
"""xz: eight compressing threads, which wait on timed conditions with every signal blocked.

Debian package: xz-utils
"""

import lzma

from harness import Run, main, payload, require_same


async def scenario(run: Run) -> None:
    data = payload("xz", 4 << 20)
    packed = await run.filter(data, "/usr/bin/xz", "-0", "--threads=8", "--block-size=256KiB")
    require_same(lzma.decompress(packed), data)


if __name__ == "__main__":
    main(scenario)
