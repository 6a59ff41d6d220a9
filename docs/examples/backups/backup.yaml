apiVersion: operator.restate.dev/v1alpha1
kind: RestateBackup
metadata:
  name: before-upgrade
spec:
  cluster: prod
  # Several nodes are stopped until their snapshots are cut, so they need this limit. One node does not.
  maxDowntime: 2m
  # Without this, the storage's default class is used.
  volumeSnapshotClassName: fast
