#include "value/naming.h"

#include <ctype.h>

struct slice naming_apply(enum naming naming, const char *column, struct arena *arena) {
    if (naming != NAMES_CAMEL_CASE && naming != NAMES_PASCAL_CASE)
        return slice_of(column);
    char *name = arena_allocate(arena, strlen(column) + 1, 1);
    size_t length = 0;
    bool has_word = false, begins_word = false;
    for (const char *at = column; *at != '\0'; at++) {
        if (*at == '_' && has_word && at[strspn(at, "_")] != '\0') {
            begins_word = true;
            continue;
        }
        const int letter = (unsigned char)*at;
        if (!has_word)
            name[length++] =
                (char)(naming == NAMES_PASCAL_CASE ? toupper(letter) : tolower(letter));
        else
            name[length++] = (char)(begins_word ? toupper(letter) : letter);
        has_word |= *at != '_';
        begins_word = false;
    }
    return (struct slice){name, length};
}
