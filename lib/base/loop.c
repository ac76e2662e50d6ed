#include "base/loop.h"

#include "base/bytes.h"
#include "base/signals.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Turns go in the order in which they were asked for, which a mutex alone does not promise. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_moved;
    uint64_t asked, served;
} turns = {PTHREAD_MUTEX_INITIALIZER, .has_moved = PTHREAD_COND_INITIALIZER};

static void loop_take_turn(struct loop *loop) {
    if (loop->has_turn)
        return;
    pthread_mutex_lock(&turns.lock);
    for (const uint64_t own = turns.asked++; turns.served != own;)
        pthread_cond_wait(&turns.has_moved, &turns.lock);
    pthread_mutex_unlock(&turns.lock);
    loop->has_turn = true;
}

static void loop_give_turn(struct loop *loop) {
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
        APPEND(loop->requests, count, loop->capacity,
               watcher->request.events != 0 ? watcher->request : (struct pollfd){.fd = -1});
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
        if (watcher->fire == NULL && loop->requests[i].revents != 0)
            watcher->request.events = 0;
        else if (watcher->fire != NULL && (loop->requests[i].revents != 0 || watcher->due <= now))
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

bool loop_await(struct loop *loop, int socket, short events, double until, struct error *err) {
    struct watcher watcher = {.due = NEVER, .request = {socket, .events = events}};
    loop_watch(loop, &watcher);
    bool ok;
    do
        ok = loop_wait(loop, until, err);
    while (ok && watcher.request.events != 0 && clock_now() < until);
    loop_unwatch(loop, &watcher);
    return ok &&
           (watcher.request.events == 0 || failure(err, ERROR_OUTAGE, "timed out with no answer"));
}

void loop_close_within(struct loop *loop, double seconds) {
    loop->closing = true;
    loop->deadline = clock_now() + seconds;
}

static bool watch_eventfd(struct watcher *watcher, struct loop *loop) {
    *watcher =
        (struct watcher){.due = NEVER, .request = {eventfd(0, EFD_CLOEXEC), .events = POLLIN}};
    loop_watch(loop, watcher);
    return watcher->request.fd >= 0;
}

static void make_idle(struct side_job *job) {
    loop_unwatch(job->own_loop, &job->stop);
    loop_unwatch(job->main_loop, &job->end);
    close(job->stop.request.fd);
    close(job->end.request.fd);
    job->state = SIDE_IDLE;
}

static void *work(void *context) {
    struct side_job *job = context;
    loop_take_turn(job->own_loop);
    if (job->run(job->context, &job->fault))
        job->fault = (struct error){0};
    job->state = SIDE_ENDED;
    eventfd_write(job->end.request.fd, 1);
    loop_give_turn(job->own_loop);
    return NULL;
}

bool side_job_start(struct side_job *job, struct error *err) {
    loop_take_turn(job->main_loop);
    job->state = SIDE_RUNNING;
    job->fault = (struct error){0};
    job->own_loop->deadline = NEVER;
    const bool can_stop = watch_eventfd(&job->stop, job->own_loop);
    const int fault = watch_eventfd(&job->end, job->main_loop) && can_stop
                          ? pthread_create(&job->thread, NULL, work, job)
                          : errno;
    if (fault == 0)
        return true;
    make_idle(job);
    return failure(err, ERROR_FAILED, "cannot start a thread: %s", strerror(fault));
}

void side_job_finish(struct side_job *job) {
    if (job->state == SIDE_IDLE)
        return;
    if (!job->own_loop->closing)
        job->own_loop->deadline = 0;
    eventfd_write(job->stop.request.fd, 1);
    loop_give_turn(job->main_loop);
    pthread_join(job->thread, NULL);
    loop_take_turn(job->main_loop);
    make_idle(job);
}
