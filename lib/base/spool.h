/* An append-only run of records: in memory while it is small, then in an unlinked file under
 * TMPDIR. It is what keeps memory flat however large the lists and values are. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum { SPOOL_MEMORY = 512 * 1024 };

/* Zero is an empty spool. */
struct spool {
    struct buffer tail; /* what follows the file's `flushed` bytes */
    uint64_t flushed;
    bool has_file;
    int file;
    struct buffer cache; /* the file's bytes from `cached_at` on */
    uint64_t cached_at;
};

/* Also the offset of the next record. */
static inline uint64_t spool_size(const struct spool *spool) {
    return spool->flushed + spool->tail.length;
}

/* Adds a record of `length` bytes, and returns them for the caller to fill at once. */
char *spool_append(struct spool *spool, size_t length, struct error *err);
bool spool_add(struct spool *spool, struct slice record, struct error *err);
/* Adds a record straight to the file, for one that is too large to copy. */
bool spool_write(struct spool *spool, const struct slice *pieces, size_t count, struct error *err);
/* Reads the record at `*offset` and moves past it. It is valid until the spool's next call. */
bool spool_read(struct spool *spool, uint64_t *offset, struct slice *record, struct error *err);
/* Frees the buffers of a spool that will be idle, by moving them to its file if it has one. */
bool spool_park(struct spool *spool, struct error *err);
/* Frees the memory that reading a very large record took. */
void spool_trim(struct spool *spool);
void spool_clear(struct spool *spool);
void spool_free(struct spool *spool);
