# For promtool. Each alert has a series that must fire it, and one that must not.
rule_files: [rules.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'restate_operator_crd_missing{crd="bad", pod="a"}', values: 1+0x1500}
      - {series: 'restate_operator_crd_missing{crd="bad", pod="standby"}', values: 1+0x1500}
      - {series: 'restate_operator_crd_missing{crd="brief"}', values: 1+0x3 0+0x1500}
      - {series: 'restate_operator_rights_missing{controller="bad"}', values: 3+0x1500}
      - {series: 'restate_operator_rights_missing{controller="good"}', values: 0+0x1500}
      - {series: 'restate_operator_stalled{name="bad"}', values: 1+0x1500}
      - {series: 'restate_operator_stalled{name="good"}', values: 0+0x1500}
      - {series: 'restate_operator_deletion_phase{name="bad", phase="Overdue"}', values: 1+0x1500}
      - {series: 'restate_operator_deletion_phase{name="good", phase="Draining"}', values: 1+0x1500}
      - {series: 'restate_operator_version_pods_failing{name="bad", state="Draining"}', values: 1+0x1500}
      - {series: 'restate_operator_version_pods_failing{name="good", state="Pending"}', values: 1+0x1500}
      - {series: 'restate_operator_service_taken{name="bad", restate_service="Cart", taken_by="team/b"}', values: 1+0x1500}
      - {series: 'restate_operator_service_taken{name="brief", restate_service="Cart", taken_by="team/b"}', values: 1+0x2}
      - {series: 'restate_operator_suspended{name="bad"}', values: 1+0x1500}
      - {series: 'restate_operator_suspended{name="brief"}', values: 0+0x1400 1+0x100}
      - {series: 'restate_operator_stale_cache_seconds{kind="bad"}', values: 0+60x1500}
      - {series: 'restate_operator_stale_cache_seconds{kind="good"}', values: 2+0x1500}
      - {series: 'restate_operator_restate_reachable{endpoint="bad"}', values: 0+0x1500}
      - {series: 'restate_operator_restate_reachable{endpoint="good"}', values: 1+0x1500}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - {value: 1, labels: '{alertname="RestateOperatorCRDMissing", crd="bad"}'}
          - {value: 1, labels: '{alertname="RestateOperatorRightsMissing", controller="bad"}'}
          - {value: 1, labels: '{alertname="RestateObjectStalled", name="bad"}'}
          - {value: 1, labels: '{alertname="RestateDrainOverdue", name="bad"}'}
          - {value: 1, labels: '{alertname="RestateOldVersionPodsFailing", name="bad"}'}
          - {value: 1, labels: '{alertname="RestateServiceTaken", name="bad", restate_service="Cart", taken_by="team/b"}'}
          - {value: 1, labels: '{alertname="RestateObjectSuspendedForLong", name="bad"}'}
          - {value: 1, labels: '{alertname="RestateOperatorCacheStale", kind="bad"}'}
          - {value: 1, labels: '{alertname="RestateUnreachable", endpoint="bad"}'}
  - interval: 1m
    input_series:
      - {series: 'restate_operator_backup_due_timestamp_seconds{cluster="late", pod="a"}', values: 3600+0x200}
      - {series: 'restate_operator_backup_due_timestamp_seconds{cluster="late", pod="standby"}', values: 3600+0x200}
      - {series: 'restate_operator_backup_last_success_timestamp_seconds{cluster="late", pod="a"}', values: 1800+0x200}
      - {series: 'restate_operator_backup_due_timestamp_seconds{cluster="never"}', values: 3600+0x200}
      - {series: 'restate_operator_backup_due_timestamp_seconds{cluster="good"}', values: 9000+0x200}
      - {series: 'restate_operator_backup_last_success_timestamp_seconds{cluster="good"}', values: 1800+0x200}
      - {series: 'restate_operator_backup_last_success_timestamp_seconds{cluster="unscheduled"}', values: 60+0x200}
    alert_rule_test:
      - {alertname: RestateBackupOverdue, eval_time: 2h, exp_alerts: []}
      - alertname: RestateBackupOverdue
        eval_time: 3h
        exp_alerts:
          - exp_labels: {cluster: late, severity: warning}
            exp_annotations:
              summary: A backup of late was due more than an hour ago. The last one is 2h 30m 0s old.
              runbook: docs/disasters.md#backups-are-overdue
          - exp_labels: {cluster: never, severity: warning}
            exp_annotations:
              summary: A backup of never was due more than an hour ago. It has no completed backup.
              runbook: docs/disasters.md#backups-are-overdue
  - interval: 1m
    input_series:
      - {series: 'restate_operator_ready{kind="RestateDeployment", namespace="a", name="bad"}', values: 0+0x60}
      - {series: 'restate_operator_ready{kind="RestateCluster", name="brief"}', values: 1+0x50 0+0x10}
      - {series: 'restate_operator_ready{kind="RestateDeployment", namespace="a", name="analysed"}', values: 0+0x60}
      - {series: 'restate_operator_rollout_phase{namespace="a", name="analysed", phase="Analyzing"}', values: 1+0x60}
      - {series: 'restate_operator_draining_version_ready_pods{name="a", version="bad"}', values: 0+0x60}
      - {series: 'restate_operator_pending_invocations{name="a", version="bad", state="pinned"}', values: 3+0x60}
      - {series: 'restate_operator_draining_version_ready_pods{name="a", version="idle"}', values: 0+0x60}
      - {series: 'restate_operator_pending_invocations{name="a", version="idle", state="pinned"}', values: 0+0x60}
      - {series: 'restate_operator_draining_version_ready_pods{name="a", version="good"}', values: 1+0x60}
      - {series: 'restate_operator_pending_invocations{name="a", version="good", state="pinned"}', values: 3+0x60}
      - {series: 'kubelet_volume_stats_available_bytes{namespace="bad", persistentvolumeclaim="storage-restate-0"}', values: 10+0x60}
      - {series: 'kubelet_volume_stats_capacity_bytes{namespace="bad", persistentvolumeclaim="storage-restate-0"}', values: 100+0x60}
      - {series: 'kubelet_volume_stats_available_bytes{namespace="good", persistentvolumeclaim="storage-restate-0"}', values: 20+0x60}
      - {series: 'kubelet_volume_stats_capacity_bytes{namespace="good", persistentvolumeclaim="storage-restate-0"}', values: 100+0x60}
      - {series: 'kubelet_volume_stats_available_bytes{namespace="other", persistentvolumeclaim="data"}', values: 1+0x60}
      - {series: 'kubelet_volume_stats_capacity_bytes{namespace="other", persistentvolumeclaim="data"}', values: 100+0x60}
    promql_expr_test:
      - expr: sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {value: 1, labels: '{alertname="RestateObjectNotReady", kind="RestateDeployment", namespace="a", name="bad"}'}
          - {value: 1, labels: '{alertname="RestateDrainingVersionHasNoPods", name="a", version="bad"}'}
          - {value: 1, labels: '{alertname="RestateVolumeNearlyFull", namespace="bad", persistentvolumeclaim="storage-restate-0"}'}
  - interval: 1m
    input_series:
      - {series: 'restate_failure_detector_nodes_total{restate_cluster="good", pod="0", state="alive"}', values: 3+0x1500}
      - {series: 'restate_failure_detector_nodes_total{restate_cluster="good", pod="0", state="dead"}', values: 0+0x1500}
      - {series: 'restate_num_partitions{restate_cluster="good", pod="0"}', values: 4+0x1500}
      - {series: 'restate_num_active_partition_leaders{restate_cluster="good", pod="0"}', values: 4+0x1500}
      - {series: 'restate_failure_detector_nodes_total{restate_cluster="one-down", pod="0", state="alive"}', values: 2+0x1500}
      - {series: 'restate_failure_detector_nodes_total{restate_cluster="one-down", pod="0", state="dead"}', values: 1+0x1500}
      - {series: 'restate_num_partitions{restate_cluster="one-down", pod="0"}', values: 4+0x1500}
      - {series: 'restate_num_active_partition_leaders{restate_cluster="one-down", pod="0"}', values: 4+0x1500}
      - {series: 'restate_failure_detector_nodes_total{restate_cluster="two-down", pod="0", state="alive"}', values: 1+0x1500}
      - {series: 'restate_failure_detector_nodes_total{restate_cluster="two-down", pod="0", state="dead"}', values: 2+0x1500}
      - {series: 'restate_num_partitions{restate_cluster="two-down", pod="0"}', values: 4+0x1500}
      - {series: 'restate_num_active_partition_leaders{restate_cluster="two-down", pod="0"}', values: 1+0x1500}
      - {series: 'up{restate_cluster="only-node"}', values: 1+0x30 0+0x30}
      - {series: 'up{restate_cluster="pending"}', values: 1+0x40}
      - {series: 'restate_operator_ready{kind="RestateCluster", name="pending"}', values: 1+0x40 0+0x20}
      - {series: 'up{restate_cluster="deleted"}', values: 1+0x40}
      - {series: 'up{restate_cluster="not-admitted"}', values: 0+0x60}
      - {series: 'up{job="other"}', values: 1+0x30 0+0x30}
      - {series: 'restate_partition_applied_lsn_lag{restate_cluster="good", pod="0"}', values: 50+0x60}
      - {series: 'restate_partition_applied_lsn_lag{restate_cluster="one-down", pod="0"}', values: 20000+0x60}
      - {series: 'restate_partition_snapshot_age_seconds{restate_cluster="good"}', values: 90000+60x60}
      - {series: 'restate_bifrost_sequencer_committed_records_total{restate_cluster="good"}', values: 0+1x60}
      - {series: 'restate_partition_snapshot_age_seconds{restate_cluster="one-down"}', values: 90000+60x60}
      - {series: 'restate_bifrost_sequencer_committed_records_total{restate_cluster="one-down"}', values: 0+1000x60}
    promql_expr_test:
      - expr: sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {value: 1, labels: '{alertname="RestateNodeDown", restate_cluster="one-down"}'}
          - {value: 1, labels: '{alertname="RestateNodeDown", restate_cluster="two-down"}'}
          - {value: 1, labels: '{alertname="RestateNodeDown", restate_cluster="only-node"}'}
          - {value: 1, labels: '{alertname="RestateClusterDown", restate_cluster="pending"}'}
          - {value: 1, labels: '{alertname="RestateQuorumLost", restate_cluster="two-down"}'}
          - {value: 1, labels: '{alertname="RestatePartitionHasNoLeader", restate_cluster="two-down"}'}
          - {value: 1, labels: '{alertname="RestateReplicaLags", restate_cluster="one-down", pod="0"}'}
          - {value: 1, labels: '{alertname="RestateSnapshotsOld", restate_cluster="one-down"}'}
