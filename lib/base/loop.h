/* The one poll loop. Job code reads top to bottom and waits with
 *
 *     while (!done)
 *         if (!loop_wait(loop, NEVER, err))
 *             return false;
 *
 * and every such wait keeps all sockets moving and notices signals and the deadline. */
#pragma once

#include "base/clock.h"
#include "base/error.h"

#include <poll.h>

/* Background work on one socket. Its callbacks never wait. */
struct watcher {
    /* Fills in what to poll for, if anything, and returns when to fire regardless. A plain timer
     * has none, and sets `due` itself. */
    double (*arm)(void *owner, struct pollfd *request);
    void (*fire)(void *owner, short events);
    void *owner;
    double due;
    struct watcher *next;
};

/* Background work that may wait or fail, such as reconnecting. Its failure is the failure of
 * whichever wait it ran in. Tasks do not nest. */
struct loop_task {
    double due; /* set to NEVER just before each run */
    bool (*run)(void *owner, struct error *err);
    void *owner;
    struct loop_task *next;
};

/* Set `deadline`; the rest is zero. */
struct loop {
    struct watcher *watchers;
    struct loop_task *tasks;
    double deadline;
    bool in_task;
    bool has_turn; /* see side_job.h */
    bool closing;  /* signals are ignored, so that the job can clean up after one */
    struct pollfd *requests;
    size_t capacity;
};

void loop_free(struct loop *loop);
void loop_watch(struct loop *loop, struct watcher *watcher);
void loop_unwatch(struct loop *loop, const struct watcher *watcher);
void loop_add_task(struct loop *loop, struct loop_task *task);
void loop_remove_task(struct loop *loop, const struct loop_task *task);

/* One round: returns when anything happened, or at `until`. Fails with ERROR_INTERRUPTED, with
 * ERROR_TIMEOUT past the deadline, or with a task's error. */
bool loop_wait(struct loop *loop, double until, struct error *err);
bool loop_sleep(struct loop *loop, double seconds, struct error *err);
/* Waits for `events` on a socket. Fails with ERROR_OUTAGE at `until`. */
bool loop_await(struct loop *loop, int socket, short events, double until, struct error *err);
/* From now on waits ignore signals and the job's deadline, and fail after `seconds`. */
void loop_close_within(struct loop *loop, double seconds);

/* For jobs that take turns. A loop that has the turn gives it up while it polls. */
void loop_take_turn(struct loop *loop);
void loop_give_turn(struct loop *loop);
