sources = files(
  'bloom.c', 'calendar.c', 'capture.c', 'clashes.c', 'cliffs.c', 'columns.c', 'digest.c', 'encoder.c',
  'footprint.c', 'frequent.c', 'gate.c', 'histogram.c', 'info.c', 'json.c', 'lapse.c', 'pacer.c',
  'ranking.c', 'resp.c', 'room.c', 'schedule.c', 'shard.c', 'sql.c', 'template.c', 'url.c')
needs = [base, openssl]
