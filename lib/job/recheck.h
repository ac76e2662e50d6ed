/* Closes the race with an application that updates a row and deletes its key between our read and
 * our write. Once Redis has acknowledged a write, either a second read sees the update, or the
 * application's delete comes after the write. */
#pragma once

#include "job/source.h"

struct recheck {
    struct session *session;
    bool is_standby;
    struct pg_settings primary_settings;
    struct postgres *primary;
};

bool recheck_open(struct recheck *recheck, struct session *session, struct error *err);
void recheck_close(struct recheck *recheck);

/* On a standby, waits until it shows all that was committed by now, or else for `delay`. */
bool recheck_await_replay(struct recheck *recheck, double delay, struct error *err);

/* Notes a key, and a fingerprint of what is about to be written under it. */
bool recheck_note(struct spool *journal, const struct tier *tier, const struct item *item,
                  struct error *err);
/* Reads the journal's rows again, and hands on each key whose row has changed or vanished. Every
 * write in the journal must have been acknowledged. Sets `*never_repeats` if all of
 * these values differ on every read. */
bool recheck_run(struct recheck *recheck, struct source *source, struct spool *journal,
                 item_handler *on_stale, void *context, bool *never_repeats, struct error *err);
