# Compiles the dependencies, and keeps in $1 a target folder that is quick to copy.
cargo build --workspace --lib --keep-going 2>/dev/null
cargo test --workspace --no-run
cargo build --workspace --all-targets --profile test --all-features --keep-going 2>/dev/null

# Cargo judges local crates by their files' times, so nothing made from this tree may stay.
set -e
cargo tree --workspace --all-features --target all --edges all --prefix none --format '{p}' >/tmp/crates
sed -n 's|^\([^ ]*\) .*(/.*|\1|p' /tmp/crates | sort -u | while read -r name; do
  find "$CARGO_TARGET_DIR" -type d -regextype posix-extended \
    -regex ".*/(\.fingerprint|build)/$name(-[0-9a-f]{16})?" -prune -exec rm -rf {} +
  find "$CARGO_TARGET_DIR" -type f -regextype posix-extended \
    -regex ".*/(lib)?$(echo "$name" | tr - _)(-[0-9a-f]{16})?\.(rlib|rmeta|so|d)" -delete
done
cd "$CARGO_TARGET_DIR"
find . -type f -perm -u+x ! -name '*.so' ! -path '*/build/*' -delete

mkdir "$1/compiled"
find . -type f \( -name '*.rlib' -o -name '*.rmeta' \) | while read -r file; do
  cp -p --parents "$file" "$1/compiled"
  ln -sf "$1/compiled/$file" "$file"
done
cp -a . "$1/unfinished"
mv "$1/unfinished" "$1/target"
