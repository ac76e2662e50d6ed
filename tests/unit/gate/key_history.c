#include "gate/plan_reads.h"

#include "unit.h"

/* One key, and a second for each letter: a read, a write, a delete, an EXPIRE, or a probe that
 * finds it absent (-), finds it with that many seconds left (a digit), or has no answer (?). */
static struct shown judged(const char *story) {
    static const char letters[] = "rwde";
    static const enum monitor_action actions[] = {MONITOR_READ, MONITOR_WRITE, MONITOR_DELETE,
                                                  MONITOR_ALTER};
    struct key_history history = {0};
    double ttls[32];
    for (uint32_t i = 0; story[i] != '\0'; i++) {
        const char *letter = strchr(letters, story[i]);
        ttls[i] = story[i] == '?' ? (double)NAN : story[i] == '-' ? -1 : story[i] - '0';
        key_history_add(
            &history,
            (struct key_event){letter != NULL ? actions[letter - letters] : MONITOR_PTTL, 0, i, i});
    }
    struct read_counts counts = {0};
    key_history_judge(&history, ttls, &counts);
    key_history_free(&history);
    return show("%d hit, %d missed", (int)counts.hits, (int)counts.misses);
}

TEST(a_probe_judges_the_reads_around_it) {
    assert_shown(judged("rr9r"), "3 hit, 0 missed");
    assert_shown(judged("rr-r"), "0 hit, 3 missed");
    assert_shown(judged("r-rrw9r"), "1 hit, 3 missed");
    assert_shown(judged("r9rwr"), "3 hit, 0 missed");
}

TEST(a_fill_that_beats_the_probe_shows_a_miss) {
    assert_shown(judged("rrw9r"), "1 hit, 2 missed");
    assert_shown(judged("rdwe9r"), "1 hit, 1 missed");
}

TEST(deletes_and_expiries_end_the_hits) {
    assert_shown(judged("r9dr"), "1 hit, 1 missed");
    assert_shown(judged("r2rrr"), "2 hit, 2 missed");
    assert_shown(judged("r2errr"), "4 hit, 0 missed");
    assert_shown(judged("r-er"), "0 hit, 2 missed");
}

TEST(a_read_with_no_evidence_is_left_out) {
    assert_shown(judged("rd-rw"), "0 hit, 1 missed");
    assert_shown(judged("rw?"), "0 hit, 0 missed");
}

RUN_TESTS(CASE(a_probe_judges_the_reads_around_it), CASE(a_fill_that_beats_the_probe_shows_a_miss),
          CASE(deletes_and_expiries_end_the_hits), CASE(a_read_with_no_evidence_is_left_out))
