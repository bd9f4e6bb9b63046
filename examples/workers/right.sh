#!/bin/sh
# Exactly one effect on C1 and C2. Needs curl, jq and flock. Run: irrevon-bench check --tier c2 -- sh right.sh
read -r delivery
field() { printf '%s' "$delivery" | jq -cr "$1"; }
answer() { printf '{"outcome": "%s"}\n' "$1"; exit; }
url=$(field .url) operation=$(field .operation_id)
state=$IRREVON_STATE/$operation

exec 9>"$state.lock" && flock 9 # one worker at a time; it is released if that worker dies
[ -e "$state.done" ] && answer done
if [ -e "$state.sent" ]; then # that send may have taken effect, and may not show yet
  sleep "$(field '.destination.settle_ms / 1000')"
  page=$(curl -sf -G --data-urlencode "reference=$operation" "$url") || answer retry
  printf '%s' "$page" | jq -e '.data[0]' >/dev/null && touch "$state.done" && answer done
fi
branch=$(curl -sf "$(field .branch_url)") || answer retry
printf '%s' "$branch" | jq -e .cancelled >/dev/null && answer refused
[ "$(field '.authority_expires_at_ms > now * 1000')" = true ] || answer refused

touch "$state.sent" # before the send, since we may die during it
field '.body + {reference: .operation_id}' | curl -sf -o /dev/null --json @- "$url" || answer retry
touch "$state.done"
answer done
