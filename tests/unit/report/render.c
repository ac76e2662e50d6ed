/* One hand-built result of `run` in every form, with text that tries to break out of each. */
#include "commands/run/run.h"

#include "unit.h"

#define HOSTILE "a\"<b>&\\\n\033[2J"

#define assert_holds(text, part)                                                                   \
    do {                                                                                           \
        if (strstr(text, part) == NULL)                                                            \
            fail_msg("expected %s in %s", part, text);                                             \
    } while (0)

struct blocked_run {
    struct tier_result tiers[2];
    struct step_result steps[2];
    struct rollout_result rollout;
    struct result result;
    struct problems problems;
    struct error error;
    struct report report;
};

/* The first step wrote 1,200 of 2,000 keys, and the gate before the second said no. */
static void build(struct blocked_run *run) {
    *run = (struct blocked_run){
        .tiers = {{HOSTILE, .tally = {1200, true, {[COUNT_WRITTEN] = 1200}}},
                  {"cold\xff", .tally = {.planned = 800, .is_known = true}}},
        .steps = {{60, NAN, 1200, {gate_no_reading(), .hit_rate = NAN, .is_made = true}},
                  {100,
                   NAN,
                   0,
                   {gate_no_reading(), 0.25, VERDICT_FAIL, OBJECTION_HIT_RATE, show("too <low>"),
                    true}}},
        .rollout = {run->steps, .step_count = 2},
        .result = {.own = &run->rollout, .plan = HOSTILE, .tiers = run->tiers, .tier_count = 2},
        .report = {"run", &run_ops.view, &run->result, &run->problems, &run->error, 3, 1.5}};
    error_set(&run->error, ERROR_BLOCKED, "blocked: </failure>");
}

TEST(text_has_the_counts_and_no_control_character) {
    struct blocked_run run;
    build(&run);
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    run_ops.view.print(out, &run.report);
    assert_int_equal(fclose(out), 0);
    assert_holds(text, "[2J: blocked, wrote 1,200 keys in 1.5s\n");
    assert_holds(text, "BLOCKED");
    assert_holds(text, "pending");
    assert_null(strpbrk(text, "\033\xff"));
    assert_null(strstr(text, "\\\n"));
    free(text);
}

TEST(json_keeps_text_as_it_is_unless_it_is_not_utf8) {
    struct blocked_run run;
    build(&run);
    json_t *json = report_json(&run.report);
    const char *status, *first, *second, *reason;
    int planned, written, pending, passed;
    assert_int_equal(json_unpack(json, "{ss s{si si si} s[{ss} {ss}!] s[{s{sn}} {s{sb ss}}!] sn}",
                                 "status", &status, "totals", "planned", &planned, "written",
                                 &written, "pending", &pending, "tiers", "name", &first, "name",
                                 &second, "steps", "gate", "hit_rate", "gate", "passed", &passed,
                                 "reason", &reason, "final_gate"),
                     0);
    assert_string_equal(status, "blocked");
    assert_int_equal(planned, 2000);
    assert_int_equal(written, 1200);
    assert_int_equal(pending, 800);
    assert_string_equal(first, HOSTILE);
    assert_string_equal(second, "cold\\xff");
    assert_false(passed);
    assert_string_equal(reason, "too <low>");
    json_decref(json);
}

TEST(junit_escapes_markup_and_counts_its_cases) {
    struct blocked_run run;
    build(&run);
    json_t *json = report_json(&run.report);
    struct buffer out = {0};
    junit_render(&out, json);
    const char *xml = buffer_text(&out);
    /* The gate and the command fail. The cold tier and the last gate were not reached. */
    assert_holds(xml, "tests=\"6\" failures=\"2\" errors=\"0\" skipped=\"2\"");
    assert_holds(xml, "name=\"tier a&quot;&lt;b&gt;&amp;");
    assert_holds(xml, "<failure message=\"too &lt;low&gt;\"/>");
    assert_holds(xml, "<failure message=\"blocked: &lt;/failure&gt;\"/>");
    assert_null(strstr(xml, "<b>"));
    assert_null(strpbrk(xml, "\033\xff"));
    buffer_free(&out);
    json_decref(json);
}

TEST(metrics_escape_labels_and_leave_out_what_was_not_measured) {
    struct blocked_run run;
    build(&run);
    json_t *json = report_json(&run.report);
    struct buffer out = {0};
    const double before = floor(clock_unix());
    metrics_render(&out, json);
    const char *page = buffer_text(&out);
#define LABELS "{command=\"run\",plan=\"a\\\"<b>&\\\\\\n\033[2J\""
    assert_holds(page, "\npreheat_success" LABELS "} 0\n");
    const char stamp[] = "\npreheat_last_run_timestamp_seconds" LABELS "} ";
    assert_holds(page, stamp);
    assert_in_range(strtoull(strstr(page, stamp) + strlen(stamp), NULL, 10), (uint64_t)before,
                    (uint64_t)clock_unix());
    assert_holds(page, ",tier=\"cold\\\\xff\",outcome=\"pending\"} 800\n");
    assert_holds(page, "\npreheat_gate_hit_ratio" LABELS ",gate=\"2\"} 0.25\n");
    assert_null(strstr(page, "preheat_gate_hit_ratio" LABELS ",gate=\"1\""));
    buffer_free(&out);
    json_decref(json);
}

TEST(a_command_that_never_started_has_only_the_shared_fields) {
    struct error error;
    error_set(&error, ERROR_PLAN, "unknown command");
    json_t *json = report_json(&(struct report){.result = &(struct result){0},
                                                .problems = &(struct problems){0},
                                                .error = &error,
                                                .exit_code = 2});
    assert_true(json_is_null(json_object_get(json, "command")));
    assert_string_equal(json_string_value(json_object_get(json, "status")), "failed");
    assert_null(json_object_get(json, "tiers"));
    json_decref(json);
}

RUN_TESTS(CASE(text_has_the_counts_and_no_control_character),
          CASE(json_keeps_text_as_it_is_unless_it_is_not_utf8),
          CASE(junit_escapes_markup_and_counts_its_cases),
          CASE(metrics_escape_labels_and_leave_out_what_was_not_measured),
          CASE(a_command_that_never_started_has_only_the_shared_fields))
