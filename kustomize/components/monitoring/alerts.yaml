apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: restate-operator
  namespace: restate-operator
spec:
  groups:
    - name: restate-operator
      rules:
        - alert: RestateOperatorCRDMissing
          expr: max by (crd) (restate_operator_crd_missing) == 1
          for: 10m
          labels:
            severity: critical
          annotations:
            summary: The CRD {{ $labels.crd }} is missing, or older than the operator.
            runbook: docs/troubleshooting.md#a-crd-is-missing
        - alert: RestateOperatorRightsMissing
          expr: max by (controller) (restate_operator_rights_missing) > 0
          for: 10m
          labels:
            severity: critical
          annotations:
            summary: The {{ $labels.controller }} controller lacks permissions, and has not started.
            runbook: docs/troubleshooting.md#rights-are-missing
        - alert: RestateObjectStalled
          expr: max by (kind, namespace, name) (restate_operator_stalled) == 1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.name }} needs a person."
            runbook: docs/troubleshooting.md#an-object-is-stalled
        - alert: RestateDrainOverdue
          expr: max by (namespace, name) (restate_operator_deletion_phase{phase="Overdue"}) == 1
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: The deletion of {{ $labels.name }} has outlasted its timeout.
            runbook: docs/troubleshooting.md#a-drain-is-overdue
        - alert: RestateOldVersionPodsFailing
          expr: max by (namespace, name, version) (restate_operator_version_pods_failing{state="Draining"}) == 1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The draining version {{ $labels.version }} has a pod that does not run.
            runbook: docs/troubleshooting.md#pods-of-an-old-version-fail
        - alert: RestateServiceTaken
          expr: max by (namespace, name, restate_service, taken_by) (restate_operator_service_taken) == 1
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.name }} has lost the service {{ $labels.restate_service }} to {{ $labels.taken_by }}."
            runbook: docs/troubleshooting.md#a-service-was-taken
        - alert: RestateObjectSuspendedForLong
          expr: max by (kind, namespace, name) (restate_operator_suspended) == 1
          for: 24h
          labels:
            severity: info
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.name }} has been suspended for a day."
            runbook: docs/troubleshooting.md#an-object-stays-suspended
        - alert: RestateOperatorCacheStale
          expr: max by (kind) (restate_operator_stale_cache_seconds) > 60
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: Reconciles of {{ $labels.kind }} wait for a cache that does not catch up.
            runbook: docs/troubleshooting.md#a-cache-is-stale
        - alert: RestateUnreachable
          expr: min by (endpoint) (restate_operator_restate_reachable) == 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: The operator cannot read {{ $labels.endpoint }}.
            runbook: docs/troubleshooting.md#restate-is-unreachable
        - alert: RestateBackupOverdue
          # The value is the age of the last success in seconds, or -1 if there has been none.
          expr: >-
            (
            time() - max by (cluster) (restate_operator_backup_last_success_timestamp_seconds)
            or 0 * max by (cluster) (restate_operator_backup_due_timestamp_seconds) - 1
            )
            and time() - max by (cluster) (restate_operator_backup_due_timestamp_seconds) > 3600
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: >-
              A backup of {{ $labels.cluster }} was due more than an hour ago.
              {{ if lt $value 0.0 }}It has no completed backup.{{ else }}The last one is {{ humanizeDuration $value }} old.{{ end }}
            runbook: docs/disasters.md#backups-are-overdue
