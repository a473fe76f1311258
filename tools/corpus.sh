#!/usr/bin/env bash
# Runs each test that CORPUS_DIR/tests.tsv lists (columns: folder, results, strict or lenient),
# and fails if any does.
set -euo pipefail

if [[ $# -ne 2 || ! -x $1 || ! -f $2/tests.tsv ]]; then
	echo "usage: $0 BINARY CORPUS_DIR (a folder with a tests.tsv)" >&2
	exit 2
fi
plimsoll=$1 corpus=$2

passed=0 failed=0

while IFS=$'\t' read -r folder _ mode || [[ -n $folder ]]; do
	[[ -n $folder ]] || continue
	flags=(--fail-only --require-tests)
	if [[ $mode == lenient* ]]; then flags+=(--lenient); else flags+=(--strict); fi
	if output=$("$plimsoll" test "${flags[@]}" "$corpus/$folder/kyverno-test.yaml" 2>&1); then
		passed=$((passed + 1))
	else
		failed=$((failed + 1))
		printf '%s\n\n' "$output"
	fi
done < <(tail -n +2 "$corpus/tests.tsv")

echo "corpus: $passed passed, $failed failed"
[[ $failed -eq 0 && $passed -gt 0 ]]
