# Stops one run if its runner dies. It leads a session of its own, has the
# runner's pipe as its input, and the run's output pipes as descriptors 3 and 4.
id=$1 signal=$2 target=$3 leftovers=$4 grace=$5 pipes=$6 proc=$7
leader= exited= asked= force= members=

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
	killing) force=1 ;;
	esac
done
group=$leader

# parse splits a line of /proc/PID/stat.
parse() {
	pid=${1%% *}
	set -- ${1##*) }
	state=$1 pgid=$3 threads=${18} start=${20}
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

# survey finds the members by group, by marker and by parent.
survey() {
	kill -0 "-$group" || group=
	[ "$proc" ] || return
	old=$members members= parents=none
	for member in $old; do
		runs "$member" && members="$members $member" parents="$parents|$pid"
	done
	[ "$group" ] && adopt $(grep -lsE "\) . [0-9]+ $group [^)]*\$" /proc/[0-9]*/stat)
	[ "$exited" ] && [ "$leftovers" = group ] && return
	adopt $(grep -lsE "$id" /proc/[0-9]*/environ) # with -F, BusyBox stops at a NUL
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
	survey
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

# send signals the group, and each member outside it.
send() {
	strays=
	for member in $members; do
		runs "$member" && [ "$pgid" != "$group" ] && strays="$strays $pid"
	done
	kill "-$1" ${group:+"-$group"} $strays
}

# drain keeps a pipe writable. It is non-blocking, so cat fails when it is empty.
drain() {
	until cat; do sleep 0.05 || sleep 1; done
}

stop() {
	[ "$pipes" -ge 1 ] && { drain <&3 & }
	[ "$pipes" -ge 2 ] && { drain <&4 & }
	trap force=1 ALRM
	[ "$grace" = never ] || { { sleep "$grace" || sleep "$((${grace%.*} + 1))"; kill -ALRM $$; } & }
	survey
	if [ -z "$asked$force" ] && [ "$target" = leader ] && leader_runs; then
		kill "-$signal" "$leader"
		asked=leader
		send CONT
	fi
	while [ -z "$force" ] && alive; do
		if [ -z "$asked" ] || { [ "$asked" = leader ] && ! leader_runs; }; then
			[ "$asked" ] && survey
			send "$signal"
			asked=tree
			send CONT
		fi
		sleep 0.05 || sleep 1
	done
	for _ in 1 2 3 4 5 6 7 8 9 10; do
		survey
		alive || return
		send KILL
		sleep 0.05 || sleep 1
	done
}

[ "$exited" ] && [ "$leftovers" = keep ] || stop
kill -KILL "-$$" # with the timer and the drains
