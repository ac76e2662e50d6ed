"""What the tests of the cache libraries share."""

import contextlib
import json
import subprocess

import pytest

from support.servers import Redis
from support.wide_rows import WIDE_ROWS


@pytest.fixture
def wide(db):
    """The wide rows, in the table that the recipes read."""
    db(WIDE_ROWS + "ALTER TABLE wide RENAME TO products")


@pytest.fixture(scope="module")
def servers(postgres):
    """A Redis and a database that last as long as a module's applications, which are slow to start."""
    postgres.admin("CREATE DATABASE applications")
    with Redis() as redis, contextlib.closing(postgres.database("applications")) as db:
        yield redis, db
    postgres.admin("DROP DATABASE applications WITH (FORCE)")


@pytest.fixture(scope="module")
def start_interpreter():
    """Starts a program that answers each line with a line of JSON, and gives a function that asks it."""
    with contextlib.ExitStack() as running:
        def start(*command):
            process = running.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"))

            def ask(line):
                print(line, file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())
            return ask
        yield start
