/* A long job beside the main one, each with a loop of its own. It has a thread only for its stack:
 * the jobs take turns, and one runs only while all the others wait in their loops. So they share
 * memory with no locks, as long as they leave it in order whenever they wait. */
#pragma once

#include "base/loop.h"

#include <pthread.h>

/* Set the first four; the rest is zero. It must not move while it runs. */
struct side_job {
    struct loop *main_loop, *own_loop;
    bool (*run)(void *context, struct error *err);
    void *context;

    enum { SIDE_IDLE, SIDE_RUNNING, SIDE_ENDED } state;
    struct error fault; /* its kind is ERROR_NONE after a success */
    pthread_t thread;
    struct bell {
        int descriptor;
        struct watcher watcher;
    } stop, end;
};

/* Its end ends a wait of the main loop. */
bool side_job_start(struct side_job *job, struct error *err);
/* Makes the job idle. One that is still running fails, as if its deadline had passed. */
void side_job_finish(struct side_job *job);
