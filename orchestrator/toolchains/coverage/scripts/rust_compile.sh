#!/bin/sh
# Cargo compiles the workspace's own crates through this, so the dependencies stay as they are.
# With `deny(warnings)`, undoing a statement would seldom compile.
case " $* " in
  *" --out-dir "*) exec "$@" -C instrument-coverage -C "incremental=${0%/*}/incremental" --cap-lints allow ;;
  *) exec "$@" ;;
esac
