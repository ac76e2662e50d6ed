/* Renders a JSON report as one page that needs no network, for whoever signs a release off. It has
 * no cached data. Labels stay outside the drawings, so that they keep their size on a phone. */
#include "report/report.h"

#include <math.h>

static const char STYLE[] =
    "body{font:16px/1.45 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:52rem;"
    "margin:0 auto;padding:1rem;overflow-wrap:anywhere}"
    "h1{font-size:1.5rem;margin:0}h2{font-size:1.1rem;margin:1.8rem 0 .5rem;break-after:avoid}"
    "h3{font-size:1rem;margin:0}p{margin:.3rem 0}"
    "header,article{border-left:.4rem solid #6b7685;padding:.5rem .8rem;margin:.6rem 0;"
    "background:#f4f6f8;break-inside:avoid}"
    ".good{border-color:#1a7f4b}.unsure{border-color:#b7791f}.bad{border-color:#c0362c}"
    "dl{display:grid;grid-template-columns:max-content 1fr;gap:.1rem 1rem}dd{margin:0}"
    "dt,th,.aside{color:#525d6b;font-weight:400}.aside{font-size:.9rem}"
    "table{width:100%;border-collapse:collapse;table-layout:fixed}tr,figure{break-inside:avoid}"
    "th,td{text-align:left;vertical-align:top;padding:.3rem .6rem .3rem 0;"
    "border-bottom:1px solid #d9dee5}"
    "td svg{display:block;width:100%;height:.5rem}figure{margin:0}"
    "figure svg{display:block;width:100%;height:8rem;border-bottom:1px solid #6b7685}"
    "figcaption{display:flex;justify-content:space-between;gap:1rem}"
    "rect{fill:#2f6fb3}rect.rest{fill:#e3e8ee}rect.avoided{fill:#f3dfb6}ul{padding-left:1.2rem}"
    "@media(max-width:30rem){table{font-size:.85rem}}";

static const char *text_of(const json_t *object, const char *name) {
    return json_string_value(json_object_get(object, name));
}

/* NAN if it was not measured. */
static double figure_of(const json_t *object, const char *name) {
    const json_t *value = json_object_get(object, name);
    return json_is_number(value) ? json_number_value(value) : (double)NAN;
}

static bool says(const json_t *object, const char *name, const char *text) {
    return text_of(object, name) != NULL && strcmp(text_of(object, name), text) == 0;
}

static struct shown count_of(const json_t *object, const char *name) {
    return isnan(figure_of(object, name)) ? show("unknown")
                                          : show_count((uint64_t)figure_of(object, name));
}

/* `start` and `end` are markup. Nothing is added for a `text` of NULL. */
static void add_text(struct buffer *out, const char *start, const char *text, const char *end) {
    if (text == NULL)
        return;
    buffer_add(out, slice_of(start));
    markup_add_text(out, text);
    buffer_add(out, slice_of(end));
}

static void add_bar(struct buffer *out, const char *label, double share) {
    add_text(out, "<td>", label, "");
    if (!isnan(share))
        buffer_printf(
            out,
            "<svg aria-hidden=\"true\"><rect class=\"rest\" width=\"100%%\" height=\"100%%\"/>"
            "<rect width=\"%.1f%%\" height=\"100%%\"/></svg>",
            fmin(share, 1) * 100);
    buffer_add(out, LITERAL("</td>"));
}

static struct shown verdict_of(const json_t *report) {
    if (!says(report, "status", "ok"))
        return show("%s, with exit %s", says(report, "status", "failed") ? "Failed" : "Stopped",
                    count_of(report, "exit_code").text);
    const char *note = text_of(report, "proof") != NULL && !says(report, "proof", "proved")
                           ? ", but unproved"
                           : "";
    if (says(report, "command", "run"))
        return show("Warmed%s", note);
    return says(report, "command", "audit") ? show("Audited") : show("Would warm%s", note);
}

static void add_verdict(struct buffer *out, const json_t *report) {
    const json_t *totals = json_object_get(report, "totals"),
                 *servers = json_object_get(report, "servers"),
                 *shard = json_object_get(report, "shard");
    const bool is_sure = says(report, "proof", "proved") &&
                         json_array_size(json_object_get(report, "warnings")) == 0;
    buffer_printf(out, "<header class=\"%s\"><h1>%s</h1>",
                  !says(report, "status", "ok") ? "bad"
                  : is_sure                     ? "good"
                  : totals != NULL              ? "unsure"
                                                : "",
                  verdict_of(report).text);
    add_text(out, "<p>", text_of(report, "error"), "</p>");
    add_text(out, "<p class=\"aside\">Hint: ", text_of(report, "hint"), "</p>");
    if (json_object_get(totals, "written") != NULL)
        buffer_printf(out, "<p>Written: %s%s. Evicted meanwhile: %s.</p>",
                      count_of(totals, "written").text,
                      isnan(figure_of(totals, "planned"))
                          ? ""
                          : show(" of %s", count_of(totals, "planned").text).text,
                      count_of(report, "evicted").text);
    else if (totals != NULL)
        buffer_printf(out, "<p>The plan gives %s. Nothing was written.</p>",
                      show_counted((uint64_t)figure_of(totals, "keys"), "key").text);
    else if (json_object_get(report, "scanned") != NULL)
        buffer_printf(out, "<p>Keys scanned: %s. With no TTL: %s.</p>",
                      count_of(report, "scanned").text, count_of(report, "no_ttl").text);
    buffer_add(out, LITERAL("</header>\n<dl>"));
    add_text(out, "<dt>Plan</dt><dd>", text_of(report, "plan"), "</dd>");
    if (shard != NULL)
        buffer_printf(out, "<dt>Shard</dt><dd>%s/%s only</dd>", count_of(shard, "index").text,
                      count_of(shard, "count").text);
    add_text(out, "<dt>SHA-256</dt><dd>", text_of(report, "plan_sha256"), "</dd>");
    add_text(out, "<dt>Started</dt><dd>", text_of(report, "started_at"),
             show(", and took %s</dd>", show_duration(figure_of(report, "seconds")).text).text);
    add_text(out, "<dt>Redis</dt><dd>", text_of(servers, "redis"), "</dd>");
    add_text(out, "<dt>PostgreSQL</dt><dd>", text_of(servers, "postgres"), "</dd>");
    add_text(out, "<dt>preheat</dt><dd>", text_of(report, "version"), "</dd>");
    buffer_add(out, LITERAL("</dl>\n"));
}

/* Each item is a text, or has one as its `message`. */
static void add_list(struct buffer *out, const char *title, const json_t *list) {
    if (json_array_size(list) > 0)
        buffer_printf(out, "<h2>%s</h2><ul>", title);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        add_text(out, "<li>",
                 json_is_string(item) ? json_string_value(item) : text_of(item, "message"),
                 i + 1 < json_array_size(list) ? "</li>" : "</li></ul>\n");
    }
}

static void add_proof(struct buffer *out, const json_t *compare) {
    const char *finding = text_of(compare, "finding");
    if (compare == NULL)
        return;
    add_text(out, "<p><b>", text_of(compare, "proof"), "</b>: ");
    if (figure_of(compare, "sampled") > 0)
        buffer_printf(out, "of the application's %s, %s came out as <b>%s</b>%s",
                      show_counted((uint64_t)figure_of(compare, "sampled"), "sampled key").text,
                      count_of(json_object_get(compare, "keys"), finding).text, finding,
                      text_of(compare, "reason") != NULL ? "; " : "");
    add_text(out, "", text_of(compare, "reason"), "");
    add_text(out, ", as in ", text_of(compare, "reason") != NULL ? text_of(compare, "key") : NULL,
             "");
    buffer_add(out, LITERAL("</p>"));
}

static void add_tier(struct buffer *out, const json_t *tier) {
    static const char *const counts[] = {"planned",   "written", "keys",        "kept",   "missing",
                                         "duplicate", "bad",     "invalidated", "pending"};
    const json_t *compare = json_object_get(tier, "compare"),
                 *requests = json_object_get(tier, "requests");
    const bool has_filled = figure_of(requests, "appeared") > 0;
    buffer_printf(out, "<article class=\"%s\">",
                  json_is_true(json_object_get(tier, "failed")) ||
                          says(compare, "proof", "contradicted")
                      ? "bad"
                  : says(compare, "proof", "proved") || has_filled ? "good"
                                                                   : "unsure");
    add_text(out, "<h3>", text_of(tier, "name"),
             json_is_true(json_object_get(tier, "failed")) ? " (failed)</h3>" : "</h3>");
    add_proof(out, compare);
    if (requests != NULL)
        buffer_printf(out, "<p>The application got %s, and %s appeared.</p>",
                      show_counted((uint64_t)figure_of(requests, "sent"), "request").text,
                      show_counted((uint64_t)figure_of(requests, "appeared"), "key").text);
    else if (compare == NULL)
        buffer_add(out, LITERAL("<p>It was not compared with the application's keys.</p>"));
    buffer_add(out, LITERAL("<p class=\"aside\">"));
    FOR_EACH (name, counts, LENGTH(counts))
        if (name == counts || figure_of(tier, *name) > 0)
            buffer_printf(out, "%s%s: %s", name > counts ? ", " : "", *name,
                          count_of(tier, *name).text);
    if (figure_of(tier, "ttl_max") > 0)
        buffer_printf(out, "; TTLs of %s to %s", show_duration(figure_of(tier, "ttl_min")).text,
                      show_duration(figure_of(tier, "ttl_max")).text);
    buffer_add(out, LITERAL("</p></article>\n"));
}

static void add_tiers(struct buffer *out, const json_t *report) {
    const json_t *tiers = json_object_get(report, "tiers"),
                 *filters = json_object_get(report, "blooms");
    if (json_array_size(tiers) + json_array_size(filters) > 0)
        buffer_add(out, LITERAL("<h2>Tiers</h2>"));
    for (size_t i = 0; i < json_array_size(tiers); i++)
        add_tier(out, json_array_get(tiers, i));
    for (size_t i = 0; i < json_array_size(filters); i++) {
        const json_t *filter = json_array_get(filters, i);
        const bool has_failed = json_is_true(json_object_get(filter, "failed"));
        add_text(out, has_failed ? "<article class=\"bad\"><h3>" : "<article><h3>",
                 text_of(filter, "key"), "</h3>");
        add_text(out, "<p>A Bloom filter: ", has_failed ? "failed" : text_of(filter, "state"),
                 show(", with %s ids.</p></article>\n", count_of(filter, "items").text).text);
    }
}

static void add_check(struct buffer *out, const char *when, const json_t *gate, double most_bytes) {
    if (!json_is_object(gate))
        return;
    const double hit_rate = figure_of(gate, "hit_rate"), share = figure_of(gate, "memory"),
                 bytes = figure_of(gate, "used_bytes");
    add_text(out, "<tr><td>", when, "</td>");
    add_bar(out, isnan(hit_rate) ? "no traffic" : show_share(hit_rate).text, hit_rate);
    add_bar(out,
            isnan(bytes)   ? "unknown"
            : isnan(share) ? show_size(bytes).text
                           : show("%s, %s", show_size(bytes).text, show_share(share).text).text,
            isnan(share) ? bytes / most_bytes : share);
    add_text(out, "<td>",
             json_is_true(json_object_get(gate, "passed")) ? "passed" : text_of(gate, "reason"),
             "</td>");
    buffer_add(out, LITERAL("</tr>\n"));
}

static struct shown show_step(const json_t *step) {
    const bool is_traffic = !isnan(figure_of(step, "traffic_percent"));
    return show("%g%% of %s", figure_of(step, is_traffic ? "traffic_percent" : "keys_percent"),
                is_traffic ? "traffic" : "keys");
}

static void add_checks(struct buffer *out, const json_t *steps, const json_t *last) {
    double most_bytes = figure_of(last, "used_bytes");
    for (size_t i = 0; i < json_array_size(steps); i++)
        most_bytes = fmax(
            most_bytes, figure_of(json_object_get(json_array_get(steps, i), "gate"), "used_bytes"));
    buffer_add(out, LITERAL("<h2>Hit rate and memory</h2><table><tr><th>When</th><th>Hit "
                            "rate</th><th>Memory</th><th>Gate</th></tr>\n"));
    for (size_t i = 0; i < json_array_size(steps); i++)
        add_check(out,
                  i == 0 ? "At the start"
                         : show("After %s", show_step(json_array_get(steps, i - 1)).text).text,
                  json_object_get(json_array_get(steps, i), "gate"), most_bytes);
    add_check(out, "At the end", last, most_bytes);
    buffer_add(out, LITERAL("</table>\n"));
}

static void add_planned_steps(struct buffer *out, const json_t *steps) {
    buffer_add(out, LITERAL("<h2>Steps</h2><table><tr><th>Up to</th><th>New keys</th><th>Forecast "
                            "hit rate</th></tr>\n"));
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        const double hit_rate = figure_of(json_object_get(step, "forecast"), "share_of_all_reads");
        buffer_printf(out, "<tr><td>%s</td><td>%s</td>", show_step(step).text,
                      figure_of(step, "keys") > 0 ? count_of(step, "keys").text : "0");
        add_bar(out, isnan(hit_rate) ? "needs --traffic" : show_share(hit_rate).text, hit_rate);
        buffer_add(out, LITERAL("</tr>\n"));
    }
    buffer_add(out, LITERAL("</table>\n"));
}

static void add_steps(struct buffer *out, const json_t *report) {
    const json_t *steps = json_object_get(report, "steps"),
                 *last = json_object_get(report, "final_gate");
    if (json_is_object(last) || json_is_object(json_object_get(json_array_get(steps, 0), "gate")))
        add_checks(out, steps, last);
    else if (says(report, "command", "preview") && json_array_size(steps) > 0)
        add_planned_steps(out, steps);
}

static void add_node(struct buffer *out, const json_t *node) {
    const double used = figure_of(node, "used_bytes"), most = figure_of(node, "max_bytes"),
                 needed = figure_of(node, "estimated_bytes");
    add_text(out, "<tr><td>", text_of(node, "address") != NULL ? text_of(node, "address") : "All",
             "");
    add_text(out, ", ", text_of(node, "policy"), "");
    buffer_add(out, LITERAL("</td>"));
    add_bar(
        out,
        show("%s of %s", show_size(used).text, most > 0 ? show_size(most).text : "no limit").text,
        most > 0 ? used / most : (double)NAN);
    if (!isnan(needed))
        add_bar(out, show_size(needed).text, most > 0 ? needed / most : (double)NAN);
    buffer_add(out, LITERAL("</tr>\n"));
}

static void add_memory(struct buffer *out, const json_t *memory) {
    const json_t *nodes = json_object_get(memory, "nodes");
    if (json_array_size(nodes) == 0 && isnan(figure_of(memory, "used_bytes")))
        return;
    buffer_printf(out, "<h2>Memory%s</h2><table><tr><th>Redis</th><th>In use</th>%s</tr>\n",
                  nodes != NULL ? " beforehand" : "",
                  nodes != NULL ? "<th>The plan's keys</th>" : "");
    for (size_t i = 0; i < MAX(json_array_size(nodes), 1); i++)
        add_node(out, nodes != NULL ? json_array_get(nodes, i) : memory);
    buffer_add(out, LITERAL("</table>\n"));
}

static void add_expiries(struct buffer *out, const json_t *expiries) {
    const json_t *buckets = json_object_get(expiries, "buckets");
    const size_t count = json_array_size(buckets);
    double tallest = 0;
    bool has_avoided = false;
    for (size_t i = 0; i < count; i++)
        tallest = fmax(tallest, figure_of(json_array_get(buckets, i), "keys"));
    if (tallest == 0)
        return;
    buffer_printf(out,
                  "<h2>When keys expire</h2><figure><svg viewBox=\"0 0 %zu 100\" "
                  "preserveAspectRatio=\"none\" role=\"img\" aria-label=\"Expiries over time\">",
                  count);
    for (size_t i = 0; i < count; i++) {
        const json_t *bucket = json_array_get(buckets, i);
        const double height = ceil(figure_of(bucket, "keys") / tallest * 100);
        const bool is_avoided = json_is_true(json_object_get(bucket, "avoided"));
        has_avoided |= is_avoided;
        if (is_avoided)
            buffer_printf(out, "<rect class=\"avoided\" x=\"%zu\" width=\"1\" height=\"100\"/>", i);
        buffer_printf(
            out,
            "<rect x=\"%zu.08\" y=\"%g\" width=\".84\" height=\"%g\"><title>%s: %s</title></rect>",
            i, 100 - height, height, text_of(bucket, "from"), count_of(bucket, "keys").text);
    }
    buffer_printf(
        out,
        "</svg><figcaption class=\"aside\"><span>%s</span><span>%s "
        "later</span></figcaption></figure>"
        "<p>Each bar is %s, and the tallest has %s. The busiest second is %s, with %s.%s</p>\n",
        text_of(json_array_get(buckets, 0), "from"),
        show_duration((double)count * figure_of(expiries, "bucket_seconds")).text,
        show_duration(figure_of(expiries, "bucket_seconds")).text,
        show_counted((uint64_t)tallest, "key").text, text_of(expiries, "peak_at"),
        count_of(expiries, "peak_per_second").text,
        has_avoided ? " The plan avoids all or part of the shaded times." : "");
}

static void add_advice(struct buffer *out, const json_t *list, const char *subject) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (text_of(item, "advice") == NULL)
            continue;
        add_text(out, "<article class=\"unsure\"><h3>", text_of(item, "topic"), "");
        add_text(out, ": ", subject, "");
        add_text(out, "</h3><p>", text_of(item, "finding"), "</p>");
        add_text(out, "<p class=\"aside\">", text_of(item, "advice"), "</p></article>\n");
    }
}

static void add_patterns(struct buffer *out, const json_t *report) {
    const json_t *patterns = json_object_get(report, "patterns");
    if (json_array_size(patterns) == 0)
        return;
    buffer_add(out, LITERAL("<h2>Advice</h2>"));
    const size_t before = out->length;
    add_advice(out, json_object_get(report, "advice"), NULL);
    double most = 1;
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const json_t *pattern = json_array_get(patterns, i);
        add_advice(out, json_object_get(pattern, "advice"), text_of(pattern, "pattern"));
        most = fmax(most, figure_of(pattern, "bytes"));
    }
    buffer_printf(
        out,
        "%s<h2>Keys by pattern</h2><table><tr><th>Pattern</th><th>Keys</th><th>Memory</th><th>No "
        "TTL</th></tr>\n",
        out->length == before ? "<p>Nothing needs doing.</p>" : "");
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const json_t *pattern = json_array_get(patterns, i);
        const double bytes = figure_of(pattern, "bytes");
        add_text(out, "<tr><td>", text_of(pattern, "pattern"),
                 show("</td><td>%s</td>", count_of(pattern, "keys").text).text);
        add_bar(out, isnan(bytes) ? "unknown" : show_size(bytes).text, bytes / most);
        buffer_printf(out, "<td>%s</td></tr>\n", count_of(pattern, "no_ttl").text);
    }
    buffer_add(out, LITERAL("</table>\n"));
}

void html_render(struct buffer *out, const json_t *report) {
    buffer_printf(out,
                  "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">"
                  "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                  "style-src 'unsafe-inline'\">"
                  "<style>%s</style><title>%s",
                  STYLE, verdict_of(report).text);
    add_text(out, ": ", text_of(report, "plan"), "");
    buffer_add(out, LITERAL("</title></head><body>\n"));
    add_verdict(out, report);
    add_list(out, "Problems", json_object_get(report, "problems"));
    add_list(out, "Findings", json_object_get(report, "findings"));
    add_list(out, "Warnings", json_object_get(report, "warnings"));
    add_list(out, "Not checked", json_object_get(report, "not_checked"));
    add_tiers(out, report);
    add_patterns(out, report);
    add_steps(out, report);
    add_memory(out, json_object_get(report, "memory"));
    add_expiries(out, json_object_get(report, "expiries"));
    buffer_add(out, LITERAL("</body></html>\n"));
}
