#!/bin/sh
# Waits until the operator has told this pod its zone. The arguments are the location's file and the data folder.
#
# Restate remembers the zone of a node that has data. So that one starts after 30 s, even while the operator is down.
waited=0
until [ -s "$1" ]; do
  if [ "$waited" -ge 150 ] && ls "$2"/*/.cluster-marker >/dev/null 2>&1; then
    exit 0
  fi
  [ "$waited" -gt 0 ] || echo "Waiting for the operator to annotate this pod with its zone"
  waited=$((waited + 1))
  sleep 0.2
done
