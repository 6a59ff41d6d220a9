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
