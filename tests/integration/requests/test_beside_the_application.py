"""What a request tier must get right about the keys and lookups of a real application."""

import datetime
import time

import pytest


@pytest.fixture
def indexed(site, redis):
    """Each page is listed in a set that lives a little longer, by which the application would invalidate it."""
    def answer(request):
        page = site.page(request.target)
        if redis("SADD", f"index:{request.target}", f"page:{request.target}"):
            redis("EXPIRE", f"index:{request.target}", site.ttl + 10)
        return page

    site.answer = answer


@pytest.mark.parametrize("match", ["*", "page:*"])
@pytest.mark.parametrize("holds", [False, True])
def test_no_key_outlives_the_set_that_lists_it(warmer, redis, indexed, match, holds):
    hold = datetime.datetime.fromtimestamp(int(time.time()) + 7200, datetime.timezone.utc).isoformat()
    report = warmer("run", warmer.pages(range(30), match=match, plan={"ttl": {"jitter": "20%", **({"hold_until": hold} if holds else {})}}))
    pages, sets = (redis.each("PEXPIRETIME", [f"{kind}:/p/{n}" for n in range(30)]) for kind in ("page", "index"))
    assert all(0 < page < index for page, index in zip(pages, sets))
    assert max(pages) - min(pages) > 360_000
    assert any("a set that expires" in warning for warning in report["warnings"]) == holds


def test_lookups_for_its_own_requests_are_no_live_traffic(warmer, site, redis):
    def answer(request):
        redis("MGET", *range(20))

    site.answer = answer
    outcome = warmer("run", warmer.pages(range(20), plan={"rollout": [50, 100]}), text=True)
    assert "step 2 of 2" in outcome.stderr and "live hit rate" not in outcome.stderr


def test_a_tier_with_no_match_is_not_said_to_have_missed_it(warmer):
    text = warmer("run", warmer.pages(range(10), match=None), text=True).stdout
    assert "10 new keys\n" in text and "add match" in text and "that match" not in text
