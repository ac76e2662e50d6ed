/* Finds rows whose key cells differ but give one name in Redis. With "c:{a}:{b}", the rows
 * ("x:y", "z") and ("x", "y:z") do, and so does copy 2 of "p:{id}" beside "p:{id}:{page}". Only
 * names that can be read in more than one way are remembered, so most plans pay nothing. */
#pragma once

#include "base/key_set.h"
#include "key/template.h"

/* How one tier names its keys. */
struct key_form {
    const struct template *key;
    uint64_t copies;
    bool is_integer[TEMPLATE_MAX_NAMES]; /* false for a column whose type is not known yet */
    bool may_clash;                      /* set by clashes_open */
};

/* Whether some row could have this name. With an integer id, "item:{id}" does not give
 * "item:7:reviews". */
bool key_form_gives(const struct key_form *form, struct slice name);

struct clashes {
    struct key_form *forms;
    size_t form_count;
    struct key_set names;   /* holds each name twice: alone, and with a hash of its pieces */
    struct key_set lowered; /* likewise each key that `lower` had a part in, with its cells */
    struct buffer scratch, pieces;
};

enum clash {
    CLASH_NONE,
    /* Two templates give the name, as "cart:acme:{id}" and "cart:{tenant}:{id}" do. They may well
     * mean the same row. */
    CLASH_POSSIBLE,
    CLASH_CERTAIN,
};

/* `forms` must outlive `clashes`. */
void clashes_open(struct clashes *clashes, struct key_form *forms, size_t count);
void clashes_close(struct clashes *clashes);
/* Notes that `cells` give `key` under `form`. If other cells gave one of its names before, adds a
 * sentence that shows both to `reason`. The same cells may be noted any number of times. */
enum clash clashes_note(struct clashes *clashes, const struct key_form *form,
                        const struct slice *cells, struct slice key, struct buffer *reason);
/* The same for rows that only `lower` makes one; true if this is the second. A list's entries are
 * not noted here, since an entry may be spelled otherwise than its row. */
bool clashes_note_case(struct clashes *clashes, const struct template *tpl,
                       const struct slice *cells, struct slice key, struct buffer *reason);
