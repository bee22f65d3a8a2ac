# shellcheck shell=sh disable=SC2016,SC2046,SC2086
# Usage: jobs.sh ROOT VERB ID ARGUMENT...
# docs/commands.md gives the format of a job's directory. The record is only ever appended to, so
# it stays the user's even when root writes to it.
root=$1 verb=$2 id=$3
dir=$root/$id
shift 3

# Tells a process from a later one with the same number, across reboots too. Empty if it is gone.
identify() {
    if [ -r /proc/self/stat ]; then
        { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 0
        { read -r boot </proc/sys/kernel/random/boot_id; } 2>/dev/null
        set -- ${stat##*) }
        [ "$1" = Z ] || echo "$boot/${20}"
    else
        LC_ALL=C TZ=UTC ps -o lstart= -p "$1" | tr -d ' '
    fi
}

load() {
    version='' pid='' identity='' started=0 stopping=0 ended=''
    while read -r key value _; do
        case $key in
        version) version=$value ;;
        started) started=$value ;;
        pid) pid=$value ;;
        identity) identity=$value ;;
        stopping) stopping=$value ;;
        exit) [ "$stopping" != 0 ] || ended=exited ;;
        stopped) ended=${ended:-stopped} ;;
        esac
    done <"$dir/record"
}

# Sets $state. A process that is hidden from this user counts as running.
examine() {
    load
    state=${ended:-running}
    [ -z "$ended" ] || return 0
    if [ "$pid" ]; then
        current=$(identify "$pid")
        [ -z "$current" ] || [ "$current" != "$identity" ] || return 0
        [ "$current" ] || [ -e "/proc/$pid" ] || case $(LC_ALL=C kill -0 "$pid" 2>&1) in *ermitted*) return 0 ;; esac
    fi
    # It may have ended just now, or be in the middle of its start or its stop.
    was=$pid
    load
    state=${ended:-lost}
    [ "$was" ] || stopping=$started
    [ "$ended" ] || [ $(($(date +%s) - stopping)) -gt 15 ] || state=running
}

describe() {
    printf 'id %s\nstate %s\nnow %s\n' "${dir##*/}" "$state" "$(date +%s)"
    cat "$dir/record"
    printf '\0'
    head -c "$1" "$dir/command"
    printf '\0'
}

case $verb in
create)
    umask 077
    mkdir -p "$root" && chmod 700 "$root" && mkdir "$dir" && cd "$dir" || exit 1
    if ! { printf %s "$1" >./command && cat >stdin && [ $(wc -c <stdin) = "$2" ] && : >log &&
        printf 'version 1\nstarted %s\nsudo %s\n' "$(date +%s)" "$3" >record; }; then
        rm -rf "$dir"
        exit 1
    fi
    echo "${SHELL:-/bin/sh}"
    cd "$root" || exit 0
    find . -name record -mtime +6 | while read -r old; do
        dir=${old%/record}
        examine
        [ "$version" != 1 ] || [ "$state" = running ] || [ "$(find "$dir/log" -mtime -7)" ] || rm -rf "$dir"
    done
    exit 0
    ;;
list)
    for record in "$root"/*/record; do
        dir=${record%/record}
        [ ! -r "$record" ] || { examine && describe 2000; }
    done
    exit 0
    ;;
esac

[ -r "$dir/record" ] || exit 71
case $verb in
launch)
    # Without setsid, job control gives the job a process group of its own.
    if command -v setsid >/dev/null; then detach="setsid"; else detach="nohup" && set -m; fi
    $detach sh -c '"$2" -c "$(cat "$1/command")"; echo "exit $? $(date +%s)" >>"$1/record"' sshops-job "$dir" "$1" \
        <"$dir/stdin" >>"$dir/log" 2>&1 &
    printf 'identity %s\npid %s\n' "$(identify $!)" $! >>"$dir/record"
    # Once the runner has left this session, it has its input open and nothing here can end it.
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        kill -0 -$! 2>/dev/null && break
        [ "$(identify $!)" ] || break
        sleep 0.01 2>/dev/null || sleep 1
    done
    rm -f "$dir/stdin"
    echo $!
    ;;
discard)
    load
    [ "$pid" ] || rm -rf "$dir"
    ;;
show)
    # OFFSET (or -1 for the tail), LIMIT, tenths of a second to wait, and whether output ends the wait.
    offset=$1 limit=$2 tenths=$3
    examine
    while [ "$state" = running ] && [ "$tenths" -gt 0 ]; do
        [ "$4" = false ] || [ $(wc -c <"$dir/log") -le "$offset" ] || break
        sleep 0.1 2>/dev/null || { sleep 1 && tenths=$((tenths - 9)); }
        tenths=$((tenths - 1))
        examine
    done
    size=$(($(wc -c <"$dir/log")))
    [ "$offset" -ge 0 ] || offset=$((size > limit ? size - limit : 0))
    [ "$offset" -le "$size" ] || offset=$size
    [ "$limit" -le $((size - offset)) ] || limit=$((size - offset))
    printf 'size %s\noffset %s\n' "$size" "$offset"
    describe 131072
    [ "$limit" = 0 ] || tail -c "+$((offset + 1))" "$dir/log" | head -c "$limit"
    ;;
stopping)
    load
    if [ -z "$ended" ] && [ "$identity" ] && [ "$(identify "$pid")" = "$identity" ]; then
        echo "stopping $(date +%s)" >>"$dir/record"
        echo "$pid"
    fi
    ;;
stopped)
    echo "stopped $(date +%s)" >>"$dir/record"
    ;;
esac
