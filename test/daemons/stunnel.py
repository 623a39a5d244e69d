#!/usr/bin/python3
"""stunnel: a TLS proxy with one thread per connection, on 64 KiB stacks.

Each client opens a TLS tunnel to a loopback echo server.

Debian packages: stunnel4, openssl
"""

import signal
import ssl

from harness import GROUP, HOST, IS_ROOT, USER, Client, Run, main


async def scenario(run: Run) -> None:
    key, certificate = run.dir / "key.pem", run.dir / "certificate.pem"
    run.prepare(
        *("openssl", "req", "-x509", "-nodes", "-newkey", "ed25519", "-subj", "/CN=test"),
        *("-keyout", key, "-out", certificate),
    )
    drop_root = f"setuid = {USER}\nsetgid = {GROUP}" if IS_ROOT else ""
    config = run.write(
        "stunnel.conf",
        f"""
        foreground = yes
        syslog = no
        {drop_root}
        [echo]
        accept = {HOST}:{run.port}
        connect = {HOST}:{await run.echo_server()}
        key = {key}
        cert = {certificate}
        """,
    )
    await run.start("/usr/bin/stunnel4", config)
    tls = ssl.create_default_context(cafile=certificate)
    tls.check_hostname = False

    async def open_client(index: int) -> Client:
        return Client(await run.connect(tls), index)

    await run.exercise(open_client)
    await run.stop(signal.SIGTERM)


if __name__ == "__main__":
    main(scenario)
