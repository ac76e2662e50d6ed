/* The input is a Redis URL. */
#include "target.h"

#include "protocol/url.h"

static void check_shown_address_reads_back(const struct address *address) {
    const struct shown shown = address_show(address);
    if (strlen(shown.text) + 1 >= sizeof shown.text)
        return; /* it was cut */
    struct address again;
    const bool ok = address_parse(&again, slice_of(shown.text), 0, &(struct error){0});
    assert(ok && address_equal(&again, address));
}

void fuzz_one(struct slice input) {
    char *text = exact_text(input);
    struct arena arena = {0};
    struct redis_url url;
    struct error err = {0};
    if (!redis_url_parse(&url, text, &arena, &err))
        assert(err.kind == ERROR_PLAN);
    else if (url.address.port == 0)
        assert(url.address.host[0] == '/' && !url.tls);
    else
        check_shown_address_reads_back(&url.address);
    arena_free(&arena);
    free(text);
}
