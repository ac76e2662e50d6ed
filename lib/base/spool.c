#include "base/spool.h"

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { READ_AHEAD = 128 * 1024, READ_NEARBY = 1024, SMALL_ENOUGH_TO_KEEP = 64 * 1024 };
typedef uint32_t record_length;

static bool file_failure(const char *action, struct error *err) {
    error_set(err, ERROR_FAILED, "cannot %s a temporary file in %s: %s", action,
              temporary_directory(), strerror(errno));
    return failure_hint(err, "set TMPDIR to a writable directory with room for the rows");
}

static bool create_file(struct spool *spool, struct error *err) {
    SCOPED(buffer) path = {0};
    buffer_printf(&path, "%s/preheat.XXXXXX", temporary_directory());
    spool->file = mkostemp(buffer_text(&path), O_CLOEXEC);
    spool->has_file = spool->file >= 0;
    return (spool->has_file && unlink(path.data) == 0) || file_failure("create", err);
}

static bool write_out(struct spool *spool, struct slice bytes, struct error *err) {
    if (!spool->has_file && !create_file(spool, err))
        return false;
    for (size_t done = 0; done < bytes.length;) {
        const ssize_t written = pwrite(spool->file, bytes.data + done, bytes.length - done,
                                       (off_t)(spool->flushed + done));
        if (written < 0)
            return file_failure("write", err);
        done += (size_t)written;
    }
    spool->flushed += bytes.length;
    return true;
}

static bool flush(struct spool *spool, struct error *err) {
    if (!write_out(spool, buffer_slice(&spool->tail), err))
        return false;
    spool->tail.length = 0;
    return true;
}

bool spool_write(struct spool *spool, const struct slice *pieces, size_t count, struct error *err) {
    record_length prefix = 0;
    for (size_t i = 0; i < count; i++)
        prefix += (record_length)pieces[i].length;
    bool ok = flush(spool, err) &&
              write_out(spool, (struct slice){(const char *)&prefix, sizeof prefix}, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = write_out(spool, pieces[i], err);
    return ok;
}

char *spool_append(struct spool *spool, size_t length, struct error *err) {
    if (spool->tail.length >= SPOOL_MEMORY && !flush(spool, err))
        return NULL;
    const record_length prefix = (record_length)length;
    char *room = buffer_reserve(&spool->tail, sizeof prefix + length);
    memcpy(room, &prefix, sizeof prefix);
    spool->tail.length += sizeof prefix + length;
    return room + sizeof prefix;
}

bool spool_add(struct spool *spool, struct slice record, struct error *err) {
    char *room = spool_append(spool, record.length, err);
    if (room != NULL)
        memcpy(room, record.data, record.length);
    return room != NULL;
}

static const char *bytes_at(struct spool *spool, uint64_t offset, size_t length,
                            struct error *err) {
    if (offset >= spool->flushed)
        return spool->tail.data + (offset - spool->flushed);
    const uint64_t cache_end = spool->cached_at + spool->cache.length;
    if (offset < spool->cached_at || offset + length > cache_end) {
        const bool sequential = offset >= spool->cached_at && offset <= cache_end;
        const size_t ahead = sequential ? READ_AHEAD : READ_NEARBY;
        const size_t wanted = (size_t)MIN(MAX(length, ahead), spool->flushed - offset);
        buffer_reset(&spool->cache);
        char *room = buffer_reserve(&spool->cache, wanted);
        if (pread(spool->file, room, wanted, (off_t)offset) != (ssize_t)wanted) {
            file_failure("read", err);
            return NULL;
        }
        spool->cache.length = wanted;
        spool->cached_at = offset;
    }
    return spool->cache.data + (offset - spool->cached_at);
}

bool spool_read(struct spool *spool, uint64_t *offset, struct slice *record, struct error *err) {
    record_length length;
    const char *prefix = bytes_at(spool, *offset, sizeof length, err);
    if (prefix == NULL)
        return false;
    memcpy(&length, prefix, sizeof length);
    *record = (struct slice){bytes_at(spool, *offset + sizeof length, length, err), length};
    *offset += sizeof length + length;
    return record->data != NULL;
}

bool spool_park(struct spool *spool, struct error *err) {
    /* What fits in memory does not need TMPDIR. */
    if (!spool->has_file &&
        (spool->tail.length <= SMALL_ENOUGH_TO_KEEP || !create_file(spool, &(struct error){0})))
        return true;
    if (!flush(spool, err))
        return false;
    buffer_free(&spool->tail);
    buffer_free(&spool->cache);
    return true;
}

void spool_trim(struct spool *spool) {
    if (spool->cache.capacity >= BUFFER_LARGE)
        buffer_free(&spool->cache);
}

void spool_clear(struct spool *spool) {
    spool->tail.length = 0;
    buffer_reset(&spool->cache);
    spool->flushed = spool->cached_at = 0;
}

void spool_free(struct spool *spool) {
    if (spool->has_file)
        close(spool->file);
    buffer_free(&spool->tail);
    buffer_free(&spool->cache);
    *spool = (struct spool){0};
}
