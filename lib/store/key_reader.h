/* Reads whole keys of any type, with their expiries, in pipelined batches. No command that it sends
 * writes, or takes long. It holds a few MiB, and one value of up to `most_bytes`. */
#pragma once

#include "store/key_read.h"

/* `reading` must outlive the reader, and may be changed by the handler. */
struct key_reader *key_reader_open(const struct key_reading *reading);
/* Both may wait, and call the handler. */
bool key_reader_add(struct key_reader *reader, struct slice key, struct error *err);
bool key_reader_flush(struct key_reader *reader, struct error *err);
/* Whether replies are due. If so, settle or close the client before any other wait. */
bool key_reader_is_busy(const struct key_reader *reader);
void key_reader_close(struct key_reader *reader); /* takes NULL */
