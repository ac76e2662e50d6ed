# Prometheus rules for preheat. Name this file under rule_files, or put its groups in a PrometheusRule.
# Scrape a Pushgateway with honor_labels: true.
groups:
  - name: preheat
    rules:
      - alert: PreheatFollowLags
        expr: preheat_follow_lag_seconds > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Keys of {{ $labels.plan }} may be stale for {{ $value | humanizeDuration }}"
          description: Its log says whether a server is away, or a tier is being read again.

      - alert: PreheatFollowIsGone
        expr: max by (plan) (max_over_time(preheat_follow_ready[1h])) unless max by (plan) (preheat_follow_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Nothing keeps {{ $labels.plan }} true"
          description: Start follow again. If it has ended for good, drop any named slot.

      - alert: PreheatSlotHoldsWal
        expr: preheat_follow_wal_held_bytes > 512 * 1024 * 1024
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The slot of {{ $labels.plan }} holds {{ $value | humanize1024 }}B of WAL"
          description: A named slot can fill the primary's disk. Look for a Redis that is away, or a long transaction.

      # A run has no period, so only refresh is expected again. Suit the hour to your schedule.
      - alert: PreheatNoRecentSuccess
        expr: >-
          time() - max by (plan, shard) (max_over_time(preheat_last_success_timestamp_seconds{command="refresh"}[1d])) > 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.plan }} was last refreshed {{ $value | humanizeDuration }} ago"
          description: Its keys expire unless a pass succeeds. If passes do succeed, look at the Pushgateway.

      - alert: PreheatBlocked
        expr: preheat_exit_code == 3
        labels: {severity: warning}
        annotations:
          summary: "A check stopped {{ $labels.command }} of {{ $labels.plan }}"
          description: The last line of its log names the check.

      # A signal is how refresh --every ends. A plan that cannot be read has no name, so any later success clears that.
      - alert: PreheatFailed
        expr: >-
          preheat_exit_code{command!="follow"} != 0 != 3
          unless preheat_exit_code{command="refresh"} > 128
          unless preheat_last_run_timestamp_seconds{plan=""}
          <= on (command) group_left () max by (command) (preheat_last_success_timestamp_seconds)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.command }} of {{ or $labels.plan `a plan that cannot be read` }} exited {{ $value }}"
          description: No retry has succeeded since.

      - alert: PreheatUnproved
        expr: preheat_proved{command="run"} == 0 and preheat_success == 1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.plan }} was warmed with no proof that the application can read it"
          description: Let the application cache a few keys first, or use --compare-with.

      # A job that has ended gives its total, which a Pushgateway keeps for good. One that goes on gives a count that grows.
      - alert: PreheatEvictions
        expr: >-
          delta(preheat_evicted_keys{command=~"follow|refresh"}[10m]) > 0
          or preheat_evicted_keys{command!="follow"} > 0
          and time() - preheat_last_run_timestamp_seconds < 3600 unless preheat_passes > 1
        labels: {severity: warning}
        annotations:
          summary: "Redis evicted keys during {{ $labels.command }} of {{ $labels.plan }}"
          description: Sessions or locks may be lost. Warm less, or raise maxmemory.
