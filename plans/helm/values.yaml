image: preheat:2.0.0
# The plan's text: --set-file plan=plan.yaml
plan: ""
# It must exist beforehand, with redis-url, postgres-url if the plan needs one, and push-url for the hook's metrics.
secret: preheat
# Runs the plan before each install and upgrade. A failure stops the release.
hook: true
# Keeps the cache true. First have an administrator run the SQL that `preheat follow plan.yaml --setup` prints.
follow: false
# The hook's two tries must fit in Helm's --timeout, which is 5m by default.
deadlineSeconds: 120
# preheat needs 24 MiB, and up to 30 MiB more for each million keys.
resources:
  requests: {cpu: 250m, memory: 64Mi}
  limits: {cpu: "1", memory: 128Mi}
