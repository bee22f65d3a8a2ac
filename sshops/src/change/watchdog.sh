# shellcheck shell=sh disable=SC2154,SC2086,SC2317,SC2034
# Usage: watchdog DIR SESSION apply|revert [SECONDS], after record.sh and tree.sh, and with $command,
# $undo_command, $shell, $undo_seconds and $stop_script set.
#
# It runs apart from any login, with the rights that it will need. It does all that alters the paths,
# so nothing can do so behind a revert's back.

# Usage: run_command TEXT OUTPUT &
run_command() {
    trap - TERM
    exec >>"$dir/$2" 2>&1
    umask "$users_umask"
    if [ "$users_locale" ]; then LC_ALL=$users_locale; else unset LC_ALL; fi
    ! command -v setsid >/dev/null || exec setsid "$shell" -c "$1"
    exec "$shell" -c "$1"
}

# Ends processes and all that they have started, and fails if something is left.
stop() {
    survivors=$(sh -c "$stop_script" sshops kill TERM "$@")
    [ -z "$survivors" ] || { note unstopped $survivors; return 1; }
}

limit_output() {
    [ $((naps % 10)) != 0 ] || [ -z "$(find "$dir/$1" -size +32768 2>/dev/null)" ] || true >"$dir/$1"
}

apply() {
    number=0
    while IFS= read -r edit; do
        path=/${edit#* /}
        write_edit "$dir/new/$((number += 1))" || { note failed edit; exit 1; }
    done <"$dir/edits"
    rm -rf "$dir/new"
    [ $number = 0 ] || record_outcome
    [ "$command" ] || exit 0
    run_command "$command" output &
    running=$!
    note_process running $running
    wait $running
    code=$?
    [ $code = 0 ] || { rm -f "$dir/reserve"; note failed command $code; }
    record_outcome
    [ $code = 0 ]
}

# Usage: guard SECONDS. Returns if the change has to be reverted.
guard() {
    sleep "$1" &
    timer=$!
    become armed preparing || { kill $timer; exit; }
    apply &
    applying=$!
    note_process worker $applying
    while read_state; do
        case $state in armed | applied) ;; *) break ;; esac
        if [ "$applying" ] && ! kill -0 $applying 2>/dev/null; then
            wait $applying
            case $? in
            0) become applied armed ;;
            1) become reverting armed ;;
            *) ! become reverting armed || note failed command ;;
            esac
            applying="" naps=0
        elif [ "$is_ending" ] || ! kill -0 $timer 2>/dev/null; then
            ! become reverting armed applied || note expired "$state"
            nap
        else
            limit_output output
            nap
        fi
    done
    kill $timer 2>/dev/null
    [ "$state" = reverting ] || exit 0
}

run_undo_command() {
    [ "$undo_command" ] || return 0
    sleep $undo_seconds &
    timer=$!
    run_command "$undo_command" undo_output &
    undoing=$! naps=0
    while kill -0 $undoing 2>/dev/null && kill -0 $timer 2>/dev/null; do
        limit_output undo_output
        nap
    done
    kill -KILL $timer 2>/dev/null
    if kill -0 $undoing 2>/dev/null; then
        stop $undoing
        note undo_failed timeout
        return 1
    fi
    wait $undoing || { note undo_failed $?; return 1; }
}

revert() {
    trap "" TERM
    rm -rf "$dir/reserve" "$dir/new" "$dir/undo_output"
    note reverting
    load
    verdict=reverted
    set --
    for process in "$worker" "$running"; do ! is_running "$process" || set -- "$@" "${process%% *}"; done
    if [ $# -gt 0 ]; then
        stop "$@" || verdict=revert_failed
        rm -f "$dir/after.new" "$dir/difference.new"
        record_outcome
    fi
    restore || { note restore_failed; verdict=revert_failed; }
    # Even so, since it may be what lets the owner in again.
    run_undo_command || verdict=revert_failed
    become $verdict reverting
}

watchdog() {
    dir=$1 may_start="" is_ending=""
    exec </dev/null 2>>"$dir/errors"
    trap : HUP PIPE
    trap may_start=yes USR1
    # A shutdown sends this, as does a logout that ends the user's processes. KILL would follow.
    trap is_ending=yes TERM
    note_process watchdog $$ || exit
    until [ "$may_start" ]; do
        [ -z "$is_ending" ] && { kill -0 "$2" 2>/dev/null || [ "$may_start" ]; } || exit
        nap
    done
    load
    if [ "$3" = apply ]; then
        guard "$4"
    else
        become reverting armed applied kept revert_failed || [ -e "$dir/state.reverting" ] || exit
    fi
    revert
}
