#!/bin/sh
# Sends and reads mail with curl and jq. It needs only POSTRIDER_TOKEN.
#   mail.sh send TO TEXT [FILE]
#   mail.sh read      waits up to 20 s, prints each message as a line of JSON, and saves its files here
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A token is "prt_" and JSON in base64url. It says where the hub is, and holds the hub's CA.
hub=$(jq -n 'env.POSTRIDER_TOKEN | ltrimstr("prt_") | gsub("\\s"; "") | gsub("-"; "+") | gsub("_"; "/")
  | @base64d | fromjson | del(.secret)')
about() { printf %s "$hub" | jq -r "$1"; }
base=$(about '.url // (if .pin.plain then "http://" else "https://" end) + .address')
# A reverse proxy shows a certificate of its own.
about 'select(.url | not) | .pin.ca[] | "-----BEGIN CERTIFICATE-----", scan(".{1,64}"), "-----END CERTIFICATE-----"' >"$scratch/ca.pem"
# In a file, since other users can read a command line.
printf 'authorization: Bearer %s\n' "$POSTRIDER_TOKEN" >"$scratch/headers"

export no_proxy="${no_proxy:-${NO_PROXY:-}}"
[ "$no_proxy" = '*' ] || no_proxy=localhost,127.0.0.1,::1,$no_proxy

# request SERVICE/METHOD [CURL_FLAG]... leaves the answer in $scratch/answer.
request() {
  url=$base/postrider.v1.$1
  shift
  [ ! -s "$scratch/ca.pem" ] || set -- --cacert "$scratch/ca.pem" "$@"
  curl --silent --show-error --fail-with-body --retry 3 --retry-connrefused --header "@$scratch/headers" \
    --output "$scratch/answer" "$@" "$url" && return
  [ ! -f "$scratch/answer" ] || cat "$scratch/answer" >&2
  return 1
}
call() { request "$1" --header 'content-type: application/json' --data-binary @-; }

case ${1:-}:$# in
send:3 | send:4)
  files='[]'
  if [ $# = 4 ]; then
    name=$(jq -rn --arg name "${4##*/}" '$name | @uri')
    request "AttachmentService/Upload?name=$name" --request POST --globoff --upload-file "$4"
    files=$(jq '[.attachment]' "$scratch/answer")
  fi
  # With a key, a call that is repeated sends one message.
  key=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
  jq -n --arg to "$2" --arg body "$3" --arg key "$key" --argjson files "$files" \
    '{to: [$to], body: $body, attachments: $files, idempotencyKey: $key}' | call MailService/Send
  jq -r .id "$scratch/answer"
  ;;
read:1)
  echo '{"waitMs": 20000}' | call MailService/Fetch
  mv "$scratch/answer" "$scratch/mail"
  # Under their ids, so that a sender's file never replaces one of yours.
  for id in $(jq -r '.messages[].attachments[].id' "$scratch/mail"); do
    request "AttachmentService/Download?id=$id"
    mv "$scratch/answer" "./$id"
  done
  jq -c '.messages[]' "$scratch/mail"
  # Last, since the hub gives a message again until it is acknowledged.
  jq '{ids: [.messages[].id]}' "$scratch/mail" | call MailService/Acknowledge
  ;;
*)
  echo 'usage: mail.sh send TO TEXT [FILE] | mail.sh read' >&2
  exit 2
  ;;
esac
