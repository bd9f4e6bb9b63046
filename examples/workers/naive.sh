#!/bin/sh
# Retries until it hears a success. Needs curl and jq. Run: irrevon-bench check --tier c2 -- sh naive.sh
read -r delivery
field() { printf '%s' "$delivery" | jq -cr "$1"; }

if field .body | curl -sf -o /dev/null --json @- "$(field .url)"; then outcome=done; else outcome=retry; fi
printf '{"outcome": "%s"}\n' "$outcome"
