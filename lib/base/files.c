#include "base/files.h"

#include "base/random.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

static bool write_whole(const char *path, const char *mode, struct slice content) {
    FILE *file = fopen(path, mode);
    if (file == NULL)
        return false;
    const bool wrote = fwrite(content.data, 1, content.length, file) == content.length;
    return fclose(file) == 0 && wrote;
}

static bool cannot_write(const char *path, struct error *err) {
    return failure(err, ERROR_FAILED, "cannot write %s: %s", path, strerror(errno));
}

bool file_overwrite(const char *path, struct slice content, struct error *err) {
    return write_whole(path, "we", content) || cannot_write(path, err);
}

bool file_replace(const char *path, struct slice content, struct error *err) {
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return file_overwrite(path, content, err);
    struct buffer aside = {0};
    buffer_printf(&aside, "%s.%" PRIx64 ".tmp", path, random_entropy());
    const bool ok =
        (write_whole(buffer_text(&aside), "wxe", content) && rename(aside.data, path) == 0) ||
        cannot_write(path, err);
    if (!ok)
        remove(aside.data);
    buffer_free(&aside);
    return ok;
}

const char *temporary_directory(void) {
    const char *path = getenv("TMPDIR");
    return path != NULL && *path != '\0' ? path : "/tmp";
}
