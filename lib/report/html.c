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

/* Adds a text or a count, as in {totals.written}; a figure of a kind, as in {seconds:time}; or a
 * count with its noun, as in {sent:request}. False if the report does not have it. */
static bool add_field(struct buffer *out, const json_t *object, struct slice kind) {
    const struct slice path = slice_split(&kind, ':');
    const json_t *value =
        path.length > 0 ? json_at(object, show("%.*s", (int)path.length, path.data).text) : object;
    const double figure = json_number_value(value);
    const struct shown noun = show("%.*s", (int)kind.length, kind.data);
    markup_add_text(out, json_is_string(value)          ? json_string_value(value)
                         : !json_is_number(value)       ? "unknown"
                         : kind.length == 0             ? show_count((uint64_t)figure).text
                         : slice_is_among(kind, "size") ? show_size(figure).text
                         : slice_is_among(kind, "time")
                             ? show_duration(figure).text
                             : show_counted((uint64_t)figure, noun.text).text);
    return json_is_string(value) || json_is_number(value);
}

/* Adds markup with its fields filled in. A part in [ ] is left out unless it has all its fields. */
static void add(struct buffer *out, const json_t *object, const char *markup) {
    size_t part_at = 0;
    bool is_whole = true;
    for (struct slice rest = slice_of(markup); rest.length > 0;) {
        if (slice_accept(&rest, '[')) {
            part_at = out->length;
            is_whole = true;
        } else if (slice_accept(&rest, ']')) {
            out->length = is_whole ? out->length : part_at;
        } else if (slice_accept(&rest, '{')) {
            is_whole &= add_field(out, object, slice_split(&rest, '}'));
        } else {
            buffer_add_char(out, rest.data[0]);
            rest = slice_from(rest, 1);
        }
    }
}

static void add_bar(struct buffer *out, const char *label, double share) {
    buffer_printf(out, "<td>%s", label);
    if (!isnan(share))
        buffer_printf(
            out,
            "<svg aria-hidden=\"true\"><rect class=\"rest\" width=\"100%%\" height=\"100%%\"/>"
            "<rect width=\"%.1f%%\" height=\"100%%\"/></svg>",
            fmin(share, 1) * 100);
    buffer_add(out, LITERAL("</td>"));
}

static double largest(const json_t *list, const char *path) {
    double most = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        most = fmax(most, json_figure_at(json_array_get(list, i), path));
    return most;
}

static struct shown verdict_of(const json_t *report) {
    if (!json_says(report, "status", "ok"))
        return show("%s, with exit %.0f",
                    json_says(report, "status", "failed") ? "Failed" : "Stopped",
                    json_figure_at(report, "exit_code"));
    if (json_says(report, "command", "audit"))
        return show("Audited");
    const bool is_unproved =
        json_at(report, "proof") != NULL && !json_says(report, "proof", "proved");
    return show("%s%s", json_says(report, "command", "run") ? "Warmed" : "Would warm",
                is_unproved ? ", but unproved" : "");
}

static void add_verdict(struct buffer *out, const json_t *report) {
    const bool is_sure =
        json_says(report, "proof", "proved") && json_array_size(json_at(report, "warnings")) == 0;
    buffer_printf(out, "<header class=\"%s\"><h1>%s</h1>",
                  !json_says(report, "status", "ok")  ? "bad"
                  : is_sure                           ? "good"
                  : json_at(report, "totals") != NULL ? "unsure"
                                                      : "",
                  verdict_of(report).text);
    add(out, report, "[<p>{error}</p>][<p class=\"aside\">Hint: {hint}</p>]");
    if (json_at(report, "totals.written") != NULL)
        add(out, report,
            "<p>Written: {totals.written}[ of {totals.planned}]. Evicted meanwhile: "
            "{evicted}.</p>");
    add(out, report,
        "[<p>The plan gives {totals.keys:key}. Nothing was written.</p>]"
        "[<p>Keys scanned: {scanned}. With no TTL: {no_ttl}.</p>]</header>\n"
        "<dl>[<dt>Plan</dt><dd>{plan}</dd>][<dt>Shard</dt><dd>{shard.index}/{shard.count} "
        "only</dd>]"
        "[<dt>SHA-256</dt><dd>{plan_sha256}</dd>]"
        "<dt>Started</dt><dd>{started_at}, and took {seconds:time}</dd>"
        "[<dt>Redis</dt><dd>{servers.redis}</dd>][<dt>PostgreSQL</dt><dd>{servers.postgres}</dd>]"
        "[<dt>preheat</dt><dd>{version}</dd>]</dl>\n");
}

/* Each item is a text, or has one as its `message`. */
static void add_list(struct buffer *out, const char *title, const json_t *list) {
    if (json_array_size(list) == 0)
        return;
    buffer_printf(out, "<h2>%s</h2><ul>", title);
    for (size_t i = 0; i < json_array_size(list); i++)
        add(out, json_array_get(list, i), "<li>[{}][{message}]</li>");
    buffer_add(out, LITERAL("</ul>\n"));
}

static void add_proof(struct buffer *out, const json_t *compare) {
    const bool has_reason = json_text_at(compare, "reason") != NULL;
    add(out, compare, "<p><b>{proof}</b>: ");
    if (json_figure_at(compare, "sampled") > 0)
        add(out, compare,
            show("of the application's {sampled:sampled key}, {keys.%s} came out as "
                 "<b>{finding}</b>%s",
                 json_text_at(compare, "finding"), has_reason ? "; " : "")
                .text);
    add(out, compare, has_reason ? "{reason}[, as in {key}]</p>" : "</p>");
}

static void add_tier(struct buffer *out, const json_t *tier) {
    static const char *const counts[] = {"written",   "keys", "kept",        "missing",
                                         "duplicate", "bad",  "invalidated", "pending"};
    const bool has_failed = json_is_true(json_at(tier, "failed"));
    const bool is_good =
        json_says(tier, "compare.proof", "proved") || json_figure_at(tier, "requests.appeared") > 0;
    buffer_printf(out, "<article class=\"%s\">",
                  has_failed || json_says(tier, "compare.proof", "contradicted") ? "bad"
                  : is_good                                                      ? "good"
                                                                                 : "unsure");
    add(out, tier, has_failed ? "<h3>{name} (failed)</h3>" : "<h3>{name}</h3>");
    if (json_at(tier, "compare") != NULL)
        add_proof(out, json_at(tier, "compare"));
    else if (json_at(tier, "requests") == NULL)
        add(out, tier, "<p>It was not compared with the application's keys.</p>");
    add(out, tier,
        "[<p>The application got {requests.sent:request}, and {requests.appeared:key} "
        "appeared.</p>]"
        "<p class=\"aside\">planned: {planned}");
    FOR_EACH (name, counts, LENGTH(counts))
        if (json_figure_at(tier, *name) > 0)
            add(out, tier, show(", %s: {%s}", *name, *name).text);
    add(out, tier, "[; TTLs of {ttl_min:time} to {ttl_max:time}]</p></article>\n");
}

static void add_tiers(struct buffer *out, const json_t *tiers, const json_t *filters) {
    if (json_array_size(tiers) + json_array_size(filters) > 0)
        buffer_add(out, LITERAL("<h2>Tiers</h2>"));
    for (size_t i = 0; i < json_array_size(tiers); i++)
        add_tier(out, json_array_get(tiers, i));
    for (size_t i = 0; i < json_array_size(filters); i++) {
        const json_t *filter = json_array_get(filters, i);
        add(out, filter,
            json_is_true(json_at(filter, "failed"))
                ? "<article class=\"bad\"><h3>{key}</h3><p>A Bloom filter: failed"
                : "<article><h3>{key}</h3><p>A Bloom filter: {state}");
        add(out, filter, ", with {items} ids.</p></article>\n");
    }
}

static void add_check(struct buffer *out, const char *when, const json_t *gate, double most_bytes) {
    if (!json_is_object(gate))
        return;
    const double hit_rate = json_figure_at(gate, "hit_rate"),
                 share = json_figure_at(gate, "memory"), bytes = json_figure_at(gate, "used_bytes");
    buffer_printf(out, "<tr><td>%s</td>", when);
    add_bar(out, isnan(hit_rate) ? "no traffic" : show_share(hit_rate).text, hit_rate);
    add_bar(out,
            isnan(bytes)   ? "unknown"
            : isnan(share) ? show_size(bytes).text
                           : show("%s, %s", show_size(bytes).text, show_share(share).text).text,
            isnan(share) ? bytes / most_bytes : share);
    add(out, gate,
        json_is_true(json_at(gate, "passed")) ? "<td>passed</td></tr>\n"
                                              : "<td>{reason}</td></tr>\n");
}

static struct shown show_step(const json_t *step) {
    const double traffic = json_figure_at(step, "traffic_percent");
    return isnan(traffic) ? show("%g%% of keys", json_figure_at(step, "keys_percent"))
                          : show("%g%% of traffic", traffic);
}

static void add_checks(struct buffer *out, const json_t *steps, const json_t *last) {
    const double most_bytes =
        fmax(largest(steps, "gate.used_bytes"), json_figure_at(last, "used_bytes"));
    buffer_add(out, LITERAL("<h2>Hit rate and memory</h2><table><tr><th>When</th><th>Hit "
                            "rate</th><th>Memory</th><th>Gate</th></tr>\n"));
    struct shown when = show("At the start");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        add_check(out, when.text, json_at(json_array_get(steps, i), "gate"), most_bytes);
        when = show("After %s", show_step(json_array_get(steps, i)).text);
    }
    add_check(out, "At the end", last, most_bytes);
    buffer_add(out, LITERAL("</table>\n"));
}

static void add_planned_steps(struct buffer *out, const json_t *steps) {
    buffer_add(out, LITERAL("<h2>Steps</h2><table><tr><th>Up to</th><th>New keys</th><th>Forecast "
                            "hit rate</th></tr>\n"));
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        const double hit_rate = json_figure_at(step, "forecast.share_of_all_reads");
        add(out, step, show("<tr><td>%s</td><td>{keys}</td>", show_step(step).text).text);
        add_bar(out, isnan(hit_rate) ? "needs --traffic" : show_share(hit_rate).text, hit_rate);
        buffer_add(out, LITERAL("</tr>\n"));
    }
    buffer_add(out, LITERAL("</table>\n"));
}

static void add_steps(struct buffer *out, const json_t *report) {
    const json_t *steps = json_at(report, "steps"), *last = json_at(report, "final_gate");
    if (json_is_object(last) || json_is_object(json_at(json_array_get(steps, 0), "gate")))
        add_checks(out, steps, last);
    else if (json_says(report, "command", "preview") && json_array_size(steps) > 0)
        add_planned_steps(out, steps);
}

static void add_node(struct buffer *out, const json_t *node) {
    const double used = json_figure_at(node, "used_bytes"),
                 needed = json_figure_at(node, "estimated_bytes"),
                 limit = json_figure_at(node, "max_bytes"), most = limit > 0 ? limit : (double)NAN;
    add(out, node,
        json_text_at(node, "address") != NULL ? "<tr><td>{address}[, {policy}]</td>"
                                              : "<tr><td>All[, {policy}]</td>");
    add_bar(
        out,
        show("%s of %s", show_size(used).text, most > 0 ? show_size(most).text : "no limit").text,
        used / most);
    if (!isnan(needed))
        add_bar(out, show_size(needed).text, needed / most);
    buffer_add(out, LITERAL("</tr>\n"));
}

static void add_memory(struct buffer *out, const json_t *memory) {
    const json_t *nodes = json_at(memory, "nodes");
    if (json_array_size(nodes) == 0 && isnan(json_figure_at(memory, "used_bytes")))
        return;
    buffer_printf(out, "<h2>Memory%s</h2><table><tr><th>Redis</th><th>In use</th>%s</tr>\n",
                  nodes != NULL ? " beforehand" : "",
                  nodes != NULL ? "<th>The plan's keys</th>" : "");
    for (size_t i = 0; i < MAX(json_array_size(nodes), 1); i++)
        add_node(out, nodes != NULL ? json_array_get(nodes, i) : memory);
    buffer_add(out, LITERAL("</table>\n"));
}

static void add_expiries(struct buffer *out, const json_t *expiries) {
    const json_t *buckets = json_at(expiries, "buckets");
    const size_t count = json_array_size(buckets);
    const double tallest = largest(buckets, "keys"),
                 width = json_figure_at(expiries, "bucket_seconds");
    bool has_avoided = false;
    if (tallest == 0)
        return;
    buffer_printf(out,
                  "<h2>When keys expire</h2><figure><svg viewBox=\"0 0 %zu 100\" "
                  "preserveAspectRatio=\"none\" role=\"img\" aria-label=\"Expiries over time\">",
                  count);
    for (size_t i = 0; i < count; i++) {
        const json_t *bucket = json_array_get(buckets, i);
        const double height = ceil(json_figure_at(bucket, "keys") / tallest * 100);
        const bool is_avoided = json_is_true(json_at(bucket, "avoided"));
        has_avoided |= is_avoided;
        if (is_avoided)
            buffer_printf(out, "<rect class=\"avoided\" x=\"%zu\" width=\"1\" height=\"100\"/>", i);
        buffer_printf(out, "<rect x=\"%zu.08\" y=\"%g\" width=\".84\" height=\"%g\">", i,
                      100 - height, height);
        add(out, bucket, "<title>{from}: {keys}</title></rect>");
    }
    add(out, json_array_get(buckets, 0), "</svg><figcaption class=\"aside\"><span>{from}</span>");
    buffer_printf(
        out,
        "<span>%s later</span></figcaption></figure><p>Each bar is %s, and the tallest has %s.",
        show_duration((double)count * width).text, show_duration(width).text,
        show_counted((uint64_t)tallest, "key").text);
    add(out, expiries, " The busiest second is {peak_at}, with {peak_per_second}.");
    buffer_printf(out, "%s</p>\n",
                  has_avoided ? " The plan avoids all or part of the shaded times." : "");
}

/* `owner` is the report, or one of its patterns. */
static void add_advice(struct buffer *out, const json_t *owner) {
    const json_t *list = json_at(owner, "advice");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (json_text_at(item, "advice") == NULL)
            continue;
        add(out, item, "<article class=\"unsure\"><h3>{topic}");
        add(out, owner, "[: {pattern}]</h3>");
        add(out, item, "[<p>{finding}</p>]<p class=\"aside\">{advice}</p></article>\n");
    }
}

static void add_patterns(struct buffer *out, const json_t *report) {
    const json_t *patterns = json_at(report, "patterns");
    if (json_array_size(patterns) == 0)
        return;
    buffer_add(out, LITERAL("<h2>Advice</h2>"));
    const size_t before = out->length;
    add_advice(out, report);
    for (size_t i = 0; i < json_array_size(patterns); i++)
        add_advice(out, json_array_get(patterns, i));
    if (out->length == before)
        buffer_add(out, LITERAL("<p>Nothing needs doing.</p>"));
    buffer_add(
        out,
        LITERAL(
            "<h2>Keys by pattern</h2><table><tr><th>Pattern</th><th>Keys</th><th>Memory</th><th>No "
            "TTL</th></tr>\n"));
    const double most = fmax(largest(patterns, "bytes"), 1);
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const json_t *pattern = json_array_get(patterns, i);
        const double bytes = json_figure_at(pattern, "bytes");
        add(out, pattern, "<tr><td>{pattern}</td><td>{keys}</td>");
        add_bar(out, isnan(bytes) ? "unknown" : show_size(bytes).text, bytes / most);
        add(out, pattern, "<td>{no_ttl}</td></tr>\n");
    }
    buffer_add(out, LITERAL("</table>\n"));
}

void html_render(struct buffer *out, const json_t *report) {
    buffer_printf(out,
                  "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">"
                  "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                  "style-src 'unsafe-inline'\"><style>%s</style><title>%s",
                  STYLE, verdict_of(report).text);
    add(out, report, "[: {plan}]</title></head><body>\n");
    add_verdict(out, report);
    add_list(out, "Problems", json_at(report, "problems"));
    add_list(out, "Findings", json_at(report, "findings"));
    add_list(out, "Warnings", json_at(report, "warnings"));
    add_list(out, "Not checked", json_at(report, "not_checked"));
    add_tiers(out, json_at(report, "tiers"), json_at(report, "blooms"));
    add_patterns(out, report);
    add_steps(out, report);
    add_memory(out, json_at(report, "memory"));
    add_expiries(out, json_at(report, "expiries"));
    buffer_add(out, LITERAL("</body></html>\n"));
}
