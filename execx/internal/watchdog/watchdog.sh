# Stops one run if its runner dies. It leads a session of its own, has the
# runner's pipe as its input, and the run's output pipes as descriptors 3 and 4.
# config holds a Config; the numbers are those of execx's constants.
set -- "$1" $config
id=$1 signal=$2 target=$3 leftovers=$4 grace=$5 pipes=$6 proc=${7#false}
Tree=1 Tool=3 StopGroup=0 Keep=2
leader= exited= asked= force= members= owed= supervisors= signalled= paused= filters= tools_seen=

trap '' HUP INT QUIT TERM PIPE USR1 USR2
for tool in cat grep sleep; do
	command -v $tool >/dev/null || { echo "$tool is not on PATH"; exit 1; }
done
echo ready
exec >/dev/null

# The input ends when the runner dies. One that lives kills this shell first.
while read -r event detail; do
	case $event in
	started) leader=$detail ;;
	exited) exited=1 ;;
	asked) asked=$detail ;;
	signal) signalled="$signalled $detail" tools_seen=1 ;;
	pause) paused="$paused $detail" tools_seen=1 ;;
	spare) filters="$filters $detail" ;;
	killing) force=1 ;;
	esac
done
group=$leader

# parse splits a line of /proc/PID/stat.
parse() {
	pid=${1%% *} name=${1#*(}
	name=${name%)*}
	set -- ${1##*) }
	state=$1 ppid=$2 pgid=$3 flags=$7 threads=${18} start=${20} ignored=${31} caught=${32}
}

# runs tells whether the member PID:START is still alive.
runs() {
	read -r line <"/proc/${1%:*}/stat" && parse "$line" &&
		[ "$start" = "${1#*:}" ] && { [ "$state" != Z ] || [ "$threads" -gt 1 ]; }
}

# adopt makes members of the living processes whose stat files are named.
adopt() {
	for file; do
		read -r line <"${file%/*}/stat" && parse "$line" || continue
		case " $members " in *" $pid:$start "*) continue ;; esac
		runs "$pid:$start" && members="$members $pid:$start" parents="$parents|$pid"
	done
}

# scan finds the members by group, by PROCSAFE_RUN and by parent.
scan() {
	kill -0 "-$group" || group=
	[ "$proc" ] || return
	old=$members members= parents=none
	for member in $old; do
		runs "$member" && members="$members $member" parents="$parents|$pid"
	done
	[ "$group" ] && adopt $(grep -lsE "\) . [0-9]+ $group [^)]*\$" /proc/[0-9]*/stat)
	[ "$exited" ] && [ "$leftovers" = $StopGroup ] && return
	adopt $(grep -lsE "$id" /proc/[0-9]*/environ) # with -F, BusyBox stops at a NUL
	[ "$cgroup" ] && for confined in $(cat "$cgroup/cgroup.procs"); do adopt "/proc/$confined/stat"; done
	old=
	while [ "$old" != "$members" ]; do
		old=$members
		adopt $(grep -lsE "\) . ($parents) [^)]*\$" /proc/[0-9]*/stat)
	done
}

alive() {
	kill -0 "-$group" || group=
	[ "$proc" ] || { [ "$group" ]; return; }
	for member in $members; do runs "$member" && return; done
	scan
	[ "$members" ]
}

leader_runs() {
	[ "$group" ] || return
	[ "$proc" ] || { kill -0 "$leader"; return; }
	for member in $members; do
		[ "${member%:*}" = "$leader" ] && { runs "$member"; return; }
	done
	return 1
}

find_outsiders() {
	outsiders=
	for member in $members; do
		runs "$member" && [ "$pgid" != "$group" ] && outsiders="$outsiders $member"
	done
}

# send signals the group, and each member outside it.
send() {
	find_outsiders
	[ "$group" ] && kill "-$1" "-$group"
	for member in $outsiders; do runs "$member" && kill "-$1" "$pid"; done
}

# supervised tells whether a member is in a nested run whose runner or watchdog lives.
# PROCSAFE_RUN names those, and its group's leader may have one if it has none.
supervised() {
	runs "$1" || return
	nested=$(grep -ahosE 'PROCSAFE_RUN=[-,0-9A-Z]+' "/proc/$pid/environ" "/proc/$pgid/environ")
	for supervisor in $members; do
		case "$nested," in
		*-"${supervisor%:*}"[!0-9]*) runs "$supervisor" && supervisors="$supervisors $supervisor" && return ;;
		esac
	done
	return 1
}

# ask_owed sends the first signal to the members that are owed it. A nested run
# is left to its supervisor, after whose signal ours would be the second.
ask_owed() {
	due=$owed owed= supervisors=
	for member in $due; do
		if supervised "$member"; then
			owed="$owed $member"
		elif runs "$member"; then
			kill "-$signal" "$pid"
		fi
	done
}

supervisor_died() {
	for supervisor in $supervisors; do runs "$supervisor" || return 0; done
	return 1
}

# The functions from here to ask_tools do what proctree's AskTools does, and its
# comments give the reasons.
has() { case " $1 " in *" $2 "*) ;; *) return 1 ;; esac; }

is_tool() {
	runs "$1" && [ $((flags & 64)) = 0 ] || return
	program=$(readlink "/proc/$pid/exe")
	printf '%s\n' "$name" "${program##*/}" | grep -qE "$tool_name"
}

# reads tells whether a process has the read end of one of the pipes in $written
# or, beside its standard streams, a socket or the master of a terminal.
reads() {
	for fd in "/proc/$1/fd/"*; do
		link=$(readlink "$fd")
		case ${fd##*/}:$link in
		[012]:socket:*) ;;
		*:socket:* | *:/dev/ptmx) return ;;
		*:pipe:*) has "$written" "$link" && grep -qE '^flags:.*0$' "/proc/$1/fdinfo/${fd##*/}" && return ;;
		esac
	done
	return 1
}

signal_once() {
	has "$signalled" "$1" && return
	signalled="$signalled $1"
	kill "-$2" "$1" && kill -CONT "$1"
}

# find_tools sets tools, wrappers (their ancestors), written and filters.
find_tools() {
	tools= wrappers= written=
	for member in $members; do
		runs "$member" && written="$written $(readlink "/proc/$pid/fd/1") $(readlink "/proc/$pid/fd/2")"
		! has "$paused" "${member%:*}" && is_tool "$member" || continue
		tools="$tools $member"
		while case " $members" in *" $ppid:"*) ;; *) false ;; esac; do
			wrappers="$wrappers $ppid"
			read -r line <"/proc/$ppid/stat" && parse "$line" || break
		done
	done
	for member in $members; do
		link=$(readlink "/proc/${member%:*}/fd/0")
		case $link in pipe:*) has "$written" "$link" && ! has "$wrappers" "${member%:*}" && filters="$filters ${member%:*}" ;; esac
	done
}

ask_tools() {
	[ "$target" = $Tool ] && [ "$proc" ] && [ "$asked" != tree ] || return
	scan
	find_tools
	[ "$tools$tools_seen" ] || return
	[ "$asked" = leader ] && signalled="$signalled $leader"
	tools_seen=1
	for wrapper in $wrappers; do
		has "$paused $signalled" "$wrapper" || reads "$wrapper" || is_supervisor "$wrapper" ||
			{ paused="$paused $wrapper" && kill -STOP "$wrapper"; }
	done
	for tool in $tools; do
		has "$wrappers" "${tool%:*}" && continue
		if supervised "$tool"; then
			signal_once "$pid" "$signal"
		elif runs "$tool" && [ $((ignored >> (signal - 1) & 1)) = 0 ]; then
			signal_once "$pid" "$signal"
		fi
	done
	[ "$tools" ] && return
	for member in $members; do
		runs "$member" || continue
		if has "$paused" "$pid"; then
			[ $(((ignored | caught) >> 14 & 1)) = 0 ] && last=TERM || { [ $((ignored & 1)) = 0 ] && last=HUP || last=USR1; }
			signal_once "$pid" $last
		elif [ "$asked" != rest ] && ! has "$filters" "$pid"; then
			signal_once "$pid" "$signal"
		fi
	done
	asked=rest
}

is_supervisor() {
	for tool in $tools; do
		grep -aqsE "PROCSAFE_RUN=.*$id[-0-9]*,.*-$1([^0-9]|\$)" "/proc/${tool%:*}/environ" && return
	done
	return 1
}

# hold_pipes keeps a pipe that the runner had inherited from breaking when its
# reader goes too. Draining it would rob a reader that stays.
hold_pipes() {
	[ "$proc" ] && [ "$leader" ] && [ -z "$exited" ] || return
	[ -p "/proc/$leader/fd/1" ] && command exec 5<"/proc/$leader/fd/1"
	[ -p "/proc/$leader/fd/2" ] && command exec 6<"/proc/$leader/fd/2"
}

# drain keeps a pipe writable. It is non-blocking, so cat fails when it is empty.
drain() {
	until cat; do sleep 0.05 || sleep 1; done
}

stop() {
	[ "$pipes" -ge 1 ] && { drain <&3 & }
	[ "$pipes" -ge 2 ] && { drain <&4 & }
	hold_pipes
	trap force=1 ALRM
	[ "$grace" != "${grace#-}" ] || { { sleep "$grace" || sleep "$((${grace%.*} + 1))"; kill -ALRM $$; } & }
	scan
	[ "$exited" ] && target=$Tree
	if [ -z "$asked$force" ] && [ "$target" != $Tree ] && ! ask_tools && leader_runs; then
		kill "-$signal" "$leader"
		asked=leader
		send CONT
	fi
	while [ -z "$force" ] && alive; do
		if ask_tools; then
			:
		elif [ -z "$asked" ] || { [ "$asked" = leader ] && ! leader_runs; }; then
			[ "$asked" ] && scan
			find_outsiders
			[ "$group" ] && kill "-$signal" "-$group"
			asked=tree owed=$outsiders
			ask_owed
			send CONT
		fi
		supervisor_died && ask_owed
		sleep 0.05 || sleep 1
	done
	for _ in 1 2 3 4 5 6 7 8 9 10; do
		scan
		alive || return
		[ "$cgroup" ] && echo 1 >"$cgroup/cgroup.kill"
		send KILL
		sleep 0.05 || sleep 1
	done
}

[ "$exited" ] && [ "$leftovers" = $Keep ] || stop
[ "$cgroup" ] && rmdir "$cgroup"
kill -KILL "-$$" # with the timer and the drains
