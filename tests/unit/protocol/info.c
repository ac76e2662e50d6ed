#include "protocol/info.h"

#include "unit.h"

static struct info parsed(const char *text) {
    struct info info;
    info_parse(&info, slice_of(text));
    return info;
}

static bool continues(const char *before, const char *after) {
    const struct info readings[] = {parsed(before), parsed(after)};
    return info_continues(&readings[0], &readings[1]);
}

TEST(fields_are_found_by_their_whole_name) {
    const struct info info = parsed(
        "# Memory\r\nused_memory:1000\r\nused_memory_rss:9999\r\n"
        "mem_not_counted_for_evict:100\r\nmaxmemory:0\r\nmaxmemory_policy:allkeys-lru\r\n\r\n"
        "keyspace_hits:12408\r\ncmdstat_flushall:calls=2,usec=9\r\ncmdstat_flushdb:calls=1,usec=9");
    assert_near(info_memory(&info), 900);
    assert_near(info.max_memory, 0);
    assert_near(info.hits, 12408);
    assert_near(info.flushes, 3);
    assert_near(info.db_flushes, 1);
    assert_string_equal(info.policy, "allkeys-lru");
}

TEST(what_is_absent_or_garbled_is_unknown) {
    const struct info info = parsed("keyspace_hits:many\nevicted_keys:-1\nrole\nmaxmemory:inf");
    assert_true(isnan(info.hits) && isnan(info.misses) && isnan(info.evictions));
    assert_true(isnan(info.max_memory) && isnan(info.replica_lag) && isnan(info_cpu(&info)));
    assert_string_equal(info.role, "");
}

TEST(cpu_is_the_main_threads_where_told) {
    const struct info old = parsed("used_cpu_sys:1.5\nused_cpu_user:2");
    const struct info recent = parsed("used_cpu_sys:1.5\nused_cpu_user:2\n"
                                      "used_cpu_sys_main_thread:1\nused_cpu_user_main_thread:0.25");
    assert_near(info_cpu(&old), 3.5);
    assert_near(info_cpu(&recent), 1.25);
}

TEST(lag_is_that_of_the_slowest_online_replica) {
    const struct info info = parsed("slave0:ip=a,port=7000,state=online,offset=900,lag=0\n"
                                    "slave1:ip=b,port=7001,state=online,offset=700,lag=0\n"
                                    "slave2:ip=c,port=7002,state=wait_bgsave,offset=1,lag=0\n"
                                    "slave3:ip=d,port=7003,state=online,offset=0,lag=0\n"
                                    "master_repl_offset:1000\n");
    assert_near(info.replica_lag, 300);
    assert_int_equal(info.replica_count, 3);
    assert_shown(address_show(&info.replicas[1]), "b:7001");
    assert_near(parsed("master_repl_offset:1000").replica_lag, 0);
}

static double lag_at(const char *state, int acknowledged, int offset, double *silent_from) {
    struct info info = parsed(show("slave0:ip=a,port=7000,state=%s,offset=%d\n"
                                   "slave_expires_tracked_keys:0\nmaster_repl_offset:%d",
                                   state, acknowledged, offset)
                                  .text);
    info_add_silent_lag(&info, silent_from);
    return info.replica_lag;
}

TEST(a_replica_that_syncs_lags_by_what_is_written_meanwhile) {
    double silent_from = NAN;
    assert_near(lag_at("wait_bgsave", 0, 1000, &silent_from), 0);
    assert_near(lag_at("send_bulk", 0, 1200, &silent_from), 200);
    assert_near(lag_at("online", 0, 1500, &silent_from), 500);
    assert_near(lag_at("online", 1490, 1500, &silent_from), 10);
    assert_near(lag_at("online", 0, 9000, &silent_from), 0);
}

TEST(a_restart_or_a_reset_voids_a_sample) {
    assert_true(continues("run_id:a\nkeyspace_hits:5", "run_id:a\nkeyspace_hits:5"));
    assert_false(continues("run_id:a\nkeyspace_hits:5", "run_id:b\nkeyspace_hits:9"));
    assert_false(continues("keyspace_hits:5", "keyspace_hits:4"));
    assert_false(continues("keyspace_misses:5", "keyspace_misses:4"));
    assert_false(continues("total_commands_processed:5", "total_commands_processed:1"));
}

RUN_TESTS(CASE(fields_are_found_by_their_whole_name), CASE(what_is_absent_or_garbled_is_unknown),
          CASE(cpu_is_the_main_threads_where_told), CASE(lag_is_that_of_the_slowest_online_replica),
          CASE(a_replica_that_syncs_lags_by_what_is_written_meanwhile),
          CASE(a_restart_or_a_reset_voids_a_sample))
