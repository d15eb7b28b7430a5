#!/usr/bin/env bash
# Usage: from_commit.sh BUILD [COMMIT]
# Builds COMMIT, and tests that BUILD resumes its jobs. By default that is the first commit whose
# jobs keep their own runtime.
set -euo pipefail
build=$(realpath "${1:?usage: from_commit.sh BUILD [COMMIT]}")
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
commit=${2:-$(git log --follow --diff-filter=A --format=%H -- coordinator/supervisor/job_runtime.cc)}

source=$(mktemp -d "$build/earlier.XXXXXX")
trap 'rm -rf "$source"' EXIT
git archive "$commit" | tar -x -C "$source"
ln -s "$PWD/.deps" "$source/.deps"
cmake -G Ninja -S "$source" -B "$source/build" >/dev/null
cmake --build "$source/build" --target reprise
REPRISE_EARLIER_BUILD=$source/build python3 -B tests/upgrade/upgrade_test.py "$build" TwoBuilds
