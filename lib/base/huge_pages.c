#include "base/huge_pages.h"

#include "base/memory.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

void huge_pages_prefer(void *start, size_t size) {
    const size_t to_next_page = -(uintptr_t)start % (size_t)getpagesize();
    if (size > to_next_page)
        madvise((char *)start + to_next_page, size - to_next_page, MADV_HUGEPAGE);
}

void *huge_pages_map(size_t size) {
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    huge_pages_prefer(must(start != MAP_FAILED ? start : NULL), size);
    return start;
}
