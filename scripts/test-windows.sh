#!/bin/sh
# Runs the unit tests as Windows programs, under Wine.
#
# Usage: scripts/test-windows.sh [ARGUMENT of go test...]
set -eu
cd "$(dirname "$0")/.."

scripts/install-debian.sh wine:wine /usr/lib/wine/wine64:wine64 x86_64-w64-mingw32-ld:binutils-mingw-w64-x86-64

work=$(mktemp -d)
# Without mscoree and mshtml, Wine does not offer to download .NET and a browser.
export WINEPREFIX="$work/wine" WINEDEBUG=-all WINEDLLOVERRIDES='mscoree=;mshtml='
trap 'wineserver -k || true; wineserver -w; rm -rf "$work"' EXIT
mkdir "$WINEPREFIX"
wineserver -p60
wineboot --init >"$work/log" 2>&1 || { cat "$work/log" && false; }

# Go's runtime needs a call that Wine 8 has only under an older name.
dll=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
if [ ! -e "$dll" ]; then
	printf '%s\n' EXPORTS 'ProcessPrng = advapi32.SystemFunction036' >"$work/forward.def"
	x86_64-w64-mingw32-ld --shared -e 0 -o "$dll" "$work/forward.def"
fi

# os.RemoveAll needs another, and Go has a switch for its way round that.
echo 'package windows; func init() { TestDeleteatFallback = true }' >"$work/wine.go"
printf '{"Replace": {"%s": "%s"}}' "$(go env GOROOT)/src/internal/syscall/windows/wine.go" "$work/wine.go" >"$work/overlay.json"

# The promises are checked by the go command, which Wine lacks.
# shellcheck disable=SC2046 # a list of names
[ $# -gt 0 ] || set -- $(GOOS=windows go list ./... | grep -v /promises)
# Debian has no git for Windows, which gitguard's example needs.
GOOS=windows GOARCH=amd64 CGO_ENABLED=0 go test -exec wine -overlay "$work/overlay.json" -count=1 -skip ExampleRepo_Clean "$@"
