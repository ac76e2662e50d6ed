#!/usr/bin/env python3
"""Stands in for your application: it caches a product when asked for it. It returns once it listens at APP_URL."""

import json
import os
import socket
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit


def cache(key: str, value: str) -> None:
    redis = urlsplit(os.environ["PREHEAT_REDIS_URL"])
    words = [word.encode() for word in ("SET", key, value, "NX", "EX", "600")]
    with socket.create_connection((redis.hostname, redis.port or 6379)) as connection:
        connection.sendall(b"*6\r\n" + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words))
        connection.recv(64)


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        product = int(self.path.removeprefix("/products/"))
        query = f"SELECT name, price FROM products WHERE id = {product}"
        row = subprocess.check_output(["psql", os.environ["PREHEAT_POSTGRES_URL"], "-XAtc", query], encoding="utf-8")
        name, price = row.rsplit("|", 1)
        cache(f"product:{product}", json.dumps({"id": product, "name": name, "price": float(price)}))
        self.send_response(204)
        self.end_headers()


server = HTTPServer(("127.0.0.1", urlsplit(os.environ["APP_URL"]).port or 80), Shop)
if child := os.fork():
    Path("app.pid").write_text(str(child))
else:
    server.serve_forever()
