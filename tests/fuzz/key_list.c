/* The input is a list file. It is read in each form, for keys of one and two placeholders, and by
 * named fields. */
#include "target.h"

#include "base/files.h"
#include "base/text.h"
#include "list/key_list.h"

#include <stdio.h>
#include <unistd.h>

static bool check_entry(void *context, const struct slice *values, struct place place,
                        struct error *err) {
    (void)err;
    const struct template *key = context;
    assert(place.line > 0);
    /* A NUL would split the value in two where values are joined as parts. */
    for (size_t i = 0; i < key->name_count; i++)
        assert(values[i].length > 0 && text_is_valid(values[i]) &&
               memchr(values[i].data, '\0', values[i].length) == NULL);
    return true;
}

static void read_list(struct hot_keys rule, const char *key) {
    struct arena arena = {0};
    struct problems problems = {0};
    struct error err = {0};
    struct tier tier = {.hot_keys = rule};
    const bool ok =
        template_parse(&tier.key, key, &arena, &err) &&
        key_list_read(&(struct key_list){&tier, check_entry, &tier.key, .problems = &problems},
                      &err);
    assert(ok); /* a fault of the list is a problem, never a failure */
    problems_free(&problems);
    arena_free(&arena);
}

void fuzz_one(struct slice input) {
    static const char *const extensions[] = {"txt", "csv", "tsv", "json", "jsonl"};
    for (size_t i = 0; i < LENGTH(extensions); i++) {
        const struct shown file = show("list-%d.%s", getpid(), extensions[i]);
        const bool is_written = file_overwrite(file.text, input, &(struct error){0});
        assert(is_written);
        read_list((struct hot_keys){.file = file.text}, "item:{id}");
        read_list((struct hot_keys){.file = file.text}, "t:{tenant}:item:{id}");
        read_list(
            (struct hot_keys){
                .file = file.text, .from = "page.path", .pattern = "/p/{id}", .rank_by = "views"},
            "item:{id}");
        static const char *const patterns[] = {"/p/{slug}-{id}", "/p/{slug}-{id:digits} HTTP",
                                               "GET /{id:rest}"};
        for (size_t j = 0; i == 0 && j < LENGTH(patterns); j++)
            read_list((struct hot_keys){.file = file.text, .pattern = patterns[j]}, "item:{id}");
        read_list(
            (struct hot_keys){.file = file.text, .from = "cs-uri-stem", .pattern = "/{id:rest}"},
            "item:{id}");
        remove(file.text);
    }
}
