#!/usr/bin/env bash
# The step of action.yml, which gives it VERSION and RELEASES_URL. It keeps to bash 3.2, which macOS has.
set -euo pipefail

repository=https://github.com/procsafe/procsafe

# No message quotes an input: the runner takes a line of the output that begins with :: for a command.
fail() {
	echo "::error::procsafe: $1"
	exit 1
}

# A workflow that pins its actions names the release by its commit.
if [[ $VERSION =~ ^[0-9a-f]{40}$ ]]; then
	VERSION=$(git ls-remote --tags "$repository" | sed -n "s|\^{}\$||; s|^$VERSION.refs/tags/v|v|p" | tail -n 1) ||
		fail "cannot list the releases' tags: set the input \"version\" to one"
fi
[[ $VERSION =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] ||
	fail 'the version is not a release: put a tag such as v1.2.3 after the @, or in the input "version"'

case $RUNNER_OS/$RUNNER_ARCH in
Linux/X64) archive=procsafe_linux_amd64.tar.gz ;;
Linux/ARM64) archive=procsafe_linux_arm64.tar.gz ;;
macOS/X64) archive=procsafe_darwin_amd64.tar.gz ;;
macOS/ARM64) archive=procsafe_darwin_arm64.tar.gz ;;
*) fail "there is no archive for $RUNNER_OS on $RUNNER_ARCH: use Linux or macOS, on X64 or ARM64" ;;
esac

home=$(mktemp -d "$RUNNER_TEMP/procsafe.XXXXXX")
cd "$home"
mkdir bin launchers unwrapped

for file in checksums.txt "$archive"; do
	curl --fail --silent --show-error --location --globoff --retry 3 --output "$file" --url "$RELEASES_URL/$VERSION/$file" ||
		fail "cannot download $file: check that $VERSION has been released"
done
if [ "$RUNNER_OS" = macOS ]; then
	checksum=$(shasum -a 256 "$archive")
else
	checksum=$(sha256sum "$archive")
fi
grep -qxF "$checksum" checksums.txt ||
	fail "$archive does not match checksums.txt, so nothing was installed: run the job again, or check the mirror"
tar -xzf "$archive" -C bin procsafe procsafe-store
bin/procsafe version

# launcher NAME [TOOL] writes a script that becomes procsafe, with the real tools ahead of their wrappers.
launcher() {
	# shellcheck disable=SC2016 # the launcher expands them
	printf '#!/usr/bin/env bash\nPATH=%q:$PATH exec procsafe %s "$@"\n' "$home/unwrapped" "${2:-}" >"launchers/$1"
	chmod +x "launchers/$1"
}

# stand_in TOOL VARIABLE. A link with no tool behind it would mislead Terragrunt, which takes tofu if it finds one.
#
# setup-terraform and setup-opentofu put a wrapper under the tool's name, which runs $VARIABLE/TOOL-bin. The stand-in
# goes between the two. Above the wrapper, it could neither record an apply nor signal the tool. In the wrapper's
# place, it would cost each step its outputs stdout, stderr and exitcode.
stand_in() {
	local path
	path=$(command -v "$1") || return 0
	found=true
	if [ -n "${!2:-}" ] && [ -x "$path-bin" ]; then
		cp "$path-bin" "unwrapped/$1" # procsafe knows the tool by its name
		ln -sf ../bin/procsafe unwrapped/procsafe
		launcher "$1-bin" "$1"
		launcher procsafe # "procsafe resolve" must not pull a state into a step's outputs
		echo "$2=$home/launchers" >>"$GITHUB_ENV"
	else
		ln -s procsafe "bin/$1"
	fi
	echo "$1 now runs through procsafe"
}

found=false
stand_in terraform TERRAFORM_CLI_PATH
stand_in tofu TOFU_CLI_PATH
$found || echo "::warning::procsafe: neither terraform nor tofu is on PATH, so neither is protected: install it in an earlier step"

# The last line comes first on PATH.
printf '%s\n' "$home/bin" "$home/launchers" >>"$GITHUB_PATH"
