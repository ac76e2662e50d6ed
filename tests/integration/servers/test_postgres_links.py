"""What lies between preheat and PostgreSQL: lists of hosts, balancers, and links that stall."""

import contextlib
import select
import socket
import threading

import pytest
from support.harness import item_keys, make_items, sessions, tier
from support.servers import Postgres, wait_for


class Relay(contextlib.ExitStack):
    """Leads each connection to the port that `choose` gives. From the first answer that holds
    `stall_at`, it passes nothing on and accepts nobody, but keeps its sockets open."""

    def __init__(self, choose, stall_at=None):
        super().__init__()
        self.listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.port = self.listener.getsockname()[1]
        self.choose, self.stall_at, self.is_over = choose, stall_at, False
        self.thread = threading.Thread(target=self._serve)
        self.thread.start()

    def __exit__(self, *exception):
        self.is_over = True
        self.thread.join()
        return super().__exit__(*exception)

    def _serve(self):
        peers = {}
        while not self.is_over:
            for ready in select.select([self.listener, *peers], [], [], 0.02)[0]:
                if ready is self.listener:
                    client = self.enter_context(ready.accept()[0])
                    server = self.enter_context(socket.create_connection(("127.0.0.1", self.choose())))
                    peers.update({client: server, server: client})
                elif ready in peers:
                    data = b""
                    with contextlib.suppress(ConnectionError):
                        data = ready.recv(65536)
                        if self.stall_at is not None and self.stall_at in data:
                            return
                        peers[ready].sendall(data)
                    if not data:
                        peers.pop(peers.pop(ready)).close()
                        ready.close()


@pytest.fixture
def silent(own):
    """The port of a host that takes connections and never answers."""
    return own(socket.create_server(("127.0.0.1", 0))).getsockname()[1]


@pytest.mark.parametrize("url", [
    "postgresql://postgres@127.0.0.1:{silent},127.0.0.1:{good}/{name}?connect_timeout=1",
    "hostaddr=127.0.0.1,127.0.0.1 port={good},{silent} user=postgres dbname={name} connect_timeout=1 target_session_attrs=prefer-standby",
])
def test_a_silent_host_gives_way_to_the_others(preheat, db, redis, postgres, silent, url):
    make_items(db, 10)
    url = url.format(silent=silent, good=postgres.port, name=db.value("SELECT current_database()"))
    report = preheat("run", preheat.plan(postgres={"connections": 1}), "--postgres", url)
    assert redis.keys() == item_keys(range(1, 11)) and f"127.0.0.1:{silent}: timed out" in report.stderr


def test_a_list_of_silent_hosts_ends(preheat, silent):
    url = f"host=127.0.0.1,127.0.0.1 port={silent} connect_timeout=1"
    report = preheat("run", preheat.plan(), "--postgres", url, expect=4)
    assert "timed out" in report["error"] and report.stderr.count("trying the other hosts") == 1


@pytest.mark.parametrize("rows", [1, 100000], ids=["all rows sent", "blocked in sending"])
def test_the_server_lets_go_when_the_link_stalls(preheat, db, postgres, own, rows):
    relay = own(Relay(lambda: postgres.port, stall_at=b"xxxxxxxx"))
    query = f"SELECT id, repeat('x', greatest(10000, -id)) AS v FROM generate_series(1, {rows}) id"
    plan = preheat.plan(tier(query=query), postgres={"statement_timeout": "500ms" if rows == 1 else "2s"}, retry={"timeout": 0})
    job = preheat.start("run", plan, "--postgres", db.url.replace(str(postgres.port), str(relay.port), 1))
    relay.thread.join(30)
    wait_for(lambda: sessions(db, f"xact_start IS NOT NULL AND wait_event = '{'ClientRead' if rows == 1 else 'ClientWrite'}'"), seconds=5)
    assert "has not answered" in job.finish(4)["error"]
    wait_for(lambda: not sessions(db, "xact_start IS NOT NULL"), seconds=10)


def test_a_stricter_idle_limit_of_the_server_stays(preheat, db, redis):
    db(f"ALTER DATABASE {db.value('SELECT current_database()')} SET idle_in_transaction_session_timeout = '1min'")
    preheat("run", preheat.plan(tier(query="SELECT 1 AS id, current_setting('idle_in_transaction_session_timeout') AS v")))
    assert b'"1min"' in redis("GET", "item:1")


def test_a_transaction_timeout_is_a_timeout(preheat, db):
    """Only PostgreSQL 17 has the setting, but any version can raise its SQLSTATE."""
    db("CREATE FUNCTION late() RETURNS int LANGUAGE plpgsql AS $$BEGIN RAISE 'too late' USING ERRCODE = '25P04'; END$$")
    report = preheat("run", preheat.plan(tier(query="SELECT late() AS id")), expect=4)
    assert "transaction_timeout" in report["hint"] and "plan.yaml:" in report["error"] and "retrying" not in report.stderr


@pytest.fixture(scope="module")
def servers():
    with Postgres() as primary, Postgres(standby_of=primary) as prompt, \
            Postgres("default_transaction_isolation=repeatable read", standby_of=primary) as lagging:
        yield primary, prompt, lagging


def catch_up(primary, *standbys):
    position = primary.admin.value("SELECT pg_current_wal_flush_lsn()")
    for standby in standbys:
        standby.admin("SELECT pg_wal_replay_resume()")
        wait_for(lambda: standby.admin.value("SELECT pg_last_wal_replay_lsn() >= %s", position))


@pytest.mark.parametrize("catches_up", [True, False])
def test_recheck_waits_on_each_standby_behind_one_address(preheat, redis, own, servers, catches_up):
    primary, prompt, lagging = servers
    primary.admin("DROP TABLE IF EXISTS items")
    make_items(primary.admin, 200)
    catch_up(primary, prompt, lagging)
    lagging.admin("SELECT pg_wal_replay_pause()")
    wait_for(lambda: lagging.admin.value("SELECT pg_get_wal_replay_pause_state() = 'paused'"))
    primary.admin("UPDATE items SET name = 'new'")
    catch_up(primary, prompt)
    ports = iter([prompt.port])
    balancer = own(Relay(lambda: next(ports, lagging.port)))
    plan = preheat.plan(tier(hot_keys=list(range(1, 201))), write={"recheck": True, "batch": 20}, rollout=["100%"],
                        postgres={"primary_url": primary.admin.url, "connections": 2},
                        retry={"timeout": "30s" if catches_up else "200ms"})
    job = preheat.start("run", plan, "--postgres", f"postgresql://postgres@127.0.0.1:{balancer.port}/postgres")
    if not catches_up:
        assert "has not replayed" in job.finish(4)["error"]
        return
    wait_for(lambda: job.process.poll() is not None or sessions(lagging.admin, "query LIKE '%replay_lsn%'"))
    catch_up(primary, lagging)
    report = job.finish()
    assert [value for value in redis.each("GET", redis.keys()) if b'"new"' not in value] == []
    assert report.counts("written", "invalidated") == (200, 200 - len(redis.keys()))


def test_a_replica_that_tells_no_position_is_refused_before_any_write(preheat, redis, servers):
    """The function is replaced by one that fails, as it does on Aurora."""
    primary, prompt, _ = servers
    primary.admin("CREATE DATABASE managed")
    managed = primary.database("managed")
    make_items(managed, 10)
    managed("ALTER FUNCTION pg_catalog.pg_last_wal_replay_lsn() RENAME TO hidden")
    managed("CREATE FUNCTION pg_catalog.pg_last_wal_replay_lsn() RETURNS pg_lsn LANGUAGE plpgsql "
            "AS $$BEGIN RAISE 'not supported' USING ERRCODE = '0A000'; END$$")
    managed.close()
    catch_up(primary, prompt)
    plan = preheat.plan(write={"recheck": True}, postgres={"primary_url": managed.url})
    report = preheat("run", plan, "--postgres", prompt.database("managed").url, expect=2)
    assert "postgres.primary_url" in report["error"] and "recheck_delay" in report["hint"] and redis.keys() == []
