# shellcheck shell=sh disable=SC2016,SC2030,SC2031,SC2046,SC2086,SC2154
# Usage: jobs.sh HOME VERB ID ARGUMENT...
# docs/commands.md gives the format of a job's directory. The record is only ever appended to, so
# it stays the user's even when root writes to it.
home=$1 root=$1/.local/state/sshops/jobs verb=$2 id=$3
dir=$root/$id
shift 3

load() {
    record="" version="" pid="" recorded="" started=0 stopping=0 ended=""
    while read -r key value rest; do
        record="$record$key $value${rest:+ $rest}$newline"
        case $key/$value in started/*[!0-9]* | stopping/*[!0-9]* | pid/*[!0-9]* | */) continue ;; esac
        case $key in
        version) version=$value ;;
        started) started=$value ;;
        pid) pid=$value ;;
        identity) recorded=$value ;;
        stopping) [ "$ended" ] || stopping=$value ;;
        stop_failed) stopping=0 ;;
        exit) ended=${ended:-exited} ;;
        # An exit during a stop that succeeded was the stop's doing.
        stopped) [ "$ended/$stopping" = exited/0 ] || ended=stopped ;;
        esac
    done <"$dir/record"
}

# Sets $state. A process that is hidden from this user counts as running.
examine() {
    load
    state=${ended:-running}
    # The stop that made it exit may be about to be recorded.
    [ "$ended" != exited ] || [ $((now - stopping)) -gt 15 ] || state=running
    [ -z "$ended" ] || return 0
    if [ "$pid" ]; then
        identify "$pid"
        [ -z "$identity" ] || [ "$identity" != "$recorded" ] || return 0
        [ "$identity" ] || [ -e "/proc/$pid" ] || case $(LC_ALL=C kill -0 "$pid" 2>&1) in *ermitted*) return 0 ;; esac
    fi
    # It may have ended just now, or be in the middle of its start or its stop.
    was=$pid
    load
    state=${ended:-lost}
    [ "$was" ] || [ "$ended" ] || stopping=$started
    [ "$ended" = stopped ] || [ $((now - stopping)) -gt 15 ] || state=running
}

# Builtins only, since a list can have thousands of jobs.
describe() {
    text=
    while [ ${#text} -lt "$1" ]; do
        IFS= read -r line || { text=$text$line; break; }
        text=$text$line$newline
    done <"$dir/command"
    say job "${dir##*/}" "$state" "$now" "$record"
    printf "%.${1}s" "$text"
}

tell_time() {
    now=$(date +%s) || fail io "date failed"
}

measure_log() {
    size=$(size_of "$dir/log") || fail io "cannot read the log of job $id"
}

# A hundred at a time, so that a start never takes long.
prune() {
    find "$root" -name record -mtime +6 | head -n 100 | while IFS= read -r old; do
        dir=${old%/record}
        examine
        [ "$version" != 1 ] || [ "$state" = running ] || [ "$(find "$dir/log" -mtime -7)" ] || rm -rf "$dir"
    done
}

tell_time
sweep_helpers "$home"
case $verb in
create)
    # COMMAND, the size of its stdin, and the record's further lines.
    umask 077
    [ -d "$home" ] || fail not_found "jobs are kept in the home directory, and $home is missing"
    { mkdir -p "${dir%/*}" && chmod 700 "$root" && mkdir "$dir"; } || fail_storage "$dir" "cannot make the job's directory"
    # With a block to spare for the log. A job whose output cannot be kept must not start.
    if ! { printf %s "$1" >"$dir/command" && cat >"$dir/stdin" && echo >"$dir/log" &&
        printf "version 1\nstarted %s\n%s\n" "$now" "$3" >"$dir/record" && true >"$dir/log"; }; then
        trap 'rm -rf "$dir"' EXIT
        fail_storage "$root" "cannot write the job's record"
    fi
    [ $(wc -c <"$dir/stdin") = "$2" ] || { rm -rf "$dir"; fail io "the job's input did not arrive whole"; }
    say created "${SHELL:-/bin/sh}"
    prune
    succeed
    ;;
list)
    [ -d "$home" ] || fail not_found "jobs are kept in the home directory, and $home is missing"
    [ ! -d "$root" ] || [ -r "$root" ] || fail permission_denied "cannot read $root"
    for file in "${dir%/*}"/*/record; do
        dir=${file%/record}
        [ ! -r "$file" ] || { examine && describe 2000; }
    done
    succeed
    ;;
sealed)
    say sealed
    cat "$root"/*/record "$root"/in.*/*/record 2>/dev/null | grep "^sealed "
    succeed
    ;;
esac

[ -r "$dir/record" ] || fail not_found "there is no job \"${id##*/}\". List the host's jobs to see which there are"
case $verb in
launch)
    # SHELL, and the user to become, if any, or what enters a container. That user's shell, or the
    # one inside, reads its work from stdin.
    run='"$2" -c "$(cat "$1/command" || echo exit 126)"'
    if [ "$3" ]; then
        run=$3
    elif [ "$2" ]; then
        if have sudo; then
            run='sudo -u "$3" -- sh'
        elif case $(id -u)/$(uname) in 0/Linux | 0/OpenBSD) have su ;; *) false ;; esac then
            run='su -s /bin/sh -- "$3"'
        else
            doas -n -u "$2" -- sh -c : || fail unsupported "a job as $2 needs sudo, or a doas rule with nopass"
            run='doas -n -u "$3" -- sh'
        fi
        run=$run' -c "$4" sshops-job "$2"'
    fi
    # Without setsid, job control gives the job a process group of its own.
    if have setsid; then detach="setsid"; else detach="" && trap "" HUP && set -m; fi
    naps=10 bound=
    if logout_kills; then
        if find_scope; then detach="$scope $detach" naps=1000; else bound="ends_at_logout yes$newline"; fi
    fi
    exec 3<"$dir/stdin"
    # The runner outlives TERM, to record the exit of a command that does too.
    $detach sh -c "trap : TERM; $run"'; echo "exit $? $(date +%s)" >>"$1/record"' \
        sshops-job "$dir" "$1" "$2" 'IFS= read -r s && eval "$(printf %b "$s")"; exit 126' \
        <&3 3<&- >>"$dir/log" 2>&1 &
    runner=$!
    identify $runner
    if ! printf "identity %s\npid %s\n%s" "$identity" $runner "$bound" >>"$dir/record"; then
        kill -KILL -$runner $runner 2>/dev/null
        fail_storage "$dir" "cannot write the job's record, so it was stopped"
    fi
    # Once the runner has left this session, nothing here can end it.
    while [ "$detach" ] && [ $naps -gt 0 ] && ! kill -0 -$runner 2>/dev/null; do
        identify $runner
        [ "$identity" ] || break
        sleep 0.01 2>/dev/null || sleep 1
        naps=$((naps - 1))
    done
    rm -f "$dir/stdin"
    say launched $runner "${bound:+yes}"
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
        [ "$4" = false ] || { measure_log && [ "$size" -le "$offset" ]; } || break
        sleep 0.1 2>/dev/null || { sleep 1 && tenths=$((tenths - 9)); }
        tenths=$((tenths - 1))
        case $stopping/$pid in 0/?*) ;; *) tell_time ;; esac
        examine
    done
    tell_time
    measure_log
    [ "$offset" -ge 0 ] || offset=$((size > limit ? size - limit : 0))
    [ "$offset" -le "$size" ] || offset=$size
    [ "$limit" -le $((size - offset)) ] || limit=$((size - offset))
    describe 131072
    say log "$size" "$offset" "$limit"
    [ "$limit" = 0 ] || tail -c "+$((offset + 1))" "$dir/log" | first_bytes "$limit"
    ;;
stopping)
    load
    if [ -z "$ended" ] && [ "$pid" ] && is_running "$pid $recorded"; then
        # A full disk must not keep a job from being stopped.
        echo "stopping $now" >>"$dir/record"
        say stopping "$pid"
    fi
    ;;
stopped | stop_failed)
    echo "$verb $now" >>"$dir/record" || fail_storage "$dir" "the job was stopped, but that cannot be recorded"
    ;;
esac
succeed
