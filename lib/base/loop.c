#include "base/loop.h"

#include "base/bytes.h"
#include "base/signals.h"

#include <errno.h>
#include <pthread.h>

/* Turns go in the order in which they were asked for, which a mutex alone does not promise. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_moved;
    uint64_t asked, served;
} turns = {PTHREAD_MUTEX_INITIALIZER, .has_moved = PTHREAD_COND_INITIALIZER};

void loop_take_turn(struct loop *loop) {
    if (loop->has_turn)
        return;
    pthread_mutex_lock(&turns.lock);
    for (const uint64_t own = turns.asked++; turns.served != own;)
        pthread_cond_wait(&turns.has_moved, &turns.lock);
    pthread_mutex_unlock(&turns.lock);
    loop->has_turn = true;
}

void loop_give_turn(struct loop *loop) {
    loop->has_turn = false;
    pthread_mutex_lock(&turns.lock);
    turns.served++;
    pthread_cond_broadcast(&turns.has_moved);
    pthread_mutex_unlock(&turns.lock);
}

void loop_free(struct loop *loop) {
    free(loop->requests);
}

void loop_watch(struct loop *loop, struct watcher *watcher) {
    watcher->next = loop->watchers;
    loop->watchers = watcher;
}

void loop_unwatch(struct loop *loop, const struct watcher *watcher) {
    struct watcher **link = &loop->watchers;
    while (*link != NULL && *link != watcher)
        link = &(*link)->next;
    if (*link != NULL)
        *link = watcher->next;
}

void loop_add_task(struct loop *loop, struct loop_task *task) {
    task->next = loop->tasks;
    loop->tasks = task;
}

void loop_remove_task(struct loop *loop, const struct loop_task *task) {
    struct loop_task **link = &loop->tasks;
    while (*link != NULL && *link != task)
        link = &(*link)->next;
    if (*link != NULL)
        *link = task->next;
}

static bool poll_watchers(struct loop *loop, double until, struct error *err) {
    struct watcher *const armed = loop->watchers; /* firing may put new ones in front */
    size_t count = 0;
    for (struct watcher *watcher = armed; watcher != NULL; watcher = watcher->next) {
        APPEND(loop->requests, count, loop->capacity, (struct pollfd){.fd = -1});
        if (watcher->arm != NULL)
            watcher->due = watcher->arm(watcher->owner, &loop->requests[count - 1]);
        until = fmin(until, watcher->due);
    }
    APPEND(loop->requests, count, loop->capacity,
           (struct pollfd){.fd = loop->closing ? -1 : signals_descriptor(), .events = POLLIN});
    const double wait = fmin(fmax(until - clock_now(), 0), 3600);
    const struct timespec timeout = {(time_t)wait, (long)(fmod(wait, 1) * 1e9)};
    const bool takes_turns = loop->has_turn;
    if (takes_turns)
        loop_give_turn(loop);
    const int fault = ppoll(loop->requests, count, &timeout, NULL) < 0 ? errno : 0;
    if (takes_turns)
        loop_take_turn(loop);
    if (fault != 0)
        return fault == EINTR || failure(err, ERROR_FAILED, "poll: %s", strerror(fault));

    const double now = clock_now();
    size_t i = 0;
    for (struct watcher *watcher = armed; watcher != NULL; watcher = watcher->next, i++)
        if (loop->requests[i].revents != 0 || watcher->due <= now)
            watcher->fire(watcher->owner, loop->requests[i].revents);
    return true;
}

static bool run_tasks(struct loop *loop, struct error *err) {
    bool ok = true;
    loop->in_task = true;
    for (struct loop_task *task = loop->tasks; ok && task != NULL; task = task->next) {
        if (task->due <= clock_now()) {
            task->due = NEVER;
            ok = task->run(task->owner, err);
        }
    }
    loop->in_task = false;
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
    for (const struct loop_task *task = loop->tasks; task && !loop->in_task; task = task->next)
        until = fmin(until, task->due);
    return poll_watchers(loop, until, err) && may_go_on(loop, err) &&
           (loop->in_task || run_tasks(loop, err));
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
