#include "plan/problems.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void problems_add(struct problems *problems, struct place place, const struct error *problem) {
    if (problems->count == PROBLEMS_KEPT) {
        problems->total++;
        return;
    }
    struct error placed = *problem;
    error_place(&placed, place);
    for (size_t i = 0; i < problems->count; i++)
        if (strcmp(problems->at[i].message, placed.message) == 0)
            return;
    problems->at = grow(problems->at, problems->count, &problems->capacity, sizeof placed);
    problems->at[problems->count++] = placed;
    problems->total++;
}

void problems_note(struct problems *problems, struct place place, const char *format, ...) {
    struct error problem = {.kind = ERROR_PLAN};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem.message, sizeof problem.message, format, arguments);
    va_end(arguments);
    problems_add(problems, place, &problem);
}

bool problems_check(const struct problems *problems, struct error *err) {
    return problems->count == 0 || failure_from(err, &problems->at[0]);
}

void problems_free(struct problems *problems) {
    free(problems->at);
    *problems = (struct problems){0};
}
