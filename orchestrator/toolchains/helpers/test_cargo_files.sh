# Runs the tests of some files, and no others.
#
#   sh test_cargo_files.sh FEATURE_FLAG HAS_OPTIONAL_FEATURES [ARGUMENTS...]
#
# Each ARGUMENTS makes `cargo test` run the tests of one file.
set -f
flag=$1 all= status=0
# A patch that breaks this build is failed by the suite with all features.
if [ -n "$2" ] && cargo build --workspace --all-features >/dev/null 2>&1; then all=--all-features; fi
shift 2

run() {
  sh "${0%/*}/cargo_shim.sh" test --workspace "$@" || status=$?
}

needs_features() {
  cargo test --workspace --no-run "$@" 2>&1 | grep -q '^error: target .* requires the features'
}

for arguments; do
  if [ -n "$all" ]; then
    run $all $arguments
    needs_features $arguments && continue
  fi
  run $flag $arguments
done
exit $status
