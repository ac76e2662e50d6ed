/* Keys that are a template's but for a prefix, a separator or a plural s, such as :1:product:7 or
 * product_7 for product:{id}. Only their values can tell whether they are of the same kind. */
#pragma once

#include "key/template.h"

/* Whether `name` is such a key. If so, `other` is the template with that key's literals, which
 * point into `name`, and `pieces` has what stands for each placeholder. `other` has no `text`. */
bool lookalike_find(const struct template *tpl, struct slice name, struct template *other,
                    struct slice *pieces);
/* The same number, never 0, for all templates with the same literals. */
uint64_t lookalike_form(const struct template *tpl);
/* Whether `tpl` has a version, such as v2, that `other` lacks, or a higher number than it has. */
bool lookalike_is_older(const struct template *other, const struct template *tpl);
/* Adds the template as a plan spells it, less the first `skipped` bytes of its keys. */
void lookalike_spell(struct buffer *out, const struct template *other, size_t skipped);
