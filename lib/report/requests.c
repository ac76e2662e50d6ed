/* What a report says of a request tier, beyond its counts. */
#include "report/report.h"

#include <math.h>

json_t *requests_json(const struct request_result *result) {
    json_t *patterns = json_array(), *times = json_array();
    FOR_EACH (pattern, result->patterns, result->pattern_count)
        json_array_append_new(patterns, JSON_OBJECT(PAIR("pattern", slice_of(pattern->glob.text)),
                                                    PAIR("keys", pattern->keys),
                                                    PAIR("matched", pattern->is_matched)));
    FOR_EACH (time, result->times, MIN(result->timed, TIMES_KEPT))
        json_array_append_new(times, JSON_OBJECT(PAIR("url", slice_of(time->url.text)),
                                                 PAIR("first_seconds", time->first),
                                                 PAIR("repeated_seconds", time->repeated)));
    const char *suggestion =
        result->suggested_match.text[0] != '\0' ? result->suggested_match.text : NULL;
    return JSON_OBJECT(PAIR("sent", result->sent), PAIR("retried", result->retried),
                       PAIR("redirected", result->redirected),
                       PAIR("most_at_once", result->most_at_once),
                       PAIR("appeared", result->appeared), PAIR("spread", result->spread),
                       PAIR("no_ttl", result->no_ttl), PAIR("patterns", patterns),
                       PAIR("suggested_match", suggestion), PAIR("times", times));
}

static void print_times(FILE *out, const struct request_result *result) {
    double first = 0, repeated = 0, count = 0;
    FOR_EACH (time, result->times, MIN(result->timed, TIMES_KEPT)) {
        if (isnan(time->repeated))
            continue;
        first += time->first;
        repeated += time->repeated;
        count++;
    }
    if (count > 0)
        print_line(out, "    a first request took %s and a repeated one %s, on average over %s",
                   show_duration(first / count).text, show_duration(repeated / count).text,
                   show_counted((uint64_t)count, "URL").text);
}

void requests_print(FILE *out, const struct tier_result *tier) {
    const struct request_result *result = &tier->requests;
    if (!result->is_set)
        return;
    const bool has_match = result->suggested_match.text[0] == '\0';
    print_line(out, "  requests %s: sent %s, up to %s at once%s",
               show_quoted(slice_of(tier->name)).text, show_count(result->sent).text,
               show_count(result->most_at_once).text,
               has_match ? show("; %s appeared that match, and %s got another TTL",
                                show_counted(result->appeared, "key").text,
                                show_count(result->spread).text)
                               .text
                         : "");
    print_times(out, result);
    FOR_EACH (pattern, result->patterns, result->pattern_count)
        print_line(out, "    %s: %s%s", show_quoted(slice_of(pattern->glob.text)).text,
                   show_counted(pattern->keys, "new key").text,
                   pattern->is_matched || !has_match ? "" : ", outside match");
    if (!has_match)
        print_line(out, "    hint: to check these keys and spread their TTLs, add match: %s",
                   show_quoted(slice_of(result->suggested_match.text)).text);
}
