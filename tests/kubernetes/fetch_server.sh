#!/usr/bin/env bash
# Usage: fetch_server.sh PREFIX
# Installs etcd and kube-apiserver from conda-forge into PREFIX/bin, unless they are there.
# Exits 77 if that takes a micromamba that this machine lacks.
set -euo pipefail

prefix=${1:?usage: fetch_server.sh PREFIX}
packages=(etcd=3.4.16 kubernetes-server=1.34.3)
stamp=$prefix/installed

mkdir -p "$(dirname "$prefix")"
exec 9>"$prefix.lock"
flock 9
[[ -f $stamp && $(<"$stamp") == "${packages[*]}" ]] && exit 0
if ! command -v micromamba >/dev/null; then
  echo "there is no micromamba on the PATH to install ${packages[*]}" >&2
  exit 77
fi
echo "installing ${packages[*]} into $prefix" >&2
rm -rf "$prefix"
micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
  "${packages[@]}"
echo "${packages[*]}" >"$stamp"
