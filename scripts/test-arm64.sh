#!/bin/sh
# Runs the unit tests on an emulated arm64 machine that has no network. It is a
# whole machine because the tests are about what the kernel does.
#
# Usage: scripts/test-arm64.sh [PACKAGE...]
#   TEST_FLAGS  go to each test binary, such as -test.run=TestSync
set -eu
cd "$(dirname "$0")/.."

scripts/install-debian.sh qemu-system-aarch64:qemu-system-arm cpio:cpio /usr/sbin/depmod:kmod /usr/sbin/mke2fs:e2fsprogs
scripts/guest/unpack.sh .tools/guest-arm64 arm64 bash coreutils util-linux mount git

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/overlay/src"
git ls-files -co --exclude-standard | cpio --quiet -pd "$work/overlay/src"
# The promises are checked by the go command, which the machine lacks.
packages=$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.Dir}}{{end}}' "${@:-./...}" | sed -e "s|^$PWD|.|" -e /promises/d)
for package in $packages; do
	CGO_ENABLED=0 GOARCH=arm64 go test -c -trimpath -ldflags=-w -o "$work/overlay/src/$package/tests" "$package"
done
cat >"$work/overlay/main" <<END
#!/bin/sh
verdict=PASSED
for package in $(echo "$packages" | tr '\n' ' '); do
	echo "\$package"
	cd "/src/\$package" && ./tests -test.timeout=2h ${TEST_FLAGS:-} </dev/null >/log 2>&1 || verdict=FAILED
	cat /log
done
echo "\$verdict on \$(uname -m)"
END
chmod +x "$work/overlay/main"
scripts/guest/pack.sh .tools/guest-arm64 "$work/overlay" "$work/initramfs"
/usr/sbin/mke2fs -q -t ext4 "$work/disk" 8G >/dev/null

qemu-system-aarch64 -machine virt -cpu cortex-a72 -smp 2 -m 4G -nodefaults -display none -serial stdio -no-reboot \
	-kernel .tools/guest-arm64/kernel -initrd "$work/initramfs" -append 'console=ttyAMA0 quiet panic=-1' \
	-drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" </dev/null | tee "$work/log"
grep -q '^PASSED on aarch64' "$work/log"
