#include "redis/password.h"

#include "base/lines.h"

#include <sys/stat.h>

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

bool password_can_be_reread(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}
