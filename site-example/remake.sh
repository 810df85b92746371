#!/bin/sh
# Make record/ and report/ again, by replaying the routing prompt's history from the cassette. No request is sent.
set -eu
example=$(cd "$(dirname "$0")" && pwd)
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R "$example/." "$copy"
cd "$copy"
rm -rf .evalstand record report

run() { evalstand run --record record --resume -q "$@"; }

run -e rules -e templates -e clerk -m "First version"
cp history/route-1.txt prompts/route.txt
run -e 'smollm2-*' -m "Describe the teams"
cp history/route-2.txt prompts/route.txt
run -e smollm2-360m -m "One example for each team"
cp "$example/prompts/route.txt" prompts/route.txt
run -e 'smollm2-*' -m "Three examples for each team"

rm record/sources/.gitignore  # the texts of the diffs, which a project does not commit unless it means to
rm -rf record/live "$example/record"
cp -R record "$example/record"
evalstand -C "$example" build --record record --out report
