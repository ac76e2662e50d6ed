#include "base/side_job.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

static double arm_bell(void *owner, struct pollfd *request) {
    *request = (struct pollfd){((const struct bell *)owner)->descriptor, .events = POLLIN};
    return NEVER;
}

static void hear_bell(void *owner, short events) {
    (void)events;
    eventfd_read(((const struct bell *)owner)->descriptor, &(eventfd_t){0});
}

static bool bell_open(struct bell *bell, struct loop *loop) {
    *bell =
        (struct bell){eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), {arm_bell, hear_bell, .owner = bell}};
    loop_watch(loop, &bell->watcher);
    return bell->descriptor >= 0;
}

static void close_bells(struct side_job *job) {
    loop_unwatch(job->own_loop, &job->stop.watcher);
    loop_unwatch(job->main_loop, &job->end.watcher);
    close(job->stop.descriptor);
    close(job->end.descriptor);
    job->state = SIDE_IDLE;
}

static void *work(void *context) {
    struct side_job *job = context;
    loop_take_turn(job->own_loop);
    if (job->run(job->context, &job->fault))
        job->fault = (struct error){0};
    job->state = SIDE_ENDED;
    eventfd_write(job->end.descriptor, 1);
    loop_give_turn(job->own_loop);
    return NULL;
}

bool side_job_start(struct side_job *job, struct error *err) {
    loop_take_turn(job->main_loop);
    job->state = SIDE_RUNNING;
    job->fault = (struct error){0};
    job->own_loop->deadline = NEVER;
    const bool can_stop = bell_open(&job->stop, job->own_loop);
    const int fault = bell_open(&job->end, job->main_loop) && can_stop
                          ? pthread_create(&job->thread, NULL, work, job)
                          : errno;
    if (fault == 0)
        return true;
    close_bells(job);
    return failure(err, ERROR_FAILED, "cannot start a thread: %s", strerror(fault));
}

void side_job_finish(struct side_job *job) {
    if (job->state == SIDE_IDLE)
        return;
    if (!job->own_loop->closing)
        job->own_loop->deadline = 0;
    eventfd_write(job->stop.descriptor, 1);
    loop_give_turn(job->main_loop);
    pthread_join(job->thread, NULL);
    loop_take_turn(job->main_loop);
    close_bells(job);
}
