#include "base/files.h"

#include "base/lines.h"

#include "base/random.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

/* Takes NULL, and closes the file. */
static bool write_whole(FILE *file, struct slice content) {
    if (file == NULL)
        return false;
    const bool wrote = fwrite(content.data, 1, content.length, file) == content.length;
    return fclose(file) == 0 && wrote;
}

static bool cannot_write(const char *path, struct error *err) {
    return failure(err, ERROR_FAILED, "cannot write %s: %s", path, strerror(errno));
}

bool file_overwrite(const char *path, struct slice content, struct error *err) {
    return write_whole(fopen(path, "we"), content) || cannot_write(path, err);
}

/* The new file is never open to more users than the `old` one, which may be NULL. Where its group
 * cannot be kept, the rights of that group are not handed to ours. */
static FILE *create_like(const char *path, const struct stat *old) {
    if (old == NULL)
        return fopen(path, "wxe");
    const int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (descriptor < 0)
        return NULL;
    const bool has_group = fchown(descriptor, old->st_uid, old->st_gid) == 0 ||
                           fchown(descriptor, (uid_t)-1, old->st_gid) == 0;
    /* A file system that has no modes refuses this, and is no reason to lose the report. */
    (void)fchmod(descriptor, old->st_mode & (S_IRWXU | S_IRWXO | (has_group ? S_IRWXG : 0)));
    return must(fdopen(descriptor, "w"));
}

bool file_replace(const char *path, struct slice content, struct error *err) {
    struct stat status;
    const bool exists = lstat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode))
        return file_overwrite(path, content, err);
    SCOPED(buffer) aside = {0};
    buffer_printf(&aside, "%s.%" PRIx64 ".tmp", path, random_entropy());
    const bool ok =
        (write_whole(create_like(buffer_text(&aside), exists ? &status : NULL), content) &&
         rename(aside.data, path) == 0) ||
        cannot_write(path, err);
    if (!ok)
        remove(aside.data);
    return ok;
}

bool file_check_writable(const char *path, bool is_overwritten, struct error *err) {
    struct stat status;
    if (lstat(path, &status) == 0 && (is_overwritten || !S_ISREG(status.st_mode))) {
        errno = EISDIR;
        /* A link may lead to a file that is yet to be made. */
        return (!S_ISDIR(status.st_mode) && (access(path, W_OK) == 0 || errno == ENOENT)) ||
               cannot_write(path, err);
    }
    SCOPED(buffer) folder = {0};
    buffer_printf(&folder, "%.*s.", (int)(basename(path) - path), path);
    return access(buffer_text(&folder), W_OK | X_OK) == 0 || cannot_write(path, err);
}

const char *temporary_directory(void) {
    const char *path = getenv("TMPDIR");
    return path != NULL && *path != '\0' ? path : "/tmp";
}

enum { PASSWORD_LIMIT = 64 * 1024 };

bool password_read(const char *path, struct buffer *password, struct error *err) {
    struct lines lines;
    struct slice line = {0};
    const bool ok = lines_open(&lines, path, PASSWORD_LIMIT, err) &&
                    lines_next(&lines, &line, err) &&
                    (line.length > 0 || failure(err, ERROR_PLAN, "%s holds no password", path));
    if (ok)
        buffer_add(password, line);
    lines_close(&lines);
    return ok;
}
