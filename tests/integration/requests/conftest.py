import contextlib

import pytest

from support.harness import Preheat
from support.site import Site


@pytest.fixture
def site(own, redis):
    return own(contextlib.closing(Site(redis)))


@pytest.fixture
def warmer(tmp_path, own, redis, site):
    """preheat with Redis and the site, and with no PostgreSQL."""
    preheat = own(contextlib.closing(Preheat(tmp_path, redis.url, "postgresql:///none?host=/nonexistent")))
    preheat.env["APP_URL"] = site.url

    def pages(ids, tier={}, plan={}, **request):
        request = {"url": "${APP_URL}/p/{id}", "match": "page:*", **request}
        tier = {"name": "pages", "request": {k: v for k, v in request.items() if v is not None}, **tier}
        if ids is not None:
            tier["hot_keys"] = ids if isinstance(ids, dict) else preheat.ids(ids)
        return preheat.plan(tier, **{"ttl": {"jitter": "20%"}, **plan})

    preheat.pages = pages
    return preheat
