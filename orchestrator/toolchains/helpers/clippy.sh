# Runs Clippy with these arguments, which end in the levels of lints. Fails if it finds anything.
# A denied lint would hide the findings of the crates that depend on its own, so none is an error.
output=$(cargo clippy --quiet --message-format short "$@" --cap-lints warn 2>&1)
status=$?
printf '%s\n' "$output"
# Code that does not compile has only some of its findings, so the run must not count.
[ $status = 0 ] || exit 126
! printf %s "$output" | grep -q '^[^ ]*:[0-9]*:[0-9]*: warning'
