/* The width against a simulated application, whose workers take requests in their order. */
#include "request/sender.h"

#include "base/random.h"
#include "unit.h"

#include <sys/param.h>

enum { SEEDS = 16, URLS = 5000, MOST_WORKERS = 256, MOST_WIDTH = 64, MOST_VISITS = 1 << 16 };
static const double PAGE = 0.05; /* the mean time of one, in seconds */

struct application {
    size_t workers;
    double busy_workers; /* by its users */
    double variety;      /* the standard deviation of the logarithm of a page's time */
    size_t cached_urls;  /* the first ones, which are a hundred times as quick */
    double failing;      /* the share of URLs */
    struct random random;
    double free_at[MOST_WORKERS];
};

struct outcome {
    double seconds, users_p99;
    uint64_t widest;
};

static double exponential(struct random *random) {
    return -log(1 - random_share(random));
}

/* Returns when the answer comes. */
static double serve(struct application *app, double now, double scale) {
    double *worker = app->free_at;
    for (size_t i = 1; i < app->workers; i++)
        worker = app->free_at[i] < *worker ? &app->free_at[i] : worker;
    const double normal =
        sqrt(2 * exponential(&app->random)) * cos(2 * M_PI * random_share(&app->random));
    *worker = fmax(*worker, now) + scale * PAGE * exp(app->variety * (normal - app->variety / 2));
    return *worker;
}

static int by_size(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* With no URLs, the users are alone for ten minutes. */
static struct outcome warm(struct application app, size_t urls, struct width width) {
    static double visits[MOST_VISITS];
    struct {
        double start, end;
        uint64_t round;
    } calls[MOST_WIDTH];
    size_t running = 0, sent = 0, visited = 0;
    double now = 0, next_visit = app.busy_workers > 0 ? 0 : (double)INFINITY;
    struct outcome outcome = {0};
    while (urls == 0 ? now < 600 : sent < urls || running > 0) {
        for (; sent < urls && running < width.now; sent++, running++) {
            calls[running].start = now;
            calls[running].end = serve(&app, now, sent < app.cached_urls ? 0.01 : 1);
            calls[running].round = width.round;
        }
        outcome.widest = MAX(outcome.widest, running);
        size_t first = 0;
        for (size_t i = 1; i < running; i++)
            first = calls[i].end < calls[first].end ? i : first;
        if (running == 0 || next_visit < calls[first].end) {
            now = next_visit;
            assert_true(visited < MOST_VISITS);
            visits[visited++] = serve(&app, now, 1) - now;
            next_visit += exponential(&app.random) * PAGE / app.busy_workers;
            continue;
        }
        now = calls[first].end;
        if (random_share(&app.random) < app.failing)
            width_note_failure(&width, calls[first].round, now);
        else
            width_note(&width, calls[first].round, now - calls[first].start, now);
        calls[first] = calls[--running];
    }
    qsort(visits, visited, sizeof *visits, by_size);
    outcome.seconds = now;
    outcome.users_p99 = visits[visited * 99 / 100];
    return outcome;
}

/* The requests that were under way, on average, if none of them waited. */
static double mean_width(struct outcome outcome) {
    return URLS * PAGE / outcome.seconds;
}

TEST(users_of_four_workers_wait_at_most_twice_as_long) {
    static const double varieties[] = {0, 0.15, 0.5, 1};
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        const struct application app = {4, (double)(1 + seed % 2), varieties[seed / 2 % 4],
                                        .random = {seed}};
        const double usual = warm(app, 0, width_create(1, NAN)).users_p99;
        const struct outcome outcome = warm(app, URLS, width_create(MOST_WIDTH, NAN));
        assert_true(outcome.users_p99 <= 2 * usual);
        assert_true(mean_width(outcome) > 0.9);
        /* With a limit that is never reached, the same users do suffer. */
        assert_true(warm(app, URLS, width_create(MOST_WIDTH, 3600)).users_p99 > 4 * usual);
    }
}

/* The mean over the seeds, for an application with workers to spare. */
static double usual_width(struct application app, uint64_t most) {
    double sum = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        app.workers = MOST_WORKERS;
        app.random = (struct random){seed};
        const struct outcome outcome = warm(app, URLS, width_create(most, NAN));
        assert_in_range(outcome.widest, 1, most);
        sum += mean_width(outcome);
    }
    return sum / SEEDS;
}

TEST(it_uses_its_limit_where_no_request_waits) {
    assert_true(usual_width((struct application){.variety = 0.15}, 16) > 14);
}

TEST(pages_that_differ_are_not_taken_for_overload) {
    assert_true(usual_width((struct application){.variety = 0.5}, 4) > 3);
    assert_true(usual_width((struct application){.variety = 1}, 4) > 3);
    assert_true(usual_width((struct application){.variety = 0.15, .cached_urls = 200}, 4) > 3);
}

TEST(a_few_pages_that_fail_slow_it_only_for_a_while) {
    const double width = usual_width((struct application){.failing = 0.005}, 4);
    assert_true(width > 1.5 && width < 3.5);
}

static void answer(struct width *width, int count, double seconds) {
    for (int i = 0; i < count; i++)
        width_note(width, width->round, seconds, 0);
}

TEST(far_slower_answers_narrow_it_at_once) {
    struct width width = width_create(MOST_WIDTH, NAN);
    while (width.now < MOST_WIDTH)
        answer(&width, 1, 0.001);
    answer(&width, 8, 0.2);
    assert_int_equal(width.now, 1);
}

TEST(requests_that_fail_together_narrow_it_once) {
    struct width width = width_create(10, NAN);
    answer(&width, 100, PAGE);
    assert_int_equal(width.now, 10);
    for (uint64_t round = width.round, i = 0; i < 10; i++)
        width_note_failure(&width, round, 0);
    assert_int_equal(width.now, 4);
}

TEST(over_max_latency_even_one_request_leaves_gaps) {
    struct width width = width_create(4, 0.5);
    answer(&width, 8, 2);
    assert_int_equal(width.now, 1);
    assert_near(width.gap, 2);
    answer(&width, 8, 0.4);
    assert_near(width.gap, 0);
}

RUN_TESTS(CASE(users_of_four_workers_wait_at_most_twice_as_long),
          CASE(it_uses_its_limit_where_no_request_waits),
          CASE(pages_that_differ_are_not_taken_for_overload),
          CASE(a_few_pages_that_fail_slow_it_only_for_a_while),
          CASE(far_slower_answers_narrow_it_at_once),
          CASE(requests_that_fail_together_narrow_it_once),
          CASE(over_max_latency_even_one_request_leaves_gaps))
