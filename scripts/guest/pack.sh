#!/bin/sh
# Makes OUTPUT, an initramfs that holds what unpack.sh left in DIR and the files
# below OVERLAY. A machine that boots it runs OVERLAY/main and then powers off.
#
# Usage: scripts/guest/pack.sh DIR OVERLAY OUTPUT
set -eu

if [ $# -ne 3 ]; then
	echo "usage: $0 DIR OVERLAY OUTPUT" >&2
	exit 2
fi
cp "$(dirname "$0")/init" "$2/init"
chmod 755 "$2"
# The kernel unpacks one archive over the other.
{ cat "$1/root.cpio" && cd "$2" && find . | cpio --quiet -o -H newc -R 0:0; } >"$3"
