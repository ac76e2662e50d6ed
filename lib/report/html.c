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

#define VERDICT                                                                                    \
    "[{status=failed}Failed, with exit {exit_code}|{error?}Stopped, with exit {exit_code}|"        \
    "{command=audit}Audited|"                                                                      \
    "[{command=run}Warmed|Would warm][{proof=proved}|{proof?}, but unproved]]"

static const char SUMMARY[] =
    "<title>" VERDICT "[: {plan}]</title></head><body>\n"
    "<header class=\"[{error?}bad|{proof=proved}[{warnings?}unsure|good]|{totals?}unsure]\">"
    "<h1>" VERDICT "</h1>[<p>{error}</p>][<p class=\"aside\">Hint: {hint}</p>]"
    "[<p>Written: {totals.written}[ of {totals.planned}]. "
    "Evicted meanwhile: [{evicted}|unknown].</p>]"
    "[<p>The plan gives {totals.keys:key}. Nothing was written.</p>]"
    "[<p>Keys scanned: {scanned}. With no TTL: {no_ttl}.</p>]</header>\n"
    "<dl>[<dt>Plan</dt><dd>{plan}</dd>][<dt>Shard</dt><dd>{shard.index}/{shard.count} only</dd>]"
    "[<dt>SHA-256</dt><dd>{plan_sha256}</dd>]"
    "<dt>Started</dt><dd>{started_at}, and took {seconds:time}</dd>"
    "[<dt>Redis</dt><dd>{servers.redis}</dd>][<dt>PostgreSQL</dt><dd>{servers.postgres}</dd>]"
    "[<dt>preheat</dt><dd>{version}</dd>]</dl>\n"
    "[{problems?}<h2>Problems</h2><ul>[*problems <li>{message}</li>]</ul>\n]"
    "[{findings?}<h2>Findings</h2><ul>[*findings <li>{}</li>]</ul>\n]"
    "[{warnings?}<h2>Warnings</h2><ul>[*warnings <li>{}</li>]</ul>\n]"
    "[{not_checked?}<h2>Not checked</h2><ul>[*not_checked <li>{}</li>]</ul>\n]";

/* Adds a cell with the `label`, which is markup, above the bar. */
static void add_bar(struct buffer *out, const json_t *object, const char *label, double share) {
    markup_add(out, object, show("<td>%s", label).text);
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

static void add_tier(struct buffer *out, const json_t *tier) {
    static const char *const counts[] = {"written",   "keys", "kept",        "missing",
                                         "duplicate", "bad",  "invalidated", "pending"};
    markup_add(out, tier,
               "<article class=\"[{failed?}bad|{compare.proof=contradicted}bad|"
               "{compare.proof=proved}good|{requests.appeared?}good|unsure]\">"
               "<h3>{name}[{failed?} (failed)]</h3>[<p><b>{compare.proof}</b>: ]");
    if (json_figure_at(tier, "compare.sampled") > 0)
        markup_add(out, json_at(tier, "compare"),
                   show("of the application's {sampled:sampled key}, {keys.%s} came out as "
                        "<b>{finding}</b>[{reason?}; ]",
                        json_text_at(tier, "compare.finding"))
                       .text);
    markup_add(out, tier,
               "[{compare?}[{compare.reason}[, as in {compare.key}]]</p>|{requests?}|"
               "<p>It was not compared with the application's keys.</p>]"
               "[<p>The application got {requests.sent:request}, and {requests.appeared:key} "
               "appeared.</p>]<p class=\"aside\">planned: {planned}");
    FOR_EACH (name, counts, LENGTH(counts))
        markup_add(out, tier, show("[{%s?}, %s: {%s}]", *name, *name, *name).text);
    markup_add(out, tier, "[; TTLs of {ttl_min:time} to {ttl_max:time}]</p></article>\n");
}

static void add_tiers(struct buffer *out, const json_t *report) {
    const json_t *tiers = json_at(report, "tiers");
    markup_add(out, report, "[{tiers?}<h2>Tiers</h2>|{blooms?}<h2>Tiers</h2>]");
    for (size_t i = 0; i < json_array_size(tiers); i++)
        add_tier(out, json_array_get(tiers, i));
    markup_add(out, report,
               "[*blooms <article[{failed?} class=\"bad\"]><h3>{key}</h3>"
               "<p>A Bloom filter: [{failed?}failed|{state}], with {items} ids.</p></article>\n]");
}

#define STEP "[{traffic_percent:percent} of traffic|{keys_percent:percent} of keys]"

/* A step's gate comes before it, and so tells of the step before. */
static void add_checks(struct buffer *out, const json_t *steps, const json_t *last) {
    const size_t count = json_array_size(steps);
    const double most_bytes =
        fmax(largest(steps, "gate.used_bytes"), json_figure_at(last, "used_bytes"));
    buffer_add(out, LITERAL("<h2>Hit rate and memory</h2><table><tr><th>When</th><th>Hit "
                            "rate</th><th>Memory</th><th>Gate</th></tr>\n"));
    for (size_t i = 0; i <= count; i++) {
        const json_t *gate = i < count ? json_at(json_array_get(steps, i), "gate") : last;
        if (!json_is_object(gate))
            continue;
        const double share = json_figure_at(gate, "memory");
        markup_add(out, json_array_get(steps, i - 1),
                   i == count ? "<tr><td>At the end</td>"
                   : i == 0   ? "<tr><td>At the start</td>"
                              : "<tr><td>After " STEP "</td>");
        add_bar(out, gate, "[{hit_rate:share}|no traffic]", json_figure_at(gate, "hit_rate"));
        add_bar(out, gate, "[{used_bytes:size}[, {memory:share}]|unknown]",
                isnan(share) ? json_figure_at(gate, "used_bytes") / most_bytes : share);
        markup_add(out, gate, "<td>[{passed?}passed|{reason}]</td></tr>\n");
    }
    buffer_add(out, LITERAL("</table>\n"));
}

static void add_planned_steps(struct buffer *out, const json_t *steps) {
    buffer_add(out, LITERAL("<h2>Steps</h2><table><tr><th>Up to</th><th>New keys</th><th>Forecast "
                            "hit rate</th></tr>\n"));
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        markup_add(out, step, "<tr><td>" STEP "</td><td>{keys}</td>");
        add_bar(out, step, "[{forecast.share_of_all_reads:share}|needs --traffic]",
                json_figure_at(step, "forecast.share_of_all_reads"));
        buffer_add(out, LITERAL("</tr>\n"));
    }
    buffer_add(out, LITERAL("</table>\n"));
}

static void add_memory(struct buffer *out, const json_t *memory) {
    const json_t *nodes = json_at(memory, "nodes");
    if (json_array_size(nodes) == 0 && isnan(json_figure_at(memory, "used_bytes")))
        return;
    markup_add(out, memory,
               "<h2>Memory[{nodes?} beforehand]</h2><table><tr><th>Redis</th>"
               "<th>In use</th>[{nodes?}<th>The plan's keys</th>]</tr>\n");
    for (size_t i = 0; i < MAX(json_array_size(nodes), 1); i++) {
        const json_t *node = nodes != NULL ? json_array_get(nodes, i) : memory;
        const double needed = json_figure_at(node, "estimated_bytes"),
                     limit = json_figure_at(node, "max_bytes"),
                     most = limit > 0 ? limit : (double)NAN;
        markup_add(out, node, "<tr><td>[{address}|All][, {policy}]</td>");
        add_bar(out, node, "{used_bytes:size} of [{max_bytes?}{max_bytes:size}|no limit]",
                json_figure_at(node, "used_bytes") / most);
        if (!isnan(needed))
            add_bar(out, node, "{estimated_bytes:size}", needed / most);
        buffer_add(out, LITERAL("</tr>\n"));
    }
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
        markup_add(out, bucket, "<title>{from}: {keys}</title></rect>");
    }
    json_auto_t *caption = JSON_ADD(
        json_deep_copy(expiries), PAIR("from", json_text_at(json_array_get(buckets, 0), "from")),
        PAIR("span", (double)count * width), PAIR("tallest", tallest), PAIR("avoids", has_avoided));
    markup_add(out, caption,
               "</svg><figcaption class=\"aside\"><span>{from}</span><span>{span:time} later</span>"
               "</figcaption></figure><p>Each bar is {bucket_seconds:time}, and the tallest has "
               "{tallest:key}. The busiest second is {peak_at}, with {peak_per_second}."
               "[{avoids?} The plan avoids all or part of the shaded times.]</p>\n");
}

/* `owner` is the report, or one of its patterns. */
static void add_advice(struct buffer *out, const json_t *owner) {
    const json_t *list = json_at(owner, "advice");
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_auto_t *item = JSON_ADD(json_deep_copy(json_array_get(list, i)),
                                     PAIR("pattern", json_text_at(owner, "pattern")));
        markup_add(out, item,
                   "[<article class=\"unsure\"><h3>{topic}[: {pattern}]</h3>[<p>{finding}</p>]"
                   "<p class=\"aside\">{advice}</p></article>\n]");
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
    buffer_add(out, LITERAL("<h2>Keys by pattern</h2><table><tr><th>Pattern</th><th>Keys</th>"
                            "<th>Memory</th><th>No TTL</th></tr>\n"));
    const double most = fmax(largest(patterns, "bytes"), 1);
    for (size_t i = 0; i < json_array_size(patterns); i++) {
        const json_t *pattern = json_array_get(patterns, i);
        markup_add(out, pattern, "<tr><td>{pattern}</td><td>{keys}</td>");
        add_bar(out, pattern, "{bytes:size}", json_figure_at(pattern, "bytes") / most);
        markup_add(out, pattern, "<td>{no_ttl}</td></tr>\n");
    }
    buffer_add(out, LITERAL("</table>\n"));
}

void html_render(struct buffer *out, const json_t *report) {
    buffer_printf(out,
                  "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">"
                  "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
                  "style-src 'unsafe-inline'\"><style>%s</style>",
                  STYLE);
    markup_add(out, report, SUMMARY);
    add_tiers(out, report);
    add_patterns(out, report);
    const json_t *steps = json_at(report, "steps"), *last = json_at(report, "final_gate");
    if (json_is_object(last) || json_is_object(json_at(json_array_get(steps, 0), "gate")))
        add_checks(out, steps, last);
    else if (json_says(report, "command", "preview") && json_array_size(steps) > 0)
        add_planned_steps(out, steps);
    add_memory(out, json_at(report, "memory"));
    add_expiries(out, json_at(report, "expiries"));
    buffer_add(out, LITERAL("</body></html>\n"));
}
