/* SIGTERM, SIGINT and SIGHUP ask the job to stop. Handlers are also what lets PID 1 be stopped. */
#pragma once

#include "base/error.h"

void signals_install(void);
/* The first stopping signal that arrived, or 0. */
int signals_received(void);
/* Fails with ERROR_INTERRUPTED once a signal has arrived. */
bool signals_check(struct error *err);
/* Readable from the first signal on, or -1 before signals_install. */
int signals_descriptor(void);
