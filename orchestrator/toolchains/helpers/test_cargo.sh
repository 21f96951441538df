# Tests a whole Cargo workspace, and goes on after a target that does not compile.
#
#   sh test_cargo.sh TARGETS FILTERS FEATURE_FLAG [FEATURE...]
#
# TARGETS and FILTERS narrow the run, and may be empty. Each FEATURE is tested by itself if the
# code does not build with FEATURE_FLAG. rust/report.py reads what is left in $COUNCIL_REPORTS.
set -f
targets=$1 filters=$2 flag=$3
shift 3
status=0 shim=${0%/*}/cargo_shim.sh
keep_going=$(cargo build --help | grep -v unstable | grep -o -m 1 -e --keep-going)

# From here on, results go to the folder $1 and cargo gets the features $2.
begin() {
  folder=$COUNCIL_REPORTS/$1 features=$2
  mkdir -p "$folder"
}

build() {
  cargo build --workspace --all-targets --profile test $features $keep_going \
    --message-format json >"$folder/messages" 2>"$folder/build"
}

product_was_built() {
  ! grep -Eq '^error: (could not compile .* \((lib|bin "[^"]*"|build script)\)|failed to run custom)' \
    "$folder/build"
}

tests_compile() {
  cargo test --workspace --no-run $features "$@" >"$folder/errors" 2>&1
}

# Line evidence needs only their places, and not the tests that still compile.
has_errors_in_swapped_files() {
  [ -n "$COUNCIL_SWAPPED" ] && grep -A 1 '^error' "$folder/errors" | grep -B 1 -F "$COUNCIL_SWAPPED"
}

run() {
  COUNCIL_REPORTS=$folder sh "$shim" test $features "$@" -- $filters </dev/null || status=$?
}

# Prints `flag manifest` for each target that was built and has tests.
built_tests() {
  grep '^{"reason":"compiler-artifact"' "$folder/messages" | grep -F 'path+file://' | sed -nE '
    s/.*"manifest_path":"([^"]*)","target":\{"kind":\["([^"]*)"[^}]*"name":"([^"]*)"([^}]*)\},"profile":\{[^}]*"test":(true|false).*/\5 \2=\3 \4 @\1/
    s/^true ((bin|test|example|bench)=[^ ]*) .*"test":true @/--\1 /p
    s/^true .*"test":true @/--lib /p
    s/^false (lib|rlib|proc-macro)=.*"doctest":true[^@]* @/--doc /p' | sort -u
}

# `cargo test` runs nothing unless all that it is asked for compiles.
run_what_was_built() {
  built_tests >"$folder/built"
  cut -d ' ' -f 2- "$folder/built" | sort -u >"$folder/packages"
  while read -r manifest; do
    grep -qF "\"manifest_path\":\"$manifest\"" "$COUNCIL_REPORTS/workspace" || continue
    flags=$(while read -r each owner; do [ "$owner" != "$manifest" ] || echo "$each"; done <"$folder/built")
    binaries=$(echo "$flags" | grep -vx -e --doc)
    [ -z "$binaries" ] || run --manifest-path "$manifest" $binaries
    [ "$binaries" = "$flags" ] || run --manifest-path "$manifest" --doc
  done <"$folder/packages"
}

test_workspace() {
  if [ -n "$targets" ] && tests_compile $targets; then
    run --workspace $targets
  elif [ -n "$targets" ] && has_errors_in_swapped_files; then
    exit 101
  elif build; then
    run --workspace
  else
    status=101
    if tests_compile; then run --workspace; else run_what_was_built; fi
    cat "$folder/errors"
  fi
}

cargo metadata --no-deps --format-version 1 >"$COUNCIL_REPORTS/workspace" || exit
begin main "$flag"
test_workspace

if [ $# -gt 0 ] && [ -f "$folder/build" ] && ! product_was_built; then
  # If the code does not build without features either, none of them is at fault.
  begin without-features ""
  build
  product_was_built || exit $status
  for feature; do
    begin "features/$feature" "--features $feature"
    test_workspace
  done
fi
exit $status
