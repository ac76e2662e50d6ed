/* `audit --rdb`: points the session at a dump, and notes what the scan will not see of it. */
#pragma once

#include "redis/dump_server.h"
#include "session/session.h"

/* NAN is a figure that the server would not give. */
struct dump_facts {
    const char *file; /* NULL for a live Redis */
    const char *server;
    uint64_t database, keys_elsewhere;
    double age, expired_keys; /* the keys are those of all databases */
};

/* Call dump_server_stop even if it fails. */
bool dump_connect(struct session *session, struct dump_server *server, struct dump_facts *facts,
                  struct error *err);
