"""A real HTTP server on loopback whose every answer a test decides."""

import threading
import time
from collections import namedtuple
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

Request = namedtuple("Request", "method path headers port time")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.requests.append(
            Request(self.command, self.path, self.headers, self.client_address[1], time.monotonic())
        )
        route = self.server.routes.get(self.path, self.server.otherwise)
        with suppress(ConnectionError):
            route(self) if callable(route) else self.answer(200, route)

    do_HEAD = do_GET

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def answer(status, body=b"", **headers):
    return lambda handler: handler.answer(status, body, **headers)


def in_turn(*routes):
    """Give each answer once, and the last one ever after."""
    remaining = list(routes)
    return lambda handler: (remaining.pop(0) if len(remaining) > 1 else remaining[0])(handler)


def hang_up(handler):
    handler.close_connection = True


class Server(ThreadingHTTPServer):
    """`routes` maps a path to bytes, or to a function that answers."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.routes, self.requests, self.otherwise = {}, [], answer(404)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        pass

    def fetched(self):
        return [request.path for request in self.requests if request.method == "GET"]
