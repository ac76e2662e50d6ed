/* Takes a request tier's URLs from its sitemap and from those that it lists, highest priority
 * first. Only an address's path and query are used. */
#include "base/files.h"
#include "base/key_set.h"
#include "http/site.h"
#include "list/sitemap.h"
#include "source/request.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { RANKS = 101, MOST_SITEMAPS = SITEMAP_MOST_URLS };

struct sitemaps {
    struct source *source;
    struct spool unread; /* the targets of sitemaps */
    struct key_set listed;
    size_t count;
    struct spool urls; /* each item's `any` is its priority, in hundredths */
    bool has_rank[RANKS];
    uint64_t rank; /* the one that is being handed on */
    int file;      /* of the download under way */
    size_t bytes;
    struct buffer host, target;
};

static bool add_sitemap(struct sitemaps *sitemaps, struct slice target, struct error *err) {
    if (!key_set_add(&sitemaps->listed, target, 0))
        return true;
    return ++sitemaps->count <= MOST_SITEMAPS
               ? spool_add(&sitemaps->unread, target, err)
               : failure(err, ERROR_PLAN, "the indexes list over 50,000 sitemaps");
}

static bool take_entry(void *context, const struct sitemap_entry *entry, struct error *err) {
    struct sitemaps *sitemaps = context;
    SCOPED(buffer) address = {0};
    buffer_add(&address, entry->address.data[0] == '/' ? LITERAL("http://site") : LITERAL(""));
    buffer_add(&address, entry->address);
    sitemaps->host.length = sitemaps->target.length = 0;
    if (!address_split(buffer_slice(&address), &sitemaps->host, &sitemaps->target))
        return failure(err, ERROR_PLAN,
                       "it has something that is neither an HTTP address nor a path");
    const struct item item = {ITEM_ENTRY, .any = (uint64_t)lround(entry->priority * 100),
                              .key = buffer_slice(&sitemaps->target)};
    if (!target_check(item.key, err))
        return false;
    if (entry->is_sitemap)
        return add_sitemap(sitemaps, item.key, err);
    sitemaps->has_rank[item.any] = true;
    return item_store(&sitemaps->urls, &item, err);
}

static bool save(void *context, struct slice bytes) {
    struct sitemaps *sitemaps = context;
    sitemaps->bytes += bytes.length;
    return sitemaps->bytes <= SITEMAP_MOST_BYTES &&
           write(sitemaps->file, bytes.data, bytes.length) == (ssize_t)bytes.length;
}

/* A refusal is waited out, as for any other request. */
static bool download(struct sitemaps *sitemaps, struct site_call *call, struct error *err) {
    struct session *session = sitemaps->source->session;
    struct retry retry = {.timeout = session->plan->retry.timeout};
    const struct shown name = show_quoted(buffer_slice(&call->target));
    sitemaps->bytes = 0;
    do {
        if (!loop_sleep(&session->loop, call->retry_after, err) ||
            !site_fetch(sitemaps->source->own, call, err))
            return false;
        if (sitemaps->bytes > SITEMAP_MOST_BYTES)
            return failure(err, ERROR_PLAN, "%s: a sitemap has at most 50 MiB", name.text);
        if (call->outcome != CALL_ANSWERED)
            return failure(err, ERROR_FAILED, "cannot get the sitemap %s: %s", name.text,
                           call->fault.text);
        if (call->status / 100 == 2)
            return true;
        const bool may_pass =
            (call->status == 429 || call->status == 503) && call->retry_after <= retry.timeout;
        error_set(err,
                  may_pass              ? ERROR_OUTAGE
                  : call->status >= 500 ? ERROR_FAILED
                                        : ERROR_PLAN,
                  "cannot get the sitemap %s: status %ld", name.text, call->status);
    } while (retry_again(&retry, &session->loop, err));
    return false;
}

static bool read_from_server(struct sitemaps *sitemaps, struct site_call *call, struct error *err) {
    sitemaps->file = open(temporary_directory(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (sitemaps->file < 0)
        return failure(err, ERROR_FAILED, "cannot make a file in %s: %s", temporary_directory(),
                       strerror(errno));
    call->retry_after = 0;
    if (request_site_open(sitemaps->source, err) && download(sitemaps, call, err))
        return sitemap_read(sitemaps->file, buffer_text(&call->target), take_entry, sitemaps, err);
    close(sitemaps->file);
    return false;
}

static bool read_all(struct sitemaps *sitemaps, struct error *err) {
    const struct request_rule *rule = &sitemaps->source->tier->request;
    if (rule->sitemap_is_file) {
        const int file = open(rule->sitemap, O_RDONLY | O_CLOEXEC);
        if (file < 0)
            return failure(
                err, ERROR_PLAN,
                "cannot read the sitemap %s: %s; a path on the server begins with a slash",
                rule->sitemap, strerror(errno));
        if (!sitemap_read(file, rule->sitemap, take_entry, sitemaps, err))
            return false;
    } else if (!take_entry(sitemaps,
                           &(struct sitemap_entry){slice_of(rule->sitemap), .is_sitemap = true},
                           err)) {
        return failure_in(err, "request.sitemap");
    }
    SCOPED(site_call) call = {.on_body = save, .context = sitemaps};
    for (uint64_t offset = 0; offset < spool_size(&sitemaps->unread);) {
        struct slice target;
        if (!spool_read(&sitemaps->unread, &offset, &target, err))
            return false;
        buffer_set(&call.target, target);
        if (!read_from_server(sitemaps, &call, err))
            return false;
    }
    return true;
}

static bool keep_of_rank(void *context, const struct item *url, struct error *err) {
    const struct sitemaps *sitemaps = context;
    const uint64_t top = sitemaps->source->tier->hot_keys.top;
    return url->any != sitemaps->rank || (top > 0 && sitemaps->source->total >= top) ||
           source_keep(sitemaps->source, &(struct item){ITEM_ENTRY, .key = url->key}, err);
}

bool sitemaps_load(struct source *source, struct error *err) {
    struct sitemaps sitemaps = {.source = source};
    bool ok = read_all(&sitemaps, err) || (err->kind != ERROR_INTERRUPTED &&
                                           tier_failure(source->tier, (struct place){0}, err));
    for (sitemaps.rank = RANKS; ok && sitemaps.rank-- > 0;)
        ok = !sitemaps.has_rank[sitemaps.rank] ||
             items_visit(&sitemaps.urls, &source->session->loop, keep_of_rank, &sitemaps, err);
    spool_free(&sitemaps.unread);
    spool_free(&sitemaps.urls);
    key_set_free(&sitemaps.listed);
    buffer_free(&sitemaps.host);
    buffer_free(&sitemaps.target);
    return ok;
}

bool sitemaps_visit(struct session *session, const struct tier *tier, item_handler *handler,
                    void *context, struct error *err) {
    struct source source = {session, tier, .kind = &request_source, .form = &(struct key_form){0}};
    const bool ok = sitemaps_load(&source, err) &&
                    items_visit(&source.items, &session->loop, handler, context, err);
    source_close(&source);
    return ok;
}
