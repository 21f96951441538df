# Cargo starts each test binary through this, since its output does not say whose the binary is.
[ -z "$COUNCIL_BINARIES" ] || printf '%s\t%s\n' "${1##*/}" "$CARGO_MANIFEST_DIR" >>"$COUNCIL_BINARIES"
exec "$@"
