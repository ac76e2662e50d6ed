/* Allocation that never returns NULL, and an arena for things that are freed together. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
/* A loop in which `item` points to each element in turn. An empty array may be NULL. */
#define FOR_EACH(item, array, count)                                                               \
    for (__typeof__((array)[0]) *(item) = (array); (count) > 0 && (item) < (array) + (count);      \
         (item)++)
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* In such a function, formats the arguments into an array, and cuts the text to fit. */
#define FORMAT_INTO(array, format)                                                                 \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vsnprintf(array, sizeof(array), format, arguments);                                        \
        va_end(arguments);                                                                         \
    } while (0)

/* Declares a `struct tag` that `tag_free` frees when it goes out of scope. */
#define SCOPED(tag) __attribute__((cleanup(tag##_free))) struct tag

/* Returns `pointer`, or aborts if the allocation that made it failed. */
void *must(void *pointer) __attribute__((returns_nonnull));
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull)); /* zeroed */

/* Returns `array`, moved if need be, with room for element number `count`. */
void *grow(void *array, size_t count, size_t *capacity, size_t size)
    __attribute__((returns_nonnull));

/* Adds an element at the end of an array that grows. */
#define APPEND(array, count, capacity, ...)                                                        \
    ((array) = grow(array, count, &(capacity), sizeof(__typeof__(*(array))[1])),                   \
     (array)[count] = (__VA_ARGS__), (count)++)

struct arena {
    struct arena_block *blocks;
};

void *arena_allocate(struct arena *arena, size_t count, size_t size);    /* zeroed */
char *arena_copy(struct arena *arena, const char *bytes, size_t length); /* adds a NUL */
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);
/* Frees all that was allocated, but keeps a block for what comes next. */
void arena_clear(struct arena *arena);
void arena_free(struct arena *arena);
