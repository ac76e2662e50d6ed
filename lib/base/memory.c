#include "base/memory.h"

#include <stdalign.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

enum { BLOCK_SIZE = 16384 };

struct arena_block {
    struct arena_block *next;
    size_t used, size;
    alignas(uint64_t) char bytes[];
};

void *must(void *pointer) {
    if (pointer == NULL) {
        fputs("preheat: out of memory\n", stderr);
        abort();
    }
    return pointer;
}

void *allocate(size_t count, size_t size) {
    return must(calloc(MAX(count, 1), size));
}

void *grow(void *array, size_t count, size_t *capacity, size_t size) {
    if (count < *capacity)
        return array;
    *capacity = MAX(count + count / 2, 8);
    return must(reallocarray(array, *capacity, size));
}

void *arena_allocate(struct arena *arena, size_t count, size_t size) {
    const size_t needed = roundup(count * size, alignof(uint64_t));
    struct arena_block *block = arena->blocks;
    if (block == NULL || block->size - block->used < needed) {
        const size_t room = MAX(needed, (size_t)BLOCK_SIZE);
        block = allocate(1, sizeof *block + room);
        block->size = room;
        block->next = arena->blocks;
        arena->blocks = block;
    }
    block->used += needed;
    return block->bytes + block->used - needed;
}

char *arena_copy(struct arena *arena, const char *bytes, size_t length) {
    char *copy = arena_allocate(arena, length + 1, 1);
    return length == 0 ? copy : memcpy(copy, bytes, length);
}

char *arena_printf(struct arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    char *copy = arena_copy(arena, must(length < 0 ? NULL : text), (size_t)length);
    free(text);
    return copy;
}

void arena_clear(struct arena *arena) {
    struct arena_block *block = arena->blocks;
    if (block == NULL || block->next != NULL || block->size > BLOCK_SIZE) {
        arena_free(arena);
        return;
    }
    memset(block->bytes, 0, block->used);
    block->used = 0;
}

void arena_free(struct arena *arena) {
    while (arena->blocks != NULL) {
        struct arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
}
