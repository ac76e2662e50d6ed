#include "list/list_files.h"

#include "base/bytes.h"

#include <errno.h>
#include <glob.h>
#include <strings.h>
#include <unistd.h>

/* How much of `path` is the name of something that exists, up to a slash or the end. */
static size_t existing_length(const char *path) {
    char *part = must(strdup(path));
    while (part[0] != '\0' && access(part, F_OK) != 0) {
        char *slash = strrchr(part, '/');
        *(slash != NULL ? slash : part) = '\0';
    }
    const size_t length = strlen(part);
    free(part);
    return length;
}

static int by_version(const void *a, const void *b) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* A folder that cannot be read would leave the list short. */
static int is_fatal(const char *folder, int cause) {
    (void)folder;
    return cause != ENOENT && cause != ENOTDIR;
}

bool list_files_find(const char *path, struct list_files *files, struct arena *arena,
                     struct error *err) {
    /* A file or folder that really has [ or * in its name is taken as it is. */
    const size_t literal = existing_length(path);
    if (strpbrk(path + literal, "*?[") == NULL) {
        *files = (struct list_files){arena_allocate(arena, 1, sizeof *files->paths), 1};
        files->paths[0] = path;
        return true;
    }
    struct buffer pattern = {0};
    for (size_t i = 0; path[i] != '\0'; i++) {
        if (i < literal && strchr("*?[\\", path[i]) != NULL)
            buffer_add_char(&pattern, '\\');
        buffer_add_char(&pattern, path[i]);
    }
    glob_t found = {0};
    const int status = glob(buffer_text(&pattern), GLOB_NOSORT | GLOB_MARK, is_fatal, &found);
    *files =
        (struct list_files){arena_allocate(arena, found.gl_pathc + 1, sizeof *files->paths), 0};
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (found.gl_pathv[i][strlen(found.gl_pathv[i]) - 1] != '/')
            files->paths[files->count++] = arena_printf(arena, "%s", found.gl_pathv[i]);
    qsort((void *)files->paths, files->count, sizeof *files->paths, by_version);
    globfree(&found);
    buffer_free(&pattern);
    if (status != 0 && status != GLOB_NOMATCH)
        return failure(err, ERROR_PLAN, "cannot list a folder of %s; check its permissions", path);
    return files->count > 0 || failure(err, ERROR_PLAN, "no file matches %s", path);
}

static bool drop_suffix(struct slice *name, const char *suffix) {
    const size_t length = strlen(suffix);
    if (name->length < length ||
        strncasecmp(name->data + name->length - length, suffix, length) != 0)
        return false;
    name->length -= length;
    return true;
}

enum list_form list_form_of(const char *path) {
    struct slice name = slice_of(path);
    drop_suffix(&name, ".gz");
    while (name.length > 0 && strchr("0123456789.-_", name.data[name.length - 1]) != NULL)
        name.length--;
    if (drop_suffix(&name, ".csv"))
        return LIST_CSV;
    if (drop_suffix(&name, ".tsv"))
        return LIST_TSV;
    if (drop_suffix(&name, ".json"))
        return LIST_JSON;
    if (drop_suffix(&name, ".jsonl") || drop_suffix(&name, ".ndjson"))
        return LIST_JSON_LINES;
    return LIST_TEXT;
}
