sources = files(
  'accounts.c', 'aside.c', 'audit.c', 'blind.c', 'check.c', 'coverage.c', 'discover.c', 'due.c',
  'entries.c', 'envelope.c', 'filter.c', 'filter_build.c', 'filter_verify.c', 'fit.c', 'gauge.c',
  'groups.c', 'hooks.c', 'item.c', 'lookup.c', 'monitor.c', 'mutexes.c', 'novelty.c', 'purge.c', 'recheck.c',
  'refresh.c', 'repeatable.c', 'reservoir.c', 'respread.c', 'result.c', 'rollout.c', 'scan.c', 'session.c',
  'shape.c', 'siblings.c', 'source.c', 'spelling.c', 'statement.c', 'survey.c', 'sweep.c', 'timetable.c',
  'transfer.c', 'verify.c', 'vitals.c', 'writer.c')
needs = [plan, postgres, redis]
