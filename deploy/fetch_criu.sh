#!/usr/bin/env bash
# Makes a private CRIU in FOLDER, to be run as FOLDER/criu: the program, its own loader and libraries,
# their licences, and SOURCES, which names the packages. It needs no root and leaves the system as it
# is. On Debian the packages are those of Debian 13, from the mirror that apt already uses: Debian
# 12's CRIU does not start on recent kernels.
#
# It is installed as libexec/reprise/fetch-criu, and there FOLDER is by default where Reprise looks.
set -euo pipefail
umask 022

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# The fields are apt's, not the shell's.
# shellcheck disable=SC2016
debian_mirror() {
  apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
    awk -v suite="$(. /etc/os-release && echo "$VERSION_CODENAME")" \
      '!found && ($2 == suite || $2 ~ /^(old)*stable$/) && $1 ~ /debian(\.list)?\/$/ {
         print $1; found = 1
       }'
}

# Into $work/cache/archives. With an empty status file apt believes that nothing is installed, and
# fetches every library.
download() {
  local mirror apt=(
    apt-get -qq -o Dir::State::lists="$work/lists" -o Dir::State::status="$work/status"
    -o Dir::State::extended_states="$work/extended_states" -o Dir::Cache="$work/cache"
    -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3
    -o Acquire::Languages=none
  )
  mkdir -p "$work"/{lists/partial,cache/archives/partial}
  touch "$work/status"
  mirror=$(debian_mirror)
  if [[ -n $mirror ]]; then
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" \
      >"$work/sources.list"
    apt+=(-o Dir::Etc::sourcelist="$work/sources.list" -o Dir::Etc::sourceparts=-)
  fi
  "${apt[@]}" update && "${apt[@]}" install -y --download-only --no-install-recommends criu
}

# Copies from the current folder what `program` loads, and lists it in $work/kept.
keep_what_runs() {
  local file
  {
    printf '%s\n' "$loader" "$program"
    "./$loader" --library-path "$libraries:usr/${libraries#usr/}" --list "$program" |
      sed -n 's|.* => \([^/][^ ]*\) (0x.*|\1|p'
  } | sed 's|^\./||' | sort -u >"$work/kept"
  while read -r file; do
    install -D "$file" "$made/$file"
  done <"$work/kept"
}

# The fields are dpkg's, not the shell's.
# shellcheck disable=SC2016
keep_licences() {
  local archive package text
  echo "These files are unchanged from the packages below. Each is under the licences in"
  echo "usr/share/doc/PACKAGE/copyright. \`apt-get source SOURCE=VERSION\` gets its source code, and"
  echo "snapshot.debian.org keeps the versions that Debian's mirrors have dropped."
  printf '\nPACKAGE=VERSION SOURCE=VERSION\n'
  for archive in "$work"/cache/archives/*.deb; do
    grep -qxFf <(sed 's|^|./|' "$work/kept") "$archive.files" || continue
    package=$(dpkg-deb --field "$archive" Package)
    install -D -m 644 "usr/share/doc/$package/copyright" "$made/usr/share/doc/$package/copyright"
    dpkg-deb --show --showformat '${Package}=${Version} ${source:Package}=${source:Version}\n' \
      "$archive"
  done
  # Debian's notices leave the common licences to the system, which may not be Debian.
  for text in /usr/share/common-licenses/*; do
    if grep -rqF "$text" "$made/usr/share/doc"; then install -D -m 644 "$text" "$made$text"; fi
  done
}

write_wrapper() {
  cat >"$made/criu" <<END
#!/bin/sh
root=\${0%/*}
exec "\$root/$loader" --library-path "\$root/$libraries:\$root/usr/${libraries#usr/}" \\
  "\$root/$program" "\$@"
END
  chmod +x "$made/criu"
}

here=$(dirname "$(realpath "$0")")
[[ $# == 0 && -e $here/reprise-init ]] && set -- "$here/criu"
[[ $# == 1 && $1 != -* ]] || fail "usage: ${0##*/} FOLDER"
folder=$(realpath -m "$1")
[[ ! -e $folder || -z $(ls -A "$folder") || (-f $folder/criu && -d $folder/usr) ]] ||
  fail "$folder holds something else than a private CRIU; name a new folder"
command -v apt-get >/dev/null ||
  fail "this system has no apt; install CRIU 4.1 or later, and name it in REPRISE_CRIU"

work=$(mktemp -d)
made=$folder.partial.$$
trap 'rm -rf "$work" "$made"' EXIT
mkdir -p "$made" ||
  fail "run this as the owner of ${folder%/*}, or name another FOLDER and set REPRISE_CRIU=FOLDER/criu"
download || fail "apt cannot fetch CRIU; run \`apt-get update\` as root, and check the network"
for archive in "$work"/cache/archives/*.deb; do
  dpkg-deb --vextract "$archive" "$made/all" >"$archive.files"
done

cd "$made/all"
loader=$(find . -type f -name 'ld-linux*.so.*' -printf %P -quit)
program=$(find . -type f -name criu -path '*bin/*' -printf %P -quit)
libraries=$(dirname "$loader")
keep_what_runs
keep_licences >"$made/SOURCES"
write_wrapper
cd /
rm -rf "$made/all"
"$made/criu" --version >&2
rm -rf "$folder"
mv "$made" "$folder"
