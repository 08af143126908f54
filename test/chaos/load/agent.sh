#!/bin/sh
# What a profile starts: agent.sh HISTORY. Its prompt is its name in the history.
read -r name
printf '{"type":"started","agent":"%s","pid":%s}\n' "$name" $$ >>"$1"
echo "$name"
sleep $((POSTRIDER_TASK_ID % 4))
