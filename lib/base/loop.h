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
#include <pthread.h>

/* Background work on one socket. Its callbacks never wait. */
struct watcher {
    /* Fills in what to poll for, if anything, and returns when to fire regardless. Without it, the
     * owner sets `request` and `due`. */
    double (*arm)(void *owner, struct pollfd *request);
    /* Without it, the socket only ends one wait, and `request.events` then becomes 0. */
    void (*fire)(void *owner, short events);
    void *owner;
    double due;
    struct pollfd request;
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
    bool has_turn; /* see struct side_job; it gives the turn up while it polls */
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

/* A long job beside the main one, each with a loop of its own. It has a thread only for its stack:
 * the jobs take turns, and one runs only while all the others wait in their loops. So they share
 * memory with no locks, as long as they leave it in order whenever they wait.
 * Set the first four; the rest is zero. It must not move while it runs. */
struct side_job {
    struct loop *main_loop, *own_loop;
    bool (*run)(void *context, struct error *err);
    void *context;

    enum { SIDE_IDLE, SIDE_RUNNING, SIDE_ENDED } state;
    struct error fault; /* its kind is ERROR_NONE after a success */
    pthread_t thread;
    struct watcher stop, end; /* each has an eventfd that wakes the other job */
};

/* Its end ends a wait of the main loop. */
bool side_job_start(struct side_job *job, struct error *err);
/* Makes the job idle. One that is still running fails, as if its deadline had passed. */
void side_job_finish(struct side_job *job);
