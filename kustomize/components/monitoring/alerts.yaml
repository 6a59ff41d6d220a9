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
        - alert: RestateObjectNotReady
          # A stall and a deletion have alerts of their own, and the spec asks for the other waits.
          expr: >-
            max by (kind, namespace, name) (restate_operator_ready) == 0
            unless on (kind, namespace, name) (restate_operator_stalled == 1 or restate_operator_suspended == 1)
            unless on (namespace, name) restate_operator_deletion_phase
            unless on (namespace, name) restate_operator_rollout_phase{phase=~"Analyzing|AwaitingApproval"}
          for: 30m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.kind }} {{ $labels.name }} has not been ready for half an hour."
            runbook: docs/monitoring.md#an-object-is-not-ready
        - alert: RestateDrainingVersionHasNoPods
          expr: >-
            max by (namespace, name, version) (restate_operator_draining_version_ready_pods) == 0
            and on (namespace, name, version) restate_operator_pending_invocations > 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "The draining version {{ $labels.version }} has unfinished invocations, and no pod to run them."
            runbook: docs/monitoring.md#a-draining-version-has-no-pods
    - name: restate-nodes
      rules:
        - alert: RestateNodeDown
          # A cluster that has never been scraped is behind its NetworkPolicy, and is not down.
          expr: >-
            max by (restate_cluster) (restate_failure_detector_nodes_total{state="dead", restate_cluster!=""}) > 0
            or (
            count by (restate_cluster) (up{restate_cluster!=""} == 0)
            and max by (restate_cluster) (max_over_time(up{restate_cluster!=""}[1d])) == 1
            )
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "The cluster {{ $labels.restate_cluster }} has a node that is down."
            runbook: docs/monitoring.md#a-node-is-down
        - alert: RestateClusterDown
          # The other alerts need a node that answers. The operator tells an outage from a deletion.
          expr: >-
            max by (restate_cluster) (max_over_time(up{restate_cluster!=""}[1d])) == 1
            unless max by (restate_cluster) (up) == 1
            and on (restate_cluster)
            label_replace(restate_operator_ready{kind="RestateCluster"} == 0, "restate_cluster", "$1", "name", "(.*)")
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: "No node of the cluster {{ $labels.restate_cluster }} is up."
            runbook: docs/monitoring.md#a-cluster-is-down
        - alert: RestateQuorumLost
          expr: >-
            2 * max by (restate_cluster) (restate_failure_detector_nodes_total{state="alive", restate_cluster!=""})
            <= max by (restate_cluster) (sum without (state) (restate_failure_detector_nodes_total))
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: "No node of the cluster {{ $labels.restate_cluster }} sees a majority of the nodes alive."
            runbook: docs/monitoring.md#the-quorum-is-lost
        - alert: RestatePartitionHasNoLeader
          expr: >-
            max by (restate_cluster) (restate_num_partitions{restate_cluster!=""})
            - sum by (restate_cluster) (restate_num_active_partition_leaders) > 0
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: "The cluster {{ $labels.restate_cluster }} has a partition without a leader."
            runbook: docs/monitoring.md#a-partition-has-no-leader
        - alert: RestateReplicaLags
          expr: max by (restate_cluster, pod) (restate_partition_applied_lsn_lag{restate_cluster!=""}) > 10000
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: "A partition on {{ $labels.pod }} of the cluster {{ $labels.restate_cluster }} is far behind its log."
            runbook: docs/monitoring.md#a-replica-lags
        - alert: RestateSnapshotsOld
          # A partition without new records needs no snapshot.
          expr: >-
            max by (restate_cluster) (restate_partition_snapshot_age_seconds{restate_cluster!=""}) > 86400
            and sum by (restate_cluster) (increase(restate_bifrost_sequencer_committed_records_total[1d]))
            > 1000 * max by (restate_cluster) (restate_num_partitions)
          for: 30m
          labels:
            severity: warning
          annotations:
            summary: "The cluster {{ $labels.restate_cluster }} has a partition whose last snapshot is over a day old."
            runbook: docs/monitoring.md#snapshots-are-old
        - alert: RestateVolumeNearlyFull
          expr: >-
            min by (namespace, persistentvolumeclaim) (
            kubelet_volume_stats_available_bytes{persistentvolumeclaim=~"storage-restate-[0-9]+"}
            / kubelet_volume_stats_capacity_bytes
            ) < 0.15
          for: 10m
          labels:
            severity: critical
          annotations:
            summary: "The volume {{ $labels.persistentvolumeclaim }} of the cluster {{ $labels.namespace }} is over 85% full."
            runbook: docs/monitoring.md#a-volume-is-nearly-full
