#!/bin/sh
# The go command starts each test binary through this, since it would merge their profiles.
case $1 in *.test) ;; *) exec "$@" ;; esac
binary=$1 output=$(mktemp -d "${0%/*}/output/go-XXXXXX")
shift
pwd >"$output/folder"
exec "$binary" "-test.coverprofile=$output/profile" "$@"
