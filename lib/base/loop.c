#include "base/loop.h"

#include "base/bytes.h"
#include "base/signals.h"

#include <errno.h>

void loop_free(struct loop *loop) {
    free(loop->requests);
    free(loop->fire_at);
}

void loop_watch(struct loop *loop, struct watcher *watcher) {
    watcher->next = loop->watchers;
    loop->watchers = watcher;
}

void loop_unwatch(struct loop *loop, const struct watcher *watcher) {
    for (struct watcher **link = &loop->watchers; *link != NULL; link = &(*link)->next) {
        if (*link == watcher) {
            *link = watcher->next;
            return;
        }
    }
}

void loop_add_chore(struct loop *loop, struct chore *chore) {
    chore->next = loop->chores;
    loop->chores = chore;
}

void loop_remove_chore(struct loop *loop, const struct chore *chore) {
    for (struct chore **link = &loop->chores; *link != NULL; link = &(*link)->next) {
        if (*link == chore) {
            *link = chore->next;
            return;
        }
    }
}

static void reserve_requests(struct loop *loop) {
    size_t count = 1; /* the signal pipe */
    for (const struct watcher *watcher = loop->watchers; watcher != NULL; watcher = watcher->next)
        count++;
    if (count <= loop->capacity)
        return;
    loop->capacity = count;
    loop->requests = must(reallocarray(loop->requests, count, sizeof *loop->requests));
    loop->fire_at = must(reallocarray(loop->fire_at, count, sizeof *loop->fire_at));
}

static bool poll_watchers(struct loop *loop, double until, struct error *err) {
    reserve_requests(loop);
    struct watcher *const armed = loop->watchers; /* firing may put new ones in front */
    size_t count = 0;
    for (struct watcher *watcher = armed; watcher != NULL; watcher = watcher->next, count++) {
        loop->requests[count] = (struct pollfd){.fd = -1};
        loop->fire_at[count] = watcher->arm(watcher->owner, &loop->requests[count]);
        until = fmin(until, loop->fire_at[count]);
    }
    loop->requests[count] =
        (struct pollfd){.fd = loop->closing ? -1 : signals_descriptor(), .events = POLLIN};

    const double wait = fmin(fmax(until - clock_now(), 0), 3600);
    const struct timespec timeout = {(time_t)wait, (long)(fmod(wait, 1) * 1e9)};
    if (ppoll(loop->requests, count + 1, &timeout, NULL) < 0)
        return errno == EINTR || failure(err, ERROR_FAILED, "poll: %s", strerror(errno));

    const double now = clock_now();
    size_t i = 0;
    for (struct watcher *watcher = armed; watcher != NULL; watcher = watcher->next, i++)
        if (loop->requests[i].revents != 0 || loop->fire_at[i] <= now)
            watcher->fire(watcher->owner, loop->requests[i].revents);
    return true;
}

static bool run_chores(struct loop *loop, struct error *err) {
    bool ok = true;
    loop->in_chore = true;
    for (struct chore *chore = loop->chores; ok && chore != NULL; chore = chore->next) {
        if (chore->due <= clock_now()) {
            chore->due = NEVER;
            ok = chore->run(chore->owner, err);
        }
    }
    loop->in_chore = false;
    return ok;
}

static bool may_go_on(const struct loop *loop, struct error *err) {
    /* Checked even when closing, since a signal that is never checked ends the job by force. */
    struct error stop;
    if (!signals_check(&stop) && !loop->closing)
        return failure_from(err, &stop);
    return clock_now() < loop->deadline || failure(err, ERROR_TIMEOUT, "the deadline passed");
}

bool loop_wait(struct loop *loop, double until, struct error *err) {
    until = fmin(until, loop->deadline);
    for (const struct chore *chore = loop->chores; chore && !loop->in_chore; chore = chore->next)
        until = fmin(until, chore->due);
    return poll_watchers(loop, until, err) && may_go_on(loop, err) &&
           (loop->in_chore || run_chores(loop, err));
}

bool loop_sleep(struct loop *loop, double seconds, struct error *err) {
    for (const double until = clock_now() + seconds; clock_now() < until;)
        if (!loop_wait(loop, until, err))
            return false;
    return true;
}

static double arm_awaited(void *owner, struct pollfd *request) {
    const struct pollfd *awaited = owner;
    if (awaited->revents == 0)
        *request = *awaited;
    return NEVER;
}

static void fire_awaited(void *owner, short events) {
    ((struct pollfd *)owner)->revents = events;
}

bool loop_await(struct loop *loop, int socket, short events, double until, struct error *err) {
    struct pollfd awaited = {.fd = socket, .events = events};
    struct watcher watcher = {.arm = arm_awaited, .fire = fire_awaited, .owner = &awaited};
    loop_watch(loop, &watcher);
    bool ok;
    do
        ok = loop_wait(loop, until, err);
    while (ok && awaited.revents == 0 && clock_now() < until);
    loop_unwatch(loop, &watcher);
    return ok && (awaited.revents != 0 || failure(err, ERROR_OUTAGE, "timed out with no answer"));
}

void loop_close_within(struct loop *loop, double seconds) {
    loop->closing = true;
    loop->deadline = clock_now() + seconds;
}
