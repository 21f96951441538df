# Packs the base image's Python and ripgrep with every library that they load, down to the
# loader, so that they run in any Linux image. $1 is the folder to fill.
set -eu
runtime=$1
mkdir -p "$runtime/bin" "$runtime/lib"

library=$(python3 -c 'import os; print(os.path.dirname(os.__file__))')
cp -L /usr/bin/python3 "$runtime/bin/python3"
cp -L /usr/bin/rg "$runtime/lib/rg"
cp -a "$library" "$runtime/lib/"
ldd /usr/bin/python3 /usr/bin/rg "$library"/lib-dynload/*.so \
  | awk '$3 ~ /^\// { print $3 }' | sort -u | xargs cp -L -t "$runtime/lib"
cp -L "$(ldd /usr/bin/rg | awk '$1 ~ /^\// { print $1 }')" "$runtime/lib/ld.so"

cat > "$runtime/bin/rg" <<SCRIPT
#!/bin/sh
exec $runtime/lib/ld.so --library-path $runtime/lib $runtime/lib/rg "\$@"
SCRIPT
chmod 755 "$runtime/bin/rg"
