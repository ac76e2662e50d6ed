sources = files(
  'calendar.c', 'columns.c', 'digest.c', 'encoder.c', 'footprint.c', 'gate.c', 'histogram.c',
  'info.c', 'json.c', 'pacer.c', 'resp.c', 'schedule.c', 'shard.c', 'sql.c', 'template.c',
  'url.c')
needs = [base]
