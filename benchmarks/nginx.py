"""nginx on loopback, over HTTP, over HTTPS, and behind a relay that delays HTTPS by 50 ms a round trip."""

import asyncio
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import certifi

DELAY_EACH_WAY = 0.025
CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
  access_log off; sendfile on; keepalive_requests 100000; default_type image/jpeg;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{0} backlog=4096; listen 127.0.0.1:{1} ssl backlog=4096;
    ssl_certificate certificate.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.2 TLSv1.3;
    root {root};
  }}
}}
"""


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(photos, folder):
    """Yield the three base URLs, and the usual bundle of certificates with this server's added."""
    folder.mkdir(exist_ok=True)
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=loopback"
    subprocess.run(
        ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    (bundle := folder / "bundle.pem").write_text(
        Path(certifi.where()).read_text() + (folder / "certificate.pem").read_text()
    )
    plain, secure, delayed = ports = [_free_port() for _ in range(3)]
    (folder / "nginx.conf").write_text(CONFIG.format(*ports, root=photos))
    commands = [
        ["nginx", "-p", folder, "-c", "nginx.conf"],
        [sys.executable, "-P", __file__, str(delayed), str(secure)],
    ]
    processes = [subprocess.Popen(command) for command in commands]
    try:
        time.sleep(1)
        urls = {"HTTP": f"http://127.0.0.1:{plain}", "HTTPS": f"https://127.0.0.1:{secure}"}
        yield urls | {"HTTPS, 50 ms away": f"https://127.0.0.1:{delayed}"}, bundle
    finally:
        for process in processes:
            process.terminate()


async def _relay(port, target):
    loop = asyncio.get_running_loop()

    async def pass_on(reader, writer):
        with suppress(ConnectionError):
            while chunk := await reader.read(1 << 20):
                loop.call_later(DELAY_EACH_WAY, lambda chunk=chunk: writer.is_closing() or writer.write(chunk))
        loop.call_later(DELAY_EACH_WAY, writer.close)

    async def connect(reader, writer):
        await asyncio.sleep(2 * DELAY_EACH_WAY)  # TCP's own handshake.
        answers, requests = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(pass_on(reader, requests), pass_on(answers, writer))

    await (await asyncio.start_server(connect, "127.0.0.1", port, backlog=4096)).serve_forever()


if __name__ == "__main__":
    asyncio.run(_relay(*map(int, sys.argv[1:])))
