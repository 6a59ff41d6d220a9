#!/bin/sh
# Shows that NetworkPolicies hold this pod back. The arguments are an address, a port there that a policy opens, and
# one that none opens.
address=$1 open=$2 closed=$3

reaches() {
  # shellcheck disable=SC2016 # The inner shell expands them.
  timeout 2 bash -c 'exec 3<>"/dev/tcp/$0/$1"' "$address" "$1" 2>/dev/null
}

must_not_reach() {
  if reaches "$closed"; then
    echo "A pod with the nodes' labels has reached $address:$closed, which the operator's NetworkPolicies forbid"
    exit 1
  fi
}

# Some networks enforce a policy only a while after a pod has started. A node would make calls in that time.
must_not_reach
tries=0
until reaches "$open"; do
  tries=$((tries + 1))
  if [ "$tries" -ge 20 ]; then
    echo "The probe cannot reach $address:$open either, which a NetworkPolicy allows, so it shows nothing"
    exit 2
  fi
  sleep 1
done
must_not_reach
