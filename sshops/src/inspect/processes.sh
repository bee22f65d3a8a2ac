# shellcheck shell=sh disable=SC2317,SC2016
# Prints "PID CPU_PERCENT BYTES NAME" for each process but this script's own.
processes() {
    [ -r /proc/self/stat ] || missing "there is no /proc"
    page=$(getconf PAGESIZE 2>/dev/null) || page=4096
    sample() { printf 'at ' && cat /proc/uptime && printf '%s\n' /proc/[0-9]*/stat | xargs cat 2>/dev/null; }
    { sample; sleep 0.5 2>/dev/null || sleep 1; sample; } | awk -v page="$page" -v me=$$ '
        $1 == "at" { time[++round] = $2; next }
        match($0, /\(.*\) /) {
            split(substr($0, RSTART + RLENGTH), field, " ")
            if ($1 == me) group = field[3]
            ticks = field[12] + field[13]
            if (round == 1) before[$1] = ticks
            else if (field[3] != group || group == "")
                printf "%s %.0f %.0f %s\n", $1, (ticks - before[$1]) / (time[2] - time[1]), field[22] * page, substr($0, RSTART + 1, RLENGTH - 3)
        }'
}

commands() { ps -A -ww -o pid= -o user:32= -o args= 2>/dev/null || ps -A -o pid,user,args 2>/dev/null || ps -o pid,user,args; }

oom_kills() {
    if has_systemd; then
        need_journal
        said=$(journalctl -q --no-pager --no-hostname -o short-iso --since -7d -n 20000 _TRANSPORT=kernel + _PID=1)
    else
        said=$(dmesg 2>&1) || missing "the kernel's log needs sudo"
    fi
    printf '%s\n' "$said" | grep -E 'Killed process|killed by the OOM killer' | tail -n 5
}

probe processes processes
probe commands commands
probe ports listening
probe oom_kills oom_kills
wait
succeed
