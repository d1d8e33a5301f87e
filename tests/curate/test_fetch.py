import gzip
import os
import shutil
import socket
import ssl
import struct
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from apps.demo.web import metadata_row
from curate.errors import UserError
from curate.fetch import connection, download
from curate.fetch.client import Client, opts_out
from curate.fetch.throttle import Throttle
from curate.settings import FetchSettings
from curate.yfcc.urls import mirrors
from tests.making import jpeg, pipeline, reasons_by_name, write_lines, write_metadata
from tests.server import Server, answer, hang_up, in_turn

PHOTO = jpeg(0)


def client(**settings):
    return Client(FetchSettings(**{"allow_hosts": ("127.0.0.1",), "backoff_seconds": 0.01, **settings}))


def listing(tmp_path, server, names, **settings):
    urls = tmp_path / "urls.txt"
    if not urls.exists():
        write_lines(urls, (f"{server.url}/{name}" for name in names))
    return pipeline(tmp_path / "ws", urls, server=server, **settings)


def drip(start):
    def route(handler):
        handler.wfile.write(start)
        for _ in range(100):
            handler.wfile.write(b"a")
            time.sleep(0.05)

    return route


def endless(handler):
    handler.answer(200, Content_Length=None)
    for _ in range(1000):
        handler.wfile.write(bytes(100_000))


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    os.close(handler.connection.detach())


def cut_short(handler):
    handler.answer(200, PHOTO[:2000], Content_Length=len(PHOTO))
    hang_up(handler)


@pytest.mark.parametrize(
    ("route", "reason"),
    [
        (answer(200, PHOTO), None),
        (answer(404), "not_found"),
        (answer(403), "not_found"),
        (answer(410), "not_found"),
        (answer(401), "refused"),
        (answer(500), "server_error"),
        (answer(429), "rate_limited"),
        (answer(429, Retry_After=86400), "rate_limited"),
        (answer(200, b"<html>Log in</html>"), "not_an_image"),
        (answer(200, PHOTO, X_Robots_Tag="noai"), "opted_out"),
        (answer(302, Location="/images/photo_unavailable_l.png"), "placeholder"),
        (answer(302, Location="/photo"), "redirect_loop"),
        (answer(302, Location="file:///etc/hostname"), "bad_url"),
        (answer(200, Content_Length=10**9), "too_large"),
        (answer(200, gzip.compress(bytes(20_000_000)), Content_Encoding="gzip"), "too_large"),
        (endless, "too_large"),
        (cut_short, "unreachable"),
        (hang_up, "unreachable"),
        (reset, "unreachable"),
        (answer(200, b"no gzip", Content_Encoding="gzip"), "unreachable"),
        (lambda handler: handler.wfile.write(b"SSH-2.0\r\n"), "unreachable"),
        (answer(302, Location="http://[broken/"), "bad_url"),
        (answer(302), "refused"),
        (lambda handler: time.sleep(2), "timeout"),
        (drip(b"HTTP/1.1 200 OK\r\nX-Slow: "), "timeout"),
        (drip(b"HTTP/1.0 200 OK\r\n\r\n" + PHOTO[:2000]), "timeout"),
    ],
)
def test_every_answer_ends_with_a_reason(server, route, reason):
    server.routes["/photo"] = route
    deadline = 0.3 if reason == "timeout" else 20
    reply = client(attempts=2, deadline_seconds=deadline, max_megabytes=1).get([f"{server.url}/photo"])
    assert (reply.reason, reply.content) == (reason, b"" if reason else PHOTO)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("noindex", True),
        ("nofollow, NoImageAI", True),
        ("facewinnow: noai", True),
        ("googlebot: nofollow, noindex", False),
        ("max-image-preview: none", False),
        ("unavailable_after: 25 Jun 2010 15:00:00 PST, noai", True),
        ("all", False),
    ],
)
def test_robots_tags(header, expected):
    assert opts_out([header]) == expected


def test_one_connection_and_an_honest_name(server):
    server.routes["/photo"] = PHOTO
    server.otherwise = answer(404, b"Not here")
    downloader = client(contact="me@example.org")
    for path in ("photo", "gone", "photo"):
        downloader.get([f"{server.url}/{path}"])
    assert len({request.port for request in server.requests}) == 1
    agent = server.requests[0].headers["User-Agent"]
    assert agent.startswith("facewinnow/") and agent.endswith("me@example.org")


def test_retry_after_is_obeyed(server):
    server.routes["/photo"] = in_turn(answer(429, Retry_After=1), answer(200, PHOTO))
    assert client().get([f"{server.url}/photo"]).content == PHOTO
    assert server.requests[1].time - server.requests[0].time >= 1


def test_a_rate_limited_host_loses_no_photo(tmp_path, server):
    served = []

    def at_most_40_a_second(handler):
        if len(served) >= 10 and time.monotonic() - served[-10] < 0.25:
            return handler.answer(429)
        served.append(time.monotonic())
        return handler.answer(200, PHOTO)

    server.otherwise = at_most_40_a_second
    assert (
        listing(tmp_path, server, range(100), fetch={"backoff_seconds": 0.3}).run("fetch")["fetch"].report.kept == 100
    )
    assert len(server.requests) < 160


def test_a_host_never_sees_more_than_its_limit(server):
    active, peaks = [], []

    def slow(handler):
        active.append(handler)
        peaks.append(len(active))
        time.sleep(0.05)
        active.remove(handler)
        handler.answer(200, PHOTO)

    server.otherwise = slow
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(client(per_host=3).get, [[f"{server.url}/{number}"] for number in range(24)]))
    assert max(peaks) == 3


def test_the_limit_halves_once_for_a_burst_of_refusals_and_recovers():
    throttle, started = Throttle(16, longest_pause=60), time.monotonic()
    for _ in range(5):
        throttle.slow_down(0.01, started)
    assert throttle.limit == 8
    with throttle.turn(threading.Event()):
        for _ in range(200):
            throttle.speed_up()
    assert (throttle.limit, throttle.gap) == (16, 0)


def test_private_addresses_need_permission(server, monkeypatch):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest, **named: resolve("127.0.0.1", *rest, **named))
    disguised = f"http://photos.test:{server.server_port}/photo"
    server.routes |= {"/photo": PHOTO, "/hop": answer(302, Location=disguised)}
    for url in (f"{server.url}/photo", disguised):
        assert client(allow_hosts=()).get([url]).reason == "private_address"
    assert client().get([f"{server.url}/hop"]).reason == "private_address"
    assert server.fetched() == ["/hop"]
    assert client(allow_hosts=("photos.test",)).get([disguised]).content == PHOTO


def test_a_public_host_is_reached_at_the_address_that_was_checked(server, monkeypatch):
    server.routes["/photo"] = PHOTO
    monkeypatch.setattr(connection, "public_addresses", lambda host: ["127.0.0.1"])
    assert client(allow_hosts=()).get([f"http://localhost:{server.server_port}/photo"]).content == PHOTO


@pytest.mark.parametrize(
    "address", ["10.1.2.3", "169.254.0.1", "::1", "::ffff:192.168.0.1", "64:ff9b::a00:1", "2002:a00:1::", "224.0.0.1"]
)
def test_what_counts_as_private(address):
    with pytest.raises(connection.PrivateAddress):
        connection.require_public(address)


def test_commons_first_then_flickr(tmp_path, server):
    listed = [metadata_row(number, title="smiling") for number in range(4)]
    (on_commons, _), (absent, on_flickr), (down, gone), (opted, other) = (
        mirrors(row["downloadurl"], "/commons", "/flickr") for row in listed
    )
    server.routes |= {on_commons: PHOTO, absent: answer(403), on_flickr: PHOTO, down: answer(503), other: PHOTO}
    server.routes[opted] = answer(200, PHOTO, X_Robots_Tag="noai")
    results = pipeline(tmp_path / "ws", write_metadata(tmp_path / "m", listed), server=server).run("fetch")
    assert list(dict(sorted(reasons_by_name(results, "fetch").items())).values()) == [
        None,
        None,
        "server_error",
        "opted_out",
    ]
    assert Counter(server.fetched()) == {on_commons: 1, absent: 1, on_flickr: 1, down: 3, gone: 1, opted: 1}


def test_only_an_explicit_fetch_retries_and_only_passing_failures(tmp_path, server):
    server.routes |= {"/good": PHOTO, "/busy": answer(503)}
    built = listing(tmp_path, server, ["good", "busy", "gone"])
    assert built.run("fetch")["fetch"].report.dropped == {"not_found": 1, "server_error": 1}
    server.routes["/busy"], server.requests[:] = PHOTO, []
    built.run("fetch")
    assert server.fetched() == []
    assert built.run("fetch", again=True)["fetch"].report.kept == 2
    assert server.fetched() == ["/busy"]


def test_a_pilot_is_extended_and_a_lost_record_costs_no_download(tmp_path, server):
    server.otherwise = PHOTO
    assert listing(tmp_path, server, range(10), limit=4).run("fetch")["fetch"].report.kept == 4
    shutil.rmtree(tmp_path / "ws/store")
    assert listing(tmp_path, server, range(10)).run("fetch")["fetch"].report.kept == 10
    assert sorted(server.fetched()) == [f"/{number}" for number in range(10)]


def test_an_outage_stops_the_stage_and_marks_nothing(tmp_path, server):
    server.otherwise = in_turn(*[answer(200, PHOTO)] * 20, hang_up)
    built = listing(tmp_path, server, range(300), fetch={"outage_after": 10, "connections": 4})
    with pytest.raises(UserError, match="is down"):
        built.run("fetch")
    assert len(set(server.fetched())) < 60
    server.otherwise, server.requests[:] = PHOTO, []
    assert built.run("fetch")["fetch"].report.kept == 300
    assert len(server.fetched()) == 280


def test_one_dead_host_is_no_outage(tmp_path, server):
    server.otherwise = PHOTO
    with Server() as dead:
        dead.otherwise = hang_up
        write_lines(tmp_path / "urls.txt", [f"{server.url}/a", *(f"{dead.url}/{number}" for number in range(30))])
        built = listing(
            tmp_path,
            server,
            [],
            fetch={"outage_after": 10, "allow_hosts": ["127.0.0.1"], "connections": 1, "attempts": 1},
        )
        assert built.run("fetch")["fetch"].report.dropped == {"unreachable": 30}


def test_a_stage_that_got_nothing_tries_again_once_the_cause_is_mended(tmp_path, server):
    server.otherwise = PHOTO
    urls = write_lines(tmp_path / "urls.txt", [f"{server.url}/a"])
    with pytest.raises(UserError, match=r"fetch\.allow_hosts"):
        pipeline(tmp_path / "ws", urls).run("fetch")
    assert pipeline(tmp_path / "ws", urls, fetch={"allow_hosts": ["127.0.0.1"]}).run("fetch")["fetch"].report.kept == 1


def test_the_disk_is_checked_before_any_download(tmp_path, server, monkeypatch):
    monkeypatch.setattr(download, "USUAL_BYTES_PER_PHOTO", shutil.disk_usage(tmp_path).total)
    with pytest.raises(UserError, match="lower `limit`"):
        listing(tmp_path, server, range(2)).run("fetch")
    assert server.requests == []


def test_a_host_that_refuses_everything_is_given_up_and_each_url_has_a_reason(tmp_path, server, monkeypatch):
    monkeypatch.setattr("curate.fetch.client.LONGEST_PAUSE_SECONDS", 1.5)
    server.otherwise = PHOTO
    with Server() as refusing:
        refusing.otherwise = answer(429, Retry_After=1)
        write_lines(tmp_path / "urls.txt", [f"{server.url}/a", *(f"{refusing.url}/{number}" for number in range(200))])
        built = listing(tmp_path, server, [], fetch={"allow_hosts": ["127.0.0.1"]})
        assert built.run("fetch")["fetch"].report.dropped == {"rate_limited": 200}
        assert len(refusing.requests) < 50


def test_names_in_any_script_are_encoded_once(server):
    location = "/é 2.jpg".encode().decode("latin-1")
    server.routes |= {"/%C3%A9%201.jpg": answer(302, Location=location), "/%C3%A9%202.jpg": PHOTO}
    for written in ("é 1.jpg#part", "%C3%A9%201.jpg"):
        assert client().get([f"{server.url}/{written}"]).content == PHOTO


def test_https_needs_a_trusted_certificate(tmp_path, monkeypatch):
    request = (
        "req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(["openssl", *request.split()], cwd=tmp_path, check=True, capture_output=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    secure = Server()
    secure.socket, secure.otherwise = context.wrap_socket(secure.socket, server_side=True), PHOTO
    with secure:
        url = secure.url.replace("http", "https")
        assert client().get([url]).reason == "unreachable"
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "certificate"))
        assert client().get([url]).content == PHOTO


def test_a_proxy_is_used_and_does_not_open_private_addresses(server, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", server.url.replace("//", "//me:secret@"))
    server.routes[url := f"{server.url}/photo"] = PHOTO  # A proxy is asked for the whole URL.
    assert client().get([url]).content == PHOTO
    assert client(allow_hosts=()).get([url]).reason == "private_address"
    assert [request.headers["Proxy-Authorization"] for request in server.requests] == ["Basic bWU6c2VjcmV0"]
