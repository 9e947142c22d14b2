#!/bin/sh
# Installs the pinned programs of the named groups (see tools.txt) from
# conda-forge into .tools/. Without a conda client it settles for PATH.
#
# Usage: scripts/install-tools.sh [--optional] GROUP...
#   --optional  report a missing program, but do not fail
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
optional=false
if [ "${1:-}" = --optional ]; then
	optional=true
	shift
fi
if [ $# -eq 0 ]; then
	echo "usage: $0 [--optional] GROUP... (groups: demo test suite lint dist)" >&2
	exit 2
fi

client=
for candidate in micromamba mamba conda; do
	if command -v "$candidate" >/dev/null 2>&1; then
		client=$candidate
		break
	fi
done

# install PREFIX PACKAGE. The stamp comes last, so a killed install is redone.
install() {
	echo "installing $2 with $client"
	rm -rf "$1"
	mkdir -p "$root/.tools"
	if ! "$client" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "$2" \
		>"$1.log" 2>&1 </dev/null; then
		cat "$1.log" >&2
		return 1
	fi
	rm -f "$1.log"
	echo "$2" >"$1/.pinned"
}

missing=false
while read -r group folder program package; do
	case " $* " in *" $group "*) ;; *) continue ;; esac
	prefix=$root/.tools/$folder
	if [ "$(cat "$prefix/.pinned" 2>/dev/null)" = "$package" ]; then
		continue
	elif [ -n "$client" ] && install "$prefix" "$package"; then
		continue
	elif command -v "$program" >/dev/null 2>&1; then
		echo "using $program from PATH in place of $package"
	else
		echo "$program is missing: put it on PATH, or install micromamba, mamba or conda, which then fetch $package" >&2
		missing=true
	fi
done <"$root/scripts/tools.txt"

[ "$missing" = false ] || [ "$optional" = true ]
