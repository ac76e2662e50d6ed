/* A throwaway local server that has loaded a dump. It listens only on a Unix socket in a private
 * directory, and sees the dump through a link that it never saves to. */
#pragma once

#include "base/child.h"
#include "base/loop.h"
#include "protocol/url.h"

enum { DUMP_DATABASES = 1024 };

/* Zero is a server that has not started. */
struct dump_server {
    struct child child;
    struct address address;
    double dump_age; /* in seconds, or NAN if the server does not tell */
    const char *directory, *link;
    pid_t cleaner;    /* cleans up if preheat is killed */
    int cleaner_pipe; /* the pipe whose closing wakes the cleaner */
    struct buffer log;
    struct arena arena;
};

/* Returns when the dump is loaded. Call dump_server_stop even if it fails. */
bool dump_server_start(struct dump_server *server, const char *path, struct loop *loop,
                       struct error *err);
void dump_server_stop(struct dump_server *server);
