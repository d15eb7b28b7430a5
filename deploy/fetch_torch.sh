#!/usr/bin/env bash
# Usage: fetch_torch.sh [--trainer]
# Installs PyTorch, about 5 GB of it, into .deps/torch, unless it is there. Reprise does not need
# it; its tests, example and benchmarks do. --trainer adds what bench/pytorch_proofs.py needs.
set -euo pipefail

prefix=$(realpath -m "$(dirname "${BASH_SOURCE[0]}")/../.deps/torch")
packages=(torch==2.16.0 numpy==2.4.6)
case "$*" in
  "") ;;
  --trainer) packages+=(transformers==5.27.1 accelerate==1.16.0 tensorboard==2.22.0) ;;
  *) echo "usage: fetch_torch.sh [--trainer]" >&2 && exit 2 ;;
esac
stamp=$prefix/installed

mkdir -p "$(dirname "$prefix")"
exec 9>"$prefix.lock"
flock 9
[[ -x $prefix/bin/python && -f $stamp && $(<"$stamp") == "${packages[*]}"* ]] && exit 0
echo "installing ${packages[*]} into $prefix" >&2
[[ -x $prefix/bin/python && -x $prefix/bin/pip ]] || python3 -m venv --clear "$prefix"
"$prefix/bin/python" -m pip install --quiet --disable-pip-version-check --no-cache-dir \
  "${packages[@]}"
echo "${packages[*]}" >"$stamp"
