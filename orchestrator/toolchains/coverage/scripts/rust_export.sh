#!/bin/sh
# Prints LCOV of the given source files for each test binary that ran, and then for the doctests.
tools=$(rustc --print target-libdir)/../bin
made=$(find /tmp/council/rust*/target -type f -newer "$0" -path '*/debug/*' ! -path '*/build/*')
# A test may start one of the project's programs, and a doctest's own binary is gone by now.
programs=$(echo "$made" | grep -E '/debug/[^/.]+$' | sed 's/^/-object=/')
libraries=$(echo "$made" | grep -E '/deps/lib[^/]+\.(rlib|so)$' | sed 's/^/-object=/')
for output in "${0%/*}"/output/rust-*; do
  "$tools/llvm-profdata" merge -failure-mode=all -o "$output/merged" "$output"/*.profraw || continue
  if [ -f "$output/binary" ]; then
    objects="-object=$(cat "$output/binary") $programs"
    printf 'binary:%s\n' "$(cat "$output/target")"
  else
    objects="$libraries $programs"
    printf 'binary:\t\n'
  fi
  "$tools/llvm-cov" export -format=lcov -skip-functions -skip-branches \
    -instr-profile="$output/merged" $objects -sources "$@"
done
