"""The setups that production uses, on loopback: clusters, Sentinel, TLS, PgBouncer and twemproxy."""

import contextlib
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Optional, Sequence, TypeVar

import redis

from support.servers import REDIS_SERVER, Database, Postgres, Redis, Server, free_port, wait_for

G = TypeVar("G", bound="Group")

SLOTS = 16384


class Group(contextlib.ExitStack):
    """Servers that are stopped together. `nodes` holds those with data, whatever their role is now."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Redis] = []

    def __enter__(self: G) -> G:
        return self

    def add(self, *options: object) -> Redis:
        self.nodes.append(self.enter_context(Redis(*options)))
        return self.nodes[-1]

    @property
    def primaries(self) -> list[Redis]:
        """The nodes that are running, and take themselves for primaries."""
        return [node for node in self.nodes if node.process and node.client.info("replication")["role"] == "master"]

    def keys(self) -> list[bytes]:
        """Every key but preheat's own. A key that two primaries hold is listed twice."""
        return sorted(key for node in self.primaries for key in node.keys())


def await_sync(replica: Redis) -> None:
    wait_for(lambda: "up" in replica.client.info("replication").values())


class Cluster(Group):
    """`replicas` is the number for each primary. With `tls`, `url` is a rediss:// one."""

    def __init__(self, primaries: int = 3, replicas: int = 0, *redis_options: object,
                 tls: Optional["Certificates"] = None) -> None:
        super().__init__()
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            ports = [self._add_node(redis_options, tls) for _ in range(primaries * (1 + replicas))]
            self.url = f"{'rediss' if tls else 'redis'}://127.0.0.1:{ports[0]}"
            for number, node in enumerate(self.nodes[:primaries]):
                node("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
                node("CLUSTER", "ADDSLOTS", *range(SLOTS * number // primaries, SLOTS * (number + 1) // primaries))
            self.introduce(ports)
            for number, node in enumerate(self.nodes[primaries:]):
                node("CLUSTER", "REPLICATE", self.id_of(self.nodes[number % primaries]))
            self.introduce(ports)
            for node in self.nodes[primaries:]:
                await_sync(node)
            wait_for(lambda: all(b"cluster_state:ok" in node("CLUSTER", "INFO") and
                                 node("CLUSTER", "NODES").count(b"slave") == primaries * replicas
                                 for node in self.nodes))
            on_failure.pop_all()

    def _add_node(self, options: Sequence[object], tls: Optional["Certificates"]) -> int:
        if tls is None:
            return self.add("--cluster-enabled", "yes", *options).port
        port = free_port()
        self.add("--cluster-enabled", "yes", "--tls-cluster", "yes", *tls.redis_options(port), *options)
        return port

    def introduce(self, ports: Sequence[int]) -> None:
        """Has every pair of nodes meet, which spreads news sooner than their gossip does."""
        for number, node in enumerate(self.nodes):
            for port in ports[:number]:
                node("CLUSTER", "MEET", "127.0.0.1", port)
        wait_for(lambda: all(self._knows_all(node) for node in self.nodes))

    def _knows_all(self, node: Redis) -> bool:
        table = node("CLUSTER", "NODES")
        return len(table.splitlines()) == len(self.nodes) and b"handshake" not in table

    @staticmethod
    def id_of(node: Redis) -> bytes:
        return bytes(node("CLUSTER", "MYID"))

    def slot_of(self, key: object) -> int:
        return int(self.primaries[0]("CLUSTER", "KEYSLOT", key))

    def owner(self, slot: int) -> Redis:
        owner = next(entry[2][2] for entry in self.primaries[0]("CLUSTER", "SLOTS") if entry[0] <= slot <= entry[1])
        return next(node for node in self.primaries if self.id_of(node) == owner)

    def begin_move(self, slot: int, source: Redis, target: Redis) -> None:
        """From now on `source` answers ASK for the slot's keys that it does not hold."""
        target("CLUSTER", "SETSLOT", slot, "IMPORTING", self.id_of(source))
        source("CLUSTER", "SETSLOT", slot, "MIGRATING", self.id_of(target))

    def finish_move(self, slot: int, source: Redis, target: Redis) -> None:
        while keys := source("CLUSTER", "GETKEYSINSLOT", slot, 1000):
            source("MIGRATE", "127.0.0.1", target.port, "", 0, 30000, "REPLACE", "KEYS", *keys)
        for node in [target, source, *(node for node in self.primaries if node not in (source, target))]:
            node("CLUSTER", "SETSLOT", slot, "NODE", self.id_of(target))


class Sentinel(Server):
    def __init__(self, configuration: Sequence[str], password: Optional[str], tls: Optional["Certificates"]) -> None:
        super().__init__()
        port = free_port() if tls else self.port
        self.address = f"127.0.0.1:{port}"
        self.client = redis.Redis("127.0.0.1", self.port, password=password, socket_timeout=60)
        lines = [f"port {self.port}", "bind 127.0.0.1", *configuration]
        (self.directory / "sentinel.conf").write_text("".join(f"{line}\n" for line in lines))
        options = [*tls.redis_options(port), "--tls-replication", "yes"] if tls else []
        self.launch([REDIS_SERVER, "sentinel.conf", "--sentinel", *map(str, options)], self.accepts)

    def __call__(self, *command: object) -> Any:
        return self.client.execute_command("SENTINEL", *command)


class SentinelGroup(Group):
    """A primary, a replica and their sentinels. `settings` is a plan's `redis.sentinel`.

    With `tls`, they announce their TLS ports, and `settings` names the sentinels' own.
    """

    name = "cache"

    def __init__(self, sentinels: int = 1, password: Optional[str] = None, down_after_ms: int = 30000,
                 tls: Optional["Certificates"] = None) -> None:
        super().__init__()
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.announced: dict[int, Redis] = {}
            primary_port = self._add_node(tls)
            self._add_node(tls, "--replicaof", "127.0.0.1", primary_port)
            await_sync(self.nodes[1])
            configuration = [f"sentinel monitor {self.name} 127.0.0.1 {primary_port} {sentinels // 2 + 1}",
                             f"sentinel down-after-milliseconds {self.name} {down_after_ms}",
                             f"sentinel failover-timeout {self.name} 10000",
                             *([f"requirepass {json.dumps(password)}"] if password else [])]
            self.sentinels = [self.enter_context(Sentinel(configuration, password, tls)) for _ in range(sentinels)]
            wait_for(lambda: all(b"ok" in sum(sentinel("REPLICAS", self.name), []) for sentinel in self.sentinels))
            on_failure.pop_all()
        self.settings = {"master": self.name, "nodes": [sentinel.address for sentinel in self.sentinels],
                         **({"password": password} if password else {})}

    def _add_node(self, tls: Optional["Certificates"], *options: object) -> int:
        port = free_port()
        node = self.add(*options, *([*tls.redis_options(port), "--tls-replication", "yes"] if tls else []))
        port = port if tls else node.port
        self.announced[port] = node
        return port

    @property
    def primaries(self) -> list[Redis]:
        """The one that the first sentinel names: a demoted primary takes itself for one for a while."""
        return [self.announced[int(self.sentinels[0]("GET-MASTER-ADDR-BY-NAME", self.name)[1])]]

    def fail_over(self) -> None:
        old = self.primaries
        wait_for(lambda: bool(self.sentinels[0]("FAILOVER", self.name)))
        wait_for(lambda: self.primaries != old)


class Certificates(contextlib.ExitStack):
    """An authority (`ca`), and what it signed: `server` and `client`, each a certificate and its key."""

    def __init__(self, names: str = "DNS:localhost,IP:127.0.0.1") -> None:
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="preheat-")))
        self.ca, ca_key = self._issue("ca")
        signed = ["-CA", self.ca, "-CAkey", ca_key, "-addext", "basicConstraints=CA:FALSE"]
        self.server = self._issue("server", *signed, "-addext", f"subjectAltName={names}")
        self.client = self._issue("client", *signed)

    def __enter__(self) -> "Certificates":
        return self

    def _issue(self, name: str, *options: str) -> tuple[str, str]:
        certificate, key = (str(self.directory / f"{name}.{kind}") for kind in ("crt", "key"))
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                        "-days", "2", "-subj", f"/CN=preheat test {name}", "-out", certificate, "-keyout", key,
                        *options], check=True, capture_output=True)
        return certificate, key

    def redis_options(self, port: int) -> list[object]:
        return ["--tls-port", port, "--tls-cert-file", self.server[0], "--tls-key-file", self.server[1],
                "--tls-ca-cert-file", self.ca, "--tls-auth-clients", "no"]


class TlsRedis(Redis):
    """`url` names its TLS port. `client` keeps to the plain one."""

    def __init__(self, certificates: Certificates, *options: object) -> None:
        self.tls_port = free_port()
        super().__init__(*certificates.redis_options(self.tls_port), *options)
        self.url = f"rediss://127.0.0.1:{self.tls_port}"


class PgBouncer(Server):
    """In transaction mode. `settings` are lines of its configuration."""

    refuses_root = True

    def __init__(self, postgres: Postgres, *settings: str) -> None:
        super().__init__()
        lines = ["[databases]", f"* = host=127.0.0.1 port={postgres.port}", "[pgbouncer]", "listen_addr = 127.0.0.1",
                 f"listen_port = {self.port}", "unix_socket_dir =", "pool_mode = transaction", "auth_type = trust",
                 "auth_file = users.txt", "admin_users = postgres", *settings]
        (self.directory / "users.txt").write_text('"postgres" ""\n')
        (self.directory / "pgbouncer.ini").write_text("".join(f"{line}\n" for line in lines))
        self.start()

    def start(self) -> None:
        self.launch(["/usr/sbin/pgbouncer", "pgbouncer.ini"], self.accepts)

    def url_of(self, database: Database) -> str:
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database.url.rpartition('/')[2]}"


class Twemproxy(Group):
    """A proxy in front of `backends` plain servers. Plans for it need `redis.proxy: true`."""

    def __init__(self, backends: int = 2) -> None:
        super().__init__()
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.proxy = self.enter_context(Server())
            self.url = f"redis://127.0.0.1:{self.proxy.port}"
            pool = {"listen": f"127.0.0.1:{self.proxy.port}", "redis": "true", "hash": "murmur", "hash_tag": "{}",
                    "distribution": "modula"}
            (self.proxy.directory / "pool.yml").write_text(
                "pool:\n" + "".join(f"  {name}: {json.dumps(value)}\n" for name, value in pool.items())
                + "  servers:\n" + "".join(f"    - 127.0.0.1:{self.add().port}:1\n" for _ in range(backends)))
            self.proxy.launch(["/usr/sbin/nutcracker", "-c", "pool.yml", "-o", "log", "-a", "127.0.0.1", "-s", str(free_port())],
                              self.proxy.accepts)
            on_failure.pop_all()
