#!/usr/bin/env bash
# Usage: fetch_criu.sh PREFIX
# Unpacks a CRIU with all its libraries into PREFIX, to be run as PREFIX/criu. It needs no root and
# leaves the system as it is. On Debian the packages are those of Debian 13, from the mirror that
# apt already uses: Debian 12's CRIU does not start on recent kernels.
set -euo pipefail

prefix=${1:?usage: fetch_criu.sh PREFIX}
work=$prefix.partial
trap 'rm -rf "$work"' EXIT
rm -rf "$work"
mkdir -p "$work"/{lists/partial,cache/archives/partial,root}
touch "$work/status"

# The fields are apt's, not the shell's.
# shellcheck disable=SC2016
debian_mirror() {
  apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
    awk -v suite="$(. /etc/os-release && echo "$VERSION_CODENAME")" \
      '!found && ($2 == suite || $2 ~ /^(old)*stable$/) && $1 ~ /debian(\.list)?\/$/ {
         print $1; found = 1
       }'
}

# With an empty status file apt believes that nothing is installed, and fetches every library.
apt=(
  apt-get -qq -o Dir::State::lists="$work/lists" -o Dir::State::status="$work/status"
  -o Dir::State::extended_states="$work/extended_states" -o Dir::Cache="$work/cache"
  -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3
  -o Acquire::Languages=none
)
mirror=$(debian_mirror)
if [[ -n $mirror ]]; then
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" \
    >"$work/sources.list"
  apt+=(-o Dir::Etc::sourcelist="$work/sources.list" -o Dir::Etc::sourceparts=-)
fi
"${apt[@]}" update
"${apt[@]}" install -y --download-only --no-install-recommends criu
for package in "$work"/cache/archives/*.deb; do
  dpkg-deb --extract "$package" "$work/root"
done

cd "$work/root"
loader=$(find . -type f -name 'ld-linux*.so.*' -print -quit)
program=$(find . -type f -name criu -path '*bin/*' -print -quit)
libraries=$(dirname "${loader#./}")
cat >criu <<END
#!/bin/sh
root=\${0%/*}
exec "\$root/${loader#./}" --library-path "\$root/$libraries:\$root/usr/${libraries#usr/}" \\
  "\$root/${program#./}" "\$@"
END
chmod +x criu
./criu --version >&2
rm -rf "$prefix"
mv "$work/root" "$prefix"
