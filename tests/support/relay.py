"""A relay in front of a real Redis, to put a fault at an exact point of a conversation."""

import contextlib
import select
import socket
import threading
from typing import Callable

from support.servers import Redis

Fault = Callable[[bytes, socket.socket], bool]


class RedisRelay(contextlib.ExitStack):
    """The first time that a client sends `cue`, calls `fault` with what it sent and the socket to Redis.

    `fault` passes the bytes on as it likes, and says whether the connection lives. No reply gets through while it runs.
    """

    def __init__(self, redis: Redis, cue: bytes, fault: Fault) -> None:
        super().__init__()
        self.redis, self.cue, self.fault, self.has_fired = redis, cue, fault, False
        self.listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.callback(self.listener.shutdown, socket.SHUT_RDWR)
        self.url = f"redis://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self.listener.accept()[0],), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with contextlib.suppress(OSError), client, socket.create_connection(("127.0.0.1", self.redis.port)) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(1 << 20)
                if not data:
                    return
                if source is client and self.cue in data and not self.has_fired:
                    self.has_fired = True
                    if not self.fault(data, server):
                        return
                else:
                    (server if source is client else client).sendall(data)
