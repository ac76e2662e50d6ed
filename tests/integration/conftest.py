import contextlib
import itertools

import pytest

pytest.register_assert_rewrite("support.harness", "support.random_plans")

from support.harness import Preheat
from support.servers import Postgres, Redis, wait_for

_numbers = itertools.count()


@pytest.fixture(scope="session")
def postgres():
    with Postgres("shared_preload_libraries=pg_stat_statements", is_own_system=True) as server:
        yield server


@pytest.fixture
def db(postgres):
    name = f"test{next(_numbers)}"
    postgres.admin(f"CREATE DATABASE {name}")
    database = postgres.database(name)
    yield database
    database.close()
    # The server takes a moment to free the slot of a follow that was killed.
    wait_for(lambda: not postgres.admin("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE active AND database = %s", name))
    postgres.admin(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def own():
    """Takes a server, or anything else that must be closed when the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def redis(own):
    return own(Redis())


@pytest.fixture
def offline(tmp_path, own):
    """preheat with no server."""
    return own(contextlib.closing(Preheat(tmp_path)))


@pytest.fixture
def preheat(tmp_path, own, redis, db):
    return own(contextlib.closing(Preheat(tmp_path, redis.url, db.url)))
