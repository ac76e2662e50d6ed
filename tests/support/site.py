"""A web application on loopback that caches its pages in Redis, and notes every request."""

import http.server
import ssl
import threading
import time
from typing import Callable, NamedTuple, Optional, Union

from support.servers import Redis


class Request(NamedTuple):
    method: str
    target: str
    headers: dict[str, str]  # the names are in lower case
    at: float
    under_way: int  # with this one
    port: int  # the client's


class Answer(NamedTuple):
    status: int = 200
    body: Union[str, bytes] = ""
    headers: dict[str, str] = {}


class Site:
    """`answer` may give None for the usual page, which is cached under page:TARGET."""

    def __init__(self, redis: Optional[Redis], tls: Optional[ssl.SSLContext] = None) -> None:
        self.redis = redis
        self.ttl: Optional[int] = 3600
        self.answer: Callable[[Request], Optional[Answer]] = lambda request: None
        self.requests: list[Request] = []
        self._under_way = 0
        self._lock = threading.Lock()
        site = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            wbufsize = -1
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                site._serve(self)

            do_HEAD = do_POST = do_PUT = do_GET

            def log_message(self, format: str, *arguments: object) -> None:
                pass

        class Listener(http.server.ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, request: object, address: object) -> None:
                pass  # a client that hangs up

        self._server = Listener(("127.0.0.1", 0), Handler)
        if tls is not None:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def _serve(self, handler: http.server.BaseHTTPRequestHandler) -> None:
        with self._lock:
            self._under_way += 1
            request = Request(handler.command, handler.requestline.split(" ")[1],
                              {name.lower(): value for name, value in handler.headers.items()},
                              time.monotonic(), self._under_way, handler.client_address[1])
            self.requests.append(request)
        try:
            answer = self.answer(request) or self.page(request.target)
        finally:
            with self._lock:
                self._under_way -= 1
        body = answer.body.encode() if isinstance(answer.body, str) else answer.body
        handler.send_response(answer.status)
        for name, value in {"Content-Type": "text/html", "Content-Length": str(len(body)), **answer.headers}.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body)

    def page(self, name: str) -> Answer:
        body = f"<h1>{name}</h1>"
        if self.redis is not None:
            self.redis.client.set(f"page:{name}", body, ex=self.ttl, nx=True)
        return Answer(200, body)

    @property
    def targets(self) -> list[str]:
        """Each once, in the order of their first requests."""
        return list(dict.fromkeys(request.target for request in self.requests))

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
