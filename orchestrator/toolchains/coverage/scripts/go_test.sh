#!/bin/sh
# Stands for `go test -json` on one package. The go command takes longer to find that nothing has
# changed than most tests take, so the test program is kept until a file is swapped.
#
#   go_test.sh PACKAGE [-run PATTERN]
here=${0%/*} package=$1
shift
[ ! -e "$here/output/wanted.json" ] || exec go test -json -count=1 "$@" "$package"

kept=$here/go-kept key="$package $(cat "$here/stamp" 2>/dev/null)"
if [ "$(cat "$kept/key" 2>/dev/null)" != "$key" ]; then
  rm -rf "$kept" && mkdir "$kept" && go test -c -o "$kept/program.test" "$package" || exit
  go list -find -f '{{.Dir}}' "$package" >"$kept/folder" || exit
  for try in 1 2; do # where it is built on demand, the first answer may be a temporary file
    [ -x "$(cat "$here/test2json" 2>/dev/null)" ] || go tool -n test2json >"$here/test2json" || exit
  done
  go version >"$kept/version" || exit
  echo "$key" >"$kept/key"
fi
# Without the marks of `test2json`, which came with Go 1.20, a test's output can hide its result.
case $(cat "$kept/version") in *" go1.1"[0-9][.\ ]*) verbose=true ;; *) verbose=test2json ;; esac
case " $GOFLAGS " in *" -short "* | *" -short=true "*) short=true ;; *) short=false ;; esac
cd "$(cat "$kept/folder")" || exit
exec "$(cat "$here/test2json")" -t -p "$package" "$kept/program.test" -test.v=$verbose \
  -test.paniconexit0 -test.short=$short "-test.run=$2" ${COUNCIL_STOP:+-test.failfast}
