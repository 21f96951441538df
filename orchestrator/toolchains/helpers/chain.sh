# Runs the parts of a chain. `chains.py` writes the calls, and `chain_reports.py` reads the folders.

# council_guard NAME COMMAND: runs one part with a folder of its own, and returns its status.
council_guard() {
  council_name="\`$1\` in $council_owner" council_number=1000
  while ! mkdir "$COUNCIL_REPORTS/part-$council_number" 2>/dev/null; do
    [ -e "$COUNCIL_REPORTS/part-$council_number" ] || return 126
    council_number=$((council_number + 1))
  done
  council_folder=$COUNCIL_REPORTS/part-$council_number
  printf '[expert-council] %s\n' "$1" >&2
  printf %s "$council_name" >"$council_folder/council-name"
  (
    if [ -n "${COUNCIL_ONLY-}" ]; then
      # The part's runner does not know the numbers that tell apart two runs of one test.
      council_only=$COUNCIL_ONLY.$$.$council_number
      sed -n -e p -e 's/\[[0-9][0-9]*\]$//p' "$COUNCIL_ONLY" >"$council_only"
      COUNCIL_ONLY=$council_only
      if grep -qxF -e "$council_name" "$COUNCIL_ONLY"; then
        unset COUNCIL_ONLY
      else
        : >"$council_folder/council-narrowed"
      fi
    fi
    COUNCIL_REPORTS=$council_folder
    eval "$2"
  ) >>"$council_folder/council-log" 2>&1
  council_status=$?
  echo "$council_status" >"$council_folder/council-status"
  cat "$council_folder/council-log"
  return "$council_status"
}

# council_part NAME COMMAND: the same, but the chain goes on, and fails at its end.
council_part() {
  council_guard "$@"
  council_result $?
  return 0
}

# council_result STATUS: returns the first status of this chain that was not zero.
council_result() {
  [ "$council_failed" != 0 ] || council_failed=$1
  return "$council_failed"
}
