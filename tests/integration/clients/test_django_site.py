"""A Django site with cache_page and django-cacheops is warmed by request, and then gets visits that the warm-up did not see."""

import contextlib
import shutil

from applications.sites import HERE, Django
from applications.traffic import replay, visits
from support.harness import Preheat
from support.servers import wait_for


def test_warming_raises_the_hit_rate_and_spares_the_database(own, redis, db):
    site = own(Django(redis, db))
    site.start()
    logged, new = visits(site.paths, 120, seed=1), visits(site.paths, 60, seed=2)
    replay(site.port, logged, redis, db)
    wait_for(lambda: (site.directory / "access.log").read_text().count("\n") == len(logged))
    preheat = own(contextlib.closing(Preheat(site.keep_log(), redis.url)))
    preheat.env["APP_URL"] = site.url

    def warmed_from(source):
        redis("FLUSHALL")
        plan = shutil.copy(HERE / f"django-{source}.yaml", preheat.directory)
        assert preheat("run", plan)["warnings"] == []
        return replay(site.port, new, redis, db)

    redis("FLUSHALL")
    flushed = replay(site.port, new, redis, db)
    from_log, from_sitemap = warmed_from("log"), warmed_from("sitemap")
    assert flushed.hit_rate < 0.7 and from_log.hit_rate > flushed.hit_rate + 0.1 and from_sitemap.hit_rate == 1
    assert 0 == from_sitemap.queries < from_log.queries < flushed.queries / 2
