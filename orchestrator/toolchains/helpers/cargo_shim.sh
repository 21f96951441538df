#!/bin/sh
# Stands in for cargo in the gate. Whoever runs `cargo test`, it goes on after a failure, names each
# test, and leaves its whole output and its status in a new folder of $COUNCIL_REPORTS.
PATH=$(printf %s "$PATH" | tr : '\n' | grep -vxF "${0%/*}" | paste -sd :)
runs_tests=
for word; do
  case $runs_tests:$word in
    :test | :t) runs_tests=yes ;;
    yes:--no-run | yes:--list | yes:--help | yes:-h | yes:--message-format*) exec cargo "$@" ;;
    yes:* | :-* | :+*) ;;
    *) break ;;
  esac
done
[ -n "$runs_tests" ] && [ -d "$COUNCIL_REPORTS" ] || exec cargo "$@"

part=
for word; do
  shift
  case $part:$word in
    :test | :t) part=cargo && set -- "$@" test --no-fail-fast ;;
    cargo:--) part=binary && set -- "$@" -- ;;
    cargo:--no-fail-fast | *:-q | *:--quiet | *:-v | *:-vv | *:--verbose) ;;
    *) set -- "$@" "$word" ;;
  esac
done
folder=$(mktemp -d "$COUNCIL_REPORTS/cargo-test-XXXXXX")
COUNCIL_BINARIES=$folder/binaries cargo "$@" >"$folder/output" 2>&1
status=$?
echo $status >"$folder/status"
cat "$folder/output"
exit $status
