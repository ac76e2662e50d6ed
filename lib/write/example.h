/* The sample keys that `preview` shows. */
#pragma once

#include "session/session.h"
#include "store/store.h"

/* Its texts lie in the result's arena. They are whole for --values and --json, and else cut. */
struct example example_of(const struct write *write, struct session *session);
