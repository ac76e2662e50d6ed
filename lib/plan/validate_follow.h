/* Checks of the fields that only `follow` uses. */
#pragma once

#include "plan/validator.h"

void check_follow(const struct validator *validator);
/* `key` is NULL for a Bloom filter, whose column only the server knows. */
void check_watch(const struct validator *validator, struct watch_rules *rules,
                 const struct template *key, const struct plan_node *node);
