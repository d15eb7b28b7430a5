#!/usr/bin/env bash
# Trains the example on 4 ranks twice, undisturbed and then through faults, and compares the results.
# `make demo` builds what this needs. It fails unless the results are the same.
set -euo pipefail

build=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/build
reprise=$build/bin/reprise
train=("$build/examples/train/train" --steps 200 --weights weights.bin)
if [[ ! -x $reprise || ! -x ${train[0]} ]]; then
  echo "demo: Reprise is not built; run: make demo" >&2
  exit 1
fi

work=$(mktemp -d "${TMPDIR:-/tmp}/reprise-demo.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir "$work/undisturbed" "$work/disturbed" "$work/probe"

heading() { printf '\n== %s\n' "$*"; }

fail() {
  echo "demo: $*" >&2
  exit 1
}

# attempt FOLDER STATUS OPTIONS...: one `reprise run`, whose stdout is also added to FOLDER/stdout.
attempt() {
  local folder=$1 expected=$2 status=0
  shift 2
  echo "\$ reprise run -n 4 $* -- train ${train[*]:1}"
  (cd "$work/$folder" && "$reprise" run -n 4 "$@" -- "${train[@]}" | tee -a stdout) || status=$?
  ((status == expected)) || fail "reprise ended with status $status, not $expected"
}

heading "The reference: nothing intercepted, no faults"
attempt undisturbed 0 --unprotected

# Reprise says so when it cannot take checkpoints, even for a job that does nothing.
probe=$(cd "$work/probe" && "$reprise" run -- true 2>&1) || fail "reprise cannot run: $probe"
obstacle=$(sed -n 's/^reprise: no checkpoints on this machine: //p' <<<"$probe")

faults=(--inject "kernel:rank=1,launch=400")
if [[ -z $obstacle ]]; then
  faults+=(--every 300launches --inject "sticky:rank=2,launch=800"
    --inject "kill:rank=3,launch=1300" --inject "preempt:launch=1700")
  heading "Through a launch cut short, a sticky error, a killed rank and a preemption"
  attempt disturbed 75 "${faults[@]}"
  heading "Status 75 means \"run me again\": the same command resumes the job"
else
  heading "This machine denies CRIU or its namespaces: $obstacle"
  echo "Left out: the sticky error, the killed rank and the preemption, which need checkpoints."
  heading "Through a launch cut short"
fi
attempt disturbed 0 "${faults[@]}"

heading "reprise status"
"$reprise" status --dir "$work/disturbed/reprise-job"

heading "Against the reference"
diff "$work"/{undisturbed,disturbed}/stdout || fail "the output differs"
cmp "$work"/{undisturbed,disturbed}/weights.bin || fail "the final weights differ"
echo "The output and the final weights are the same, bit for bit."
