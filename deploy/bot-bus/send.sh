#!/bin/sh
# Sends a message on a bot bus, and prints its id. Needs only POSIX tools.
set -eu
LC_ALL=C
export LC_ALL

refuse() {
  printf 'send.sh: %s\n' "$1" >&2
  exit 2
}

# Names and ids go into paths and into JSON as they are.
check() {
  case $2 in
    '' | [.-]* | *..* | *[!A-Za-z0-9_.-]*) refuse "$1 must be letters, digits, \"_\", \"-\" and single dots" ;;
  esac
}

# Byte by byte, because awks disagree on backslashes in gsub, and on a last line with no newline.
escaped() {
  printf '%s' "$1" | od -An -v -tu1 | awk '{
    for (i = 1; i <= NF; i++) {
      byte = $i + 0
      if (byte == 34 || byte == 92) printf "\\%c", byte
      else if (byte == 10) printf "\\n"
      else if (byte < 32 || byte == 127) printf "\\u%04x", byte
      else printf "%c", byte
    }
  }'
}

[ $# -eq 3 ] || [ $# -eq 4 ] || refuse 'usage: send.sh FROM TO CONTENT [REPLY_TO]'
[ -d "${BOT_BUS_ROOT:-}" ] || refuse 'set BOT_BUS_ROOT to the folder that holds sessions/'
check FROM "$1"
check TO "$2"
reply=
if [ -n "${4:-}" ]; then
  check REPLY_TO "$4"
  reply=",\"reply_to\":\"$4\""
fi
content=$(escaped "$3")

ts=$(date +%s%N)
case $ts in
  *[!0-9]*)
    # BSD's date has no %N, and names must sort by time.
    ts=$(perl -MTime::HiRes=gettimeofday -e 'printf "%d%06d000", gettimeofday' 2>/dev/null) ||
      ts=$(date +%s)000000000
    ;;
esac
id=$ts-$$-$(($(od -An -N2 -tu2 /dev/urandom) % 32768))

inbox=$BOT_BUS_ROOT/sessions/$2/inbox
mkdir -p -- "$inbox"
trap 'rm -f -- "$inbox/$id.tmp"' EXIT
printf '{"id":"%s","from":"%s","to":"%s","ts":"%s","content":"%s"%s}\n' \
  "$id" "$1" "$2" "$ts" "$content" "$reply" >"$inbox/$id.tmp"
mv -- "$inbox/$id.tmp" "$inbox/$id.msg"
printf '%s\n' "$id"
