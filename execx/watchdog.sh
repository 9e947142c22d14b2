# Stops one run if its runner dies. It leads a session of its own, has the
# runner's pipe as its input, and the run's output pipes as descriptors 3 and 4.
id=$1 signal=$2 target=$3 leftovers=$4 grace=$5 pipes=$6 proc=$7
leader= exited= asked= force= members= owed= keepers=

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

find_strays() {
	strays=
	for member in $members; do
		runs "$member" && [ "$pgid" != "$group" ] && strays="$strays $member"
	done
}

# send signals the group, and each member outside it.
send() {
	find_strays
	[ "$group" ] && kill "-$1" "-$group"
	for member in $strays; do runs "$member" && kill "-$1" "$pid"; done
}

# kept tells whether a member is in a nested run whose runner or watchdog lives.
# The marker names those, and its group's leader may have one if it has none.
kept() {
	runs "$1" || return
	marker=$(grep -ahosE 'PROCSAFE_RUN=[-,0-9A-Z]+' "/proc/$pid/environ" "/proc/$pgid/environ")
	for keeper in $members; do
		case "$marker," in
		*-"${keeper%:*}"[!0-9]*) runs "$keeper" && keepers="$keepers $keeper" && return ;;
		esac
	done
	return 1
}

# ask_owed sends the first signal to the members that are owed it. A nested run
# is left to its keeper, after whose signal ours would be the second.
ask_owed() {
	due=$owed owed= keepers=
	for member in $due; do
		if kept "$member"; then
			owed="$owed $member"
		elif runs "$member"; then
			kill "-$signal" "$pid"
		fi
	done
}

keeper_died() {
	for keeper in $keepers; do runs "$keeper" || return 0; done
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
			find_strays
			[ "$group" ] && kill "-$signal" "-$group"
			asked=tree owed=$strays
			ask_owed
			send CONT
		fi
		keeper_died && ask_owed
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
