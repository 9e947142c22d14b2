#!/bin/sh
# Stands in for git during one terraform init. It runs each command itself, as
# it was called; for a clone it first asks the runner which objects to draw on.
# Whatever goes wrong with that, the end is a plain git.

home=@HOME@

rest=:$PATH:
case $rest in *":$home:"*)
	rest=${rest%%":$home:"*}:${rest#*":$home:"}
	rest=${rest#:}
	PATH=${rest%:}
esac

# The tool asks this after each clone. It starts some twenty programs, and does
# nothing unless the index has a submodule, whose mode is 160000.
case $* in "submodule update --init --recursive" | "submodule update --init --recursive --depth "[1-9])
	if [ -d .git ] && index=$(git ls-files --stage 2>/dev/null); then
		case $index in *"160000 "*) ;; *) exit 0 ;; esac
	fi
esac

# One clone is served at a time, and by one runner where a runner starts another.
if [ "$1" != clone ] || [ -n "$PROCSAFE_MIRRORED" ] ||
	! (set -C && : >"$home/taken") 2>/dev/null; then
	exec git "$@"
fi
export PROCSAFE_MIRRORED=1

# Opened for both reading and writing, a pipe never blocks the open. Once 9 is
# closed, a read from 8 ends when the runner does.
if ! { command exec 7<>"$home/requests" 9<>"$home/replies" 8<"$home/replies" 9>&-; } 2>/dev/null; then
	exec git "$@"
fi
printf '%s\0' "$#" "$PWD" "$@" >&7

# The runner has checked that the last argument did not exist.
for destination; do :; done
status=
undo() { [ -z "$status" ] || rm -rf -- "$destination"; }

while read -r step alternate <&8; do
	case $step in
	borrow) # in silence, since a failure is followed by a plain clone
		undo
		GIT_ALTERNATE_OBJECT_DIRECTORIES=$alternate${GIT_ALTERNATE_OBJECT_DIRECTORIES:+:$GIT_ALTERNATE_OBJECT_DIRECTORIES} \
			git "$@" 7>&- 8<&- >/dev/null 2>&1
		;;
	clone)
		undo
		git "$@" 7>&- 8<&-
		;;
	exit) exit "$status" ;;
	*) break ;;
	esac
	status=$?
	printf '%s\0' "$status" >&7
done
undo
exec git "$@" 7>&- 8<&-
