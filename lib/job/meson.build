sources = files(
  'accounts.c', 'check.c', 'coverage.c', 'due.c', 'entries.c', 'fit.c', 'gauge.c', 'groups.c',
  'hooks.c', 'item.c', 'lookup.c', 'monitor.c', 'mutexes.c', 'recheck.c', 'reservoir.c',
  'result.c', 'rollout.c', 'scan.c', 'session.c', 'shape.c', 'source.c', 'spelling.c',
  'statement.c', 'survey.c', 'timetable.c', 'transfer.c', 'verify.c', 'writer.c')
needs = [plan, postgres, redis, dependency('threads')]
