#!/usr/bin/env bash
# Installs what building and testing Reprise needs, on Debian 12 or 13 and, untested, on Ubuntu.
# Missing system packages take root or sudo. Everything else goes into .deps/ in the checkout.
# Safe to run again, and quick when nothing is missing. With --product it leaves out what only lint
# and the running of tests need.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
deps=$(dirname "$here")/.deps

packages=(
  g++ make cmake ninja-build ccache pkg-config git python3 python3-venv dpkg-dev file
  libopenmpi-dev openmpi-bin capnproto libcapnp-dev librocksdb-dev
  libcli11-dev libfmt-dev libspdlog-dev nlohmann-json3-dev libxxhash-dev libzstd-dev liblz4-dev
  libeigen3-dev libelf-dev libgtest-dev libgmock-dev
)
packages_for_tests=(
  patchelf clang-tidy-19 clang-format-19 shellcheck chromium fonts-dejavu-core
  iproute2 munge slurm-client slurmctld slurmd man-db bash-completion zsh fish
)
linters=(ruff==0.14.0 mypy==1.18.2)
# nvcc does not pin the packages it needs, and a newer NVVM writes PTX that its ptxas rejects.
toolkit=(
  nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-crt==13.0.88
  nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 nvidia-cuda-nvrtc==13.0.88
)
# A toolkit's own may be too old for the libraries that a job brings.
disassembler=nvidia-cuda-nvdisasm==13.2.86
# What a toolkit may lack, by one of its headers.
declare -A extras=(
  [nccl.h]=nvidia-nccl-cu13==2.28.9
  [cupti.h]=nvidia-cuda-cupti==13.0.85
  [nvtx3/nvToolsExt.h]=nvidia-nvtx==13.0.85
)

say() { echo "setup: $*" >&2; }

install_packages() {
  local installed missing=() package as_root=()
  if ! command -v dpkg-query >/dev/null; then
    say "this system has no apt; make sure that it has the equivalents of: ${packages[*]}"
    return
  fi
  installed=$(dpkg-query -W -f '${Package} ${db:Status-Status}\n' "${packages[@]}" 2>/dev/null || :)
  for package in "${packages[@]}"; do
    grep -qxF "$package installed" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      say "packages are missing and there is no sudo; as root, run: apt-get install ${missing[*]}"
      exit 1
    fi
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq || say "some package lists are out of date; going on"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
  # The tests start daemons of their own, and this machine is not to become a cluster.
  for package in "${missing[@]}"; do
    [[ $package =~ ^(munge|slurmctld|slurmd)$ && -d /run/systemd/system ]] || continue
    "${as_root[@]}" systemctl disable --now --quiet "$package" || say "cannot turn $package off"
  done
}

pip_install() {
  "$deps/venv/bin/python" -m pip --version >/dev/null 2>&1 || python3 -m venv --clear "$deps/venv"
  "$deps/venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

install_linters() {
  local stamp=$deps/venv/installed
  [[ -x $deps/venv/bin/python && -f $stamp && $(<"$stamp") == "${linters[*]}" ]] && return
  say "installing ${linters[*]}"
  pip_install "${linters[@]}"
  echo "${linters[*]}" >"$stamp"
}

# Merges NVIDIA's wheels into .deps/cuda, laid out as a toolkit. The arguments are the file that
# shows the wheels are there, and then the wheels.
install_wheels() {
  local proof=$1 wheels=$deps/wheels library
  shift
  say "installing $*"
  rm -rf "$wheels"
  pip_install --no-deps --no-compile --target "$wheels" "$@"
  mkdir -p "$wheels/cuda"
  cp -al "$wheels"/nvidia/*/* "$wheels/cuda/"
  for library in "$wheels"/cuda/lib/lib*.so.*; do
    [[ -e $library ]] || continue
    ln -sf "${library##*/}" "${library%.so.*}.so"
  done
  # The proof goes last, so that an interrupted run starts again.
  mv "$wheels/cuda/$proof" "$wheels/proof"
  mkdir -p "$deps/cuda"
  cp -alf "$wheels"/cuda/* "$deps/cuda/"
  mv "$wheels/proof" "$deps/cuda/$proof"
  rm -rf "$wheels"
}

# Looks where cmake/dependencies.cmake does, in the same order.
install_cuda() {
  local nvcc nvcc_dir header prefix
  nvcc=$(PATH=$deps/cuda/bin:$PATH:/usr/local/cuda/bin command -v nvcc || :)
  if [[ -z $nvcc || $("$nvcc" --version) != *"release 13."* ]]; then
    install_wheels bin/nvcc "${toolkit[@]}"
    nvcc=$deps/cuda/bin/nvcc
  fi
  nvcc_dir=$("$nvcc" --dryrun -E -x cu /dev/null 2>&1 | sed -n 's/.* _HERE_=//p')
  for header in "${!extras[@]}"; do
    for prefix in "$nvcc_dir/.." "$deps/cuda" /usr/local /usr; do
      [[ -f $prefix/include/$header ]] && continue 2
    done
    install_wheels "include/$header" "${extras[$header]}"
  done
  [[ -x $deps/cuda/bin/nvdisasm ]] || install_wheels bin/nvdisasm "$disassembler"
}

install_criu() {
  [[ -f $deps/criu/SOURCES ]] && return
  # Only root can run this check; for other users the private copy is the safe choice.
  PATH=$PATH:/usr/sbin:/sbin criu check >/dev/null 2>&1 && return
  say "fetching a private CRIU"
  "$here/fetch_criu.sh" "$deps/criu" ||
    say "warning: no CRIU, for the reason above, so jobs cannot be checkpointed;" \
      "install CRIU 4.1 or later, and name it in REPRISE_CRIU if it is not on the PATH"
}

case $* in
  "") packages+=("${packages_for_tests[@]}") ;;
  --product) ;;
  *) say "usage: setup.sh [--product]"; exit 2 ;;
esac

mkdir -p "$deps"
exec 9>"$deps/lock"
flock --timeout 1800 9 || { say "another set-up has held $deps/lock for 30 minutes"; exit 1; }
install_packages
install_criu
[[ $* == --product ]] || install_linters
install_cuda
