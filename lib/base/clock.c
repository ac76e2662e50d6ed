#include "base/clock.h"

#include "base/text.h"

/* libc takes an unknown zone for UTC without a word, so look for the zone's file. */
bool timezone_check(const char *name, struct error *err) {
    const char *directory = getenv("TZDIR");
    FILE *file =
        fopen(show("%s/%s", directory ? directory : "/usr/share/zoneinfo", name).text, "re");
    char magic[4];
    const bool known = file != NULL && fread(magic, sizeof magic, 1, file) == 1 &&
                       memcmp(magic, "TZif", sizeof magic) == 0 && name[0] != '/';
    if (file != NULL)
        fclose(file);
    if (known || strcmp(name, "UTC") == 0)
        return true;
    error_set(err, ERROR_PLAN, "unknown time zone %s", in_quotes(name).text);
    return failure_hint(err,
                        "use a name such as Europe/Berlin; the tzdata package must be installed");
}

int64_t timezone_offset(const char *timezone, int64_t moment) {
    const char *current = getenv("TZ");
    char *saved = current != NULL ? must(strdup(current)) : NULL;
    setenv("TZ", timezone, 1);
    tzset();
    struct tm parts = {0};
    localtime_r(&(time_t){moment}, &parts);
    if (saved != NULL)
        setenv("TZ", saved, 1);
    else
        unsetenv("TZ");
    free(saved);
    return parts.tm_gmtoff;
}
