apiVersion: v2
name: preheat
description: Warms a Redis cache before a release, keeps it true from PostgreSQL, or both
version: 2.0.0
kubeVersion: ">=1.26.0-0"  # for podFailurePolicy
