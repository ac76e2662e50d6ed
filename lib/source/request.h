/* The source of a request tier. Its entries are targets: the path and query of each URL. A lookup
 * only hands them on, so that nothing but a sink sends requests. */
#pragma once

#include "source/source.h"

static inline struct site *request_site(const struct source *source) {
    return source->own;
}
/* Opens that, unless it is open. Fails with ERROR_PLAN for an unset variable. */
bool request_site_open(struct source *source, struct error *err);
/* Adds the target of an entry to `out`. Fails with ERROR_PLAN if it must not be requested. */
bool request_target(const struct tier *tier, const struct slice *values, struct buffer *out,
                    struct error *err);
bool request_entry_add(struct source *source, const struct slice *values, struct error *err);
/* Whether request.match takes the key. A session, a lock or a queue is taken only if the pattern
 * itself says so, since it is no cache, and must last as long as the application says. */
bool request_fills(const struct tier *tier, struct slice key);
bool sitemaps_load(struct source *source, struct error *err);
/* Hands on the URLs of the tier's sitemap, for a command that opens no sources. */
bool sitemaps_visit(struct session *session, const struct tier *tier, item_handler *handler,
                    void *context, struct error *err);
