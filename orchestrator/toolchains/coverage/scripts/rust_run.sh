#!/bin/sh
# Cargo starts each test binary through this, followed by the gate's usual runner.
[ -z "$COUNCIL_STOP" ] || [ ! -e "$COUNCIL_STOP" ] || exit 0
for binary; do
  [ ! -f "$binary.d" ] || break
done
if [ "$LLVM_PROFILE_FILE" != /dev/null ] && [ -f "$binary.d" ]; then
  output=$(mktemp -d "${0%/*}/output/rust-XXXXXX")
  export LLVM_PROFILE_FILE=$output/%m.profraw
  echo "$binary" >"$output/binary"
  # The first file that a binary depends on is the root of its target.
  printf '%s\t%s\n' "$CARGO_MANIFEST_DIR" "$(sed -n '1s/^[^:]*: \([^ ]*\).*/\1/p' "$binary.d")" >"$output/target"
fi
"$@" && exit
status=$?
[ -z "$COUNCIL_STOP" ] || : >"$COUNCIL_STOP"
exit $status
