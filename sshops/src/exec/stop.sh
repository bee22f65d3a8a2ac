# shellcheck shell=sh disable=SC2086
# Usage: stop.sh term|kill PID...
# Ends the given processes, all that descend from them, and the groups and sessions that any of
# them lead: TERM, a second to go, and with "kill" then KILL. Prints "gone", or "left PID...".
export LC_ALL=C
mode=$1
shift
roots=$*
known=" $* "

# pid, state, parent, group and, where it is shown, session.
table() {
    if [ -r /proc/self/stat ]; then
        grep -s '' /dev/null /proc/[0-9]*/stat |
            sed -n 's|^/proc/\([0-9]*\)/stat:.*) \(. [0-9]* [0-9]* [0-9]*\) .*|\1 \2|p'
    else
        ps -A -o pid= -o state= -o ppid= -o pgid=
    fi
}

# Succeeds if something is still alive.
scan() {
    left='' targets='' seen=''
    while read -r pid state parent group session; do
        [ "$pid" ] || continue
        seen=1
        case $known in
        *" $pid "*) ;;
        *" $parent "* | *" $group "* | *" ${session:-none} "*) known="$known$pid " ;;
        *) continue ;;
        esac
        case $state in Z* | X*) continue ;; esac
        left="$left $pid"
        case $known in *" $group "*) pid=-$group ;; esac
        case "$targets " in *" $pid "*) ;; *) targets="$targets $pid" ;; esac
    done <<END
$(table)
END
    # The table may hide other users' processes, or be missing. The kernel still knows the group.
    [ "$left" ] || for pid in $roots; do
        case $(kill -0 "-$pid" 2>&1 && echo alive)/$seen in
        *ermitted* | alive/) left="$left $pid" targets="$targets -$pid" ;;
        esac
    done
    [ "$left" ]
}

signal() {
    for target in $targets; do kill "-$1" "$target"; done 2>/dev/null
}

wait_until_gone() {
    for pause in 0.01 0.04 0.1 0.15 0.3 0.4; do
        scan || return 0
        [ -z "$1" ] || signal "$1"
        sleep $pause 2>/dev/null || { sleep 1; break; }
    done
    ! scan
}

# Twice, because a child can have a lower number than its parent.
if scan && scan; then
    signal TERM
    signal CONT
    wait_until_gone || { [ "$mode" = kill ] && wait_until_gone KILL; } || { echo "left$left"; exit; }
fi
echo gone
