sources = files(
  'cluster.c', 'lease.c', 'link.c', 'login.c', 'observe.c', 'password.c', 'pipeline.c',
  'presence.c', 'queue.c', 'redis.c', 'reply.c', 'sentinel.c', 'subscriber.c', 'tls.c')
needs = [core, dependency('hiredis', version: '>=0.14', include_type: 'system'), openssl]
