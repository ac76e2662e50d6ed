/* `purge`: removes a plan's keys without an avalanche. */
#pragma once

#include "job/session.h"

bool job_purge(struct session *session, struct error *err);
