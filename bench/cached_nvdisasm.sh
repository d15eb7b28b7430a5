#!/bin/sh
# Takes nvdisasm's arguments, the cubin last, and runs $CACHED_NVDISASM only if $CACHED_LISTINGS
# does not yet hold what it printed for them. For bench/compiled_ptx.h.
set -eu
if [ "$1" = --version ]; then exec "$CACHED_NVDISASM" "$@"; fi
for cubin; do :; done
key=$({ stat -L -c '%s %Y' "$CACHED_NVDISASM" && echo "$@" && cat "$cubin"; } | sha256sum)
listing=$CACHED_LISTINGS/${key%% *}.sass
if [ ! -e "$listing" ]; then
  trap 'rm -f "$listing.$$"' EXIT
  "$CACHED_NVDISASM" "$@" >"$listing.$$"
  mv "$listing.$$" "$listing"
fi
cat "$listing"
