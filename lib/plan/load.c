/* Loads a plan: reads its file, fills in its fields and has them checked. Also the few questions
 * about a loaded plan that plan.h does not answer inline. */

#include "plan/validate.h"

#include <errno.h>
#include <openssl/sha.h>

enum { MAX_PLAN_SIZE = 8 << 20 };
static const double DEFAULT_COVERAGE = 0.95;

void plan_default(struct plan *plan) {
    *plan = (struct plan){.directory = "."};
    section_set_defaults(&plan_section, plan, &plan->arena);
}

static bool parse(struct plan *plan, const char *file, struct slice text, bool needs_tiers,
                  struct problems *problems) {
    plan_default(plan);
    plan->file = arena_printf(&plan->arena, "%s", file);
    const char *base = basename(file), *extension = strrchr(base, '.');
    if (base != file)
        plan->directory = arena_copy(&plan->arena, file, MAX((size_t)(base - file) - 1, 1));
    struct buffer name = {0};
    text_add_printable(&name,
                       (struct slice){base, extension ? (size_t)(extension - base) : strlen(base)});
    plan->name = buffer_move(&name, &plan->arena).data;

    const struct plan_node *root = document_parse(text, plan->file, &plan->arena, problems);
    if (root == NULL)
        return false;
    struct reader reader = {plan, problems, root, needs_tiers};
    plan_read(&reader);
    plan->gate.allows_deletes = isnan(plan->gate.min_coverage);
    if (plan->gate.allows_deletes)
        plan->gate.min_coverage = DEFAULT_COVERAGE;
    plan_validate(&reader);
    return problems->total == 0;
}

bool plan_parse(struct plan *plan, const char *file, struct slice text, struct problems *problems) {
    return parse(plan, file, text, true, problems);
}

static const char *sha256_of(struct slice bytes, struct arena *arena) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    struct buffer hex = {0};
    SHA256((const unsigned char *)bytes.data, bytes.length, digest);
    text_add_hex(&hex, (struct slice){(const char *)digest, sizeof digest});
    return buffer_move(&hex, arena).data;
}

bool plan_load(struct plan *plan, const char *file, bool needs_tiers, struct problems *problems) {
    *plan = (struct plan){0};
    FILE *stream = fopen(file, "re");
    char *text = must(malloc(MAX_PLAN_SIZE + 1));
    const size_t length = stream != NULL ? fread(text, 1, MAX_PLAN_SIZE + 1, stream) : 0;
    bool ok = false;
    if (stream == NULL || ferror(stream))
        problems_note(problems, (struct place){.file = file}, "cannot read the plan: %s",
                      strerror(errno));
    else if (length > MAX_PLAN_SIZE)
        problems_note(problems, (struct place){.file = file},
                      "the plan is over 8 MiB; keep long lists in files");
    else
        ok = parse(plan, file, (struct slice){text, length}, needs_tiers, problems);
    if (ok)
        plan->sha256 = sha256_of((struct slice){text, length}, &plan->arena);
    if (stream != NULL)
        fclose(stream);
    free(text);
    return ok;
}

void plan_free(struct plan *plan) {
    arena_free(&plan->arena);
}

bool setting_get(const struct setting *setting, const char **text, struct error *err) {
    *text = setting->text;
    if (setting->unset == NULL)
        return true;
    unset_variable_error(setting->unset, err);
    return failure_at(err, setting->place);
}

size_t plan_key_steps(const struct plan *plan) {
    size_t count = 0;
    while (count < plan->rollout.count && !step_is_traffic(&plan->rollout.at[count]))
        count++;
    return count;
}

bool tier_failure(const struct tier *tier, struct place place, struct error *err) {
    error_prefix(err, "tier %s", in_quotes(tier->name).text);
    return failure_at(err, place);
}
