/* Memory that is read in random order. With small pages, nearly each such read has to walk the
 * page tables, and a prefetch does not hide that. */
#pragma once

#include <stddef.h>

/* Asks for huge pages in memory that is not used yet, however it was allocated. */
void huge_pages_prefer(void *start, size_t size);
/* Zeroed memory, in huge pages where the system grants them. It begins on a page, and munmap gives
 * back any run of its pages. */
void *huge_pages_map(size_t size);
