#!/bin/sh
# Installs the Debian packages whose programs are missing. That needs root.
#
# Usage: scripts/install-debian.sh PROGRAM:PACKAGE...
set -eu

missing=
for need; do
	command -v "${need%:*}" >/dev/null || missing="$missing ${need#*:}"
done
if [ -n "$missing" ]; then
	apt-get update -qq
	# shellcheck disable=SC2086 # a list of names
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
fi
