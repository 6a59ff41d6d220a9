#!/bin/sh
# Shows that this pod can use the cluster's blobs. The operator sets EXPECTED_CLIENT_ID, CONTAINER_URL, BLOB_PREFIX and
# TRY_FOR_SECONDS, and the webhook of AKS sets the variables that begin with AZURE. The last line printed goes to status.

fail() {
  echo "$1"
  exit 1
}

command -v curl >/dev/null || fail "The image has no curl. Give the operator an --azure-canary-image that has it"
[ "${AZURE_CLIENT_ID:-}" = "$EXPECTED_CLIENT_ID" ] ||
  fail "AZURE_CLIENT_ID is '${AZURE_CLIENT_ID:-}', and not $EXPECTED_CLIENT_ID. Turn on workload identity for the AKS cluster"

sign_in() {
  reply=$(curl --silent --max-time 15 \
    --data grant_type=client_credentials \
    --data-urlencode "client_id=$AZURE_CLIENT_ID" \
    --data-urlencode scope=https://storage.azure.com/.default \
    --data-urlencode client_assertion_type=urn:ietf:params:oauth:client-assertion-type:jwt-bearer \
    --data-urlencode "client_assertion@$AZURE_FEDERATED_TOKEN_FILE" \
    "$AZURE_AUTHORITY_HOST$AZURE_TENANT_ID/oauth2/v2.0/token")
  token=$(echo "$reply" | sed -n 's/.*"access_token" *: *"\([^"]*\)".*/\1/p')
  [ -n "$token" ] && return
  code=$(echo "$reply" | grep -o 'AADSTS[0-9]*' | head -n 1)
  problem="Microsoft Entra ID gave no token: ${code:-no answer}"
  return 1
}

# expect STATUS DOING CURL_ARGUMENTS calls the storage. The token goes through a pipe, so that no process list shows it.
expect() {
  wanted=$1 doing=$2
  shift 2
  status=$(echo "Authorization: Bearer $token" | curl --silent --max-time 15 --output /dev/null --write-out '%{http_code}' \
    --header @- --header 'x-ms-version: 2023-11-03' "$@")
  [ "$status" = "$wanted" ] && return
  [ "$status" = 000 ] && status="no answer"
  problem="$doing in $CONTAINER_URL gave $status"
  return 1
}

blob=$CONTAINER_URL/$BLOB_PREFIX.restate-canary-$$
end=$(($(date +%s) + TRY_FOR_SECONDS))
until
  sign_in &&
    expect 200 "Listing $BLOB_PREFIX" --get --data 'restype=container&comp=list&maxresults=1' \
      --data-urlencode "prefix=$BLOB_PREFIX" "$CONTAINER_URL" &&
    expect 201 "Writing a blob" --request PUT --header 'x-ms-blob-type: BlockBlob' --data-binary canary "$blob" &&
    expect 202 "Deleting a blob" --request DELETE "$blob"
do
  [ "$(date +%s)" -lt "$end" ] || fail "$problem"
  echo "$problem. Trying again in 10 s"
  sleep 10
done
