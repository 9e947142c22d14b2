#!/bin/sh
# Makes DIR/kernel and DIR/root.cpio for a virtual machine, from Debian's kernel,
# the packages and all that they depend on. Nothing is installed here, and no
# package's scripts run.
#
# Usage: scripts/guest/unpack.sh DIR ARCHITECTURE PACKAGE...
set -eu

if [ $# -lt 3 ]; then
	echo "usage: $0 DIR ARCHITECTURE PACKAGE..." >&2
	exit 2
fi
dir=$(realpath -m "$1") architecture=$2
shift 2
# The stamp comes last, so a killed run is redone.
if [ "$(cat "$dir/.unpacked" 2>/dev/null)" = "$*" ]; then
	exit
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/archives/partial"
apt() {
	apt-get -qq -o Dir::State::status=/dev/null -o Dir::State::lists="$work/lists" -o Dir::Cache="$work" \
		-o APT::Architecture="$architecture" -o APT::Architectures="$architecture" \
		-o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=true "$@"
}
echo "unpacking $* for $architecture"
apt update
apt install -y --download-only --no-install-recommends "linux-image-cloud-$architecture" busybox-static dash "$@"

root=$work/root
for merged in bin sbin lib lib64; do
	mkdir -p "$root/usr/$merged"
	ln -s "usr/$merged" "$root/$merged"
done
for package in "$work"/archives/*.deb; do
	dpkg-deb --fsys-tarfile "$package" | tar -x -C "$root" --keep-directory-symlink --no-same-owner \
		--exclude=./usr/share/doc --exclude=./usr/share/man --exclude=./usr/share/locale
done
PATH=$PATH:/usr/sbin depmod -b "$root" "$(ls "$root/lib/modules")"
mkdir -p "$dir"
mv "$root"/boot/vmlinuz-* "$dir/kernel"
(cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$dir/root.cpio"
echo "$*" >"$dir/.unpacked"
