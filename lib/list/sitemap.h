/* Reads one sitemap: an index or a set of URLs in XML, or a URL a line; plain or gzip. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* The protocol's limits for one file. The size is that of the inflated text. */
enum { SITEMAP_MOST_URLS = 50000, SITEMAP_MOST_BYTES = 50 << 20 };

struct sitemap_entry {
    struct slice address;
    double priority; /* from 0 to 1 */
    bool is_sitemap; /* it stands in an index */
};

typedef bool sitemap_handler(void *context, const struct sitemap_entry *entry, struct error *err);

/* Reads the file from its start, and closes it. Its faults are ERROR_PLAN, placed under `name`. */
bool sitemap_read(int file, const char *name, sitemap_handler *handler, void *context,
                  struct error *err);
