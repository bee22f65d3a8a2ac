# shellcheck shell=sh disable=SC2153,SC2154,SC2086,SC2317,SC2034,SC2016
# Usage: watchdog DIR apply SESSION SECONDS | DIR revert SESSION | DIR boot | DIR hold_boot
# with the variables in capitals set.
command=$COMMAND undo_command=$UNDO_COMMAND shell=$USERS_SHELL undo_seconds=$UNDO_SECONDS
#
# It runs apart from any login, with the rights that it will need. It does all that alters the paths,
# so nothing can do so behind a revert's back.

fail() {
    printf "%s\n" "$2" >&2
    exit 1
}

# Usage: run_command TEXT OUTPUT &
run_command() {
    trap - TERM
    exec >>"$dir/$2" 2>&1
    umask "$users_umask"
    if [ "$users_locale" ]; then LC_ALL=$users_locale; else unset LC_ALL; fi
    if [ "$task" = boot ]; then
        # What it starts must outlive our unit. systemd-run would expand the text, and log it.
        export SSHOPS_UNDO="$1"
        exec systemd-run --scope --quiet --description="sshops change ${dir##*/}" \
            setsid sh -c 'set -- "$SSHOPS_UNDO"; unset SSHOPS_UNDO; exec "$0" -c "$1"' "$shell"
    fi
    ! have setsid || exec setsid "$shell" -c "$1"
    exec "$shell" -c "$1"
}

# Ends processes and all that they have started, and fails if something is left.
stop() {
    survivors=$(sh -c "$STOP_SCRIPT" sshops kill TERM "$@")
    [ -z "$survivors" ] || { note unstopped $survivors; return 1; }
}

limit_output() {
    [ $((naps % 10)) != 0 ] || [ -z "$(find "$dir/$1" -size +32768 2>/dev/null)" ] || true >"$dir/$1"
}

apply() {
    code=0
    save_edits || code=1
    [ ! -d "$dir/staged" ] || rm -rf "$dir/staged"
    if [ $code = 1 ]; then
        rm -f "$dir/reserve"
    elif ! sync_mirrors put; then
        code=1
        note failed edit
    elif [ "$command" ]; then
        { note commanded && flush "$dir/record"; } || exit 1
        run_command "$command" output &
        running=$!
        note_process running $running
        wait $running || { code=$?; rm -f "$dir/reserve"; note failed command $code; }
    fi
    load
    record_outcome
    note_detached
    note_new_links
    [ $code = 1 ] || note_dangling_links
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
        elif [ -z "$is_ending" ] && [ -e "$dir/renewed" ]; then
            kill $timer 2>/dev/null
            sleep "$TIMEOUT_SECONDS" &
            timer=$!
            rm -f "$dir/renewed"
        elif [ "$is_ending" ] || ! kill -0 $timer 2>/dev/null; then
            ! become reverting armed applied || note expired "$state"
            nap
        else
            limit_output output
            nap
        fi
    done
    kill $timer 2>/dev/null
    [ "$state" = reverting ] && return
    # The session that has kept it clears up, unless it is lost first.
    naps=0
    while is_running "$session" && [ -e "$dir/reserve" ] && [ $naps -lt 120 ]; do nap; done
    flush "$dir"
    stand_down
    exit 0
}

# Usage: within_seconds SECONDS COMMAND... Gives its status, and sets $is_late if it had to be stopped.
within_seconds() {
    sleep "$1" &
    timer=$! is_late=
    shift
    "$@" &
    limited=$! naps=0
    while kill -0 $limited 2>/dev/null && kill -0 $timer 2>/dev/null; do
        limit_output undo_output
        nap
    done
    kill -KILL $timer 2>/dev/null
    if kill -0 $limited 2>/dev/null; then
        stop $limited
        is_late=yes
        return 1
    fi
    wait $limited
}

run_undo_command() {
    ! has_systemd || within_seconds 20 lift_start_limits >/dev/null 2>&1
    within_seconds $undo_seconds run_command "$undo_command" undo_output && return
    code=$?
    [ -z "$is_late" ] || code=timeout
    note undo_failed $code
    return 1
}

# One that moves a folder back, for example, finds its place taken.
note_what_undo_command_did() (
    before=$live
    look 2>/dev/null || exit 0
    first_differences | while IFS= read -r path; do note undo_altered "$path"; done
)

# What others have written since the command stays. A service that it restarted may be among them.
note_later_writes() {
    first_differences | while IFS= read -r path; do
        case $left$newline in *" $path/$newline"*) ;; *) note later "$path" ;; esac
    done
}

stop_the_change() {
    set --
    for process in "$worker" "$running"; do ! is_running "$process" || set -- "$@" "${process%% *}"; done
    [ $# = 0 ] || stop "$@"
}

load_outcome() {
    if [ -f "$dir/after" ]; then after=$(read_manifest after); else record_outcome; fi
}

# Lets the boot go on, and waits for its services.
await_services() {
    # It has read the units before they were put back.
    systemctl daemon-reload
    true >"$marker"
    waited=0
    until systemctl is-active --quiet multi-user.target || [ $((waited += 1)) -gt 600 ]; do sleep 0.2; done
    # An undo command that reboots must not do so for ever.
    remove_boot_revert
}

is_shutting_down() { [ -e "$dir/boot" ] && [ "$(systemctl is-system-running 2>/dev/null)" = stopping ]; }

# The undo command is about to restart what has failed.
note_why() {
    [ "$task" = apply ] && [ -z "$has_passed$is_ending$edited" ] || return 0
    has_systemd || [ "$(engines_in_use)" ] || return 0
    within_seconds 5 explain_failure || [ -z "$is_late" ] || echo "${newline}= unchecked the logs gave no answer in 5 s"
}

revert() {
    trap "" TERM
    rm -f "$dir/reserve" "$dir/undo_output"
    note reverting
    load
    verdict=reverted are_back="" restored="" left="" is_left_known=""
    stop_the_change || verdict=revert_failed
    load
    [ ! -d "$dir/staged" ] || rm -rf "$dir/staged"
    [ "$has_snapshot" ] && load_outcome && { (note_why >>"$dir/why") 2>/dev/null || true; } && is_known=yes && restore && are_back=yes && note_later_writes
    [ "$task" != boot ] || await_services
    # No service would start now, so the next boot runs the undo command.
    ! is_shutting_down || exit 0
    # It runs even if files are left, since it may be what lets the owner in again.
    [ -z "$undo_command" ] || [ "$edited" = 0 ] || run_undo_command || verdict=revert_failed
    [ -z "$undo_command" ] || [ -z "$are_back" ] || note_what_undo_command_did
    # The undo command, or the boot, may have brought back a folder or a mount that was in the way.
    if [ -z "$are_back" ] && [ "$is_known" ] && { [ "$undo_command" ] || [ "$task" = boot ]; }; then
        earlier=$restored
        ! restore || are_back=yes
        [ "$restored" = "$earlier" ] || [ -z "$are_back" ] || [ -z "$undo_command" ] || note restored_late
    fi
    [ "$are_back" ] || { note restore_failed; verdict=revert_failed; }
    note_what_is_left
    stand_down
    become $verdict reverting
}

# Usage: await_go SESSION. A session may end just after it has said so.
await_go() {
    myself=$watchdog is_attended=yes
    until load && [ "$may_start" = "$myself" ]; do
        [ -z "$is_ending" ] && [ "$is_attended" ] || return
        if kill -0 "$1" 2>/dev/null; then nap; else is_attended=; fi
    done
}

hold_boot() {
    waited=0
    while [ ! -e "$marker" ] && [ -e "$dir/boot" ] && [ $((waited += 1)) -le $((boot_seconds * 10)) ]; do sleep 0.1; done
}

watchdog() {
    dir=$1 task=$2 is_ending="" has_snapshot="" is_known=""
    name_unit
    [ "$task" != hold_boot ] || { hold_boot; exit 0; }
    exec </dev/null 2>>"$dir/errors"
    trap : HUP PIPE
    # A shutdown sends this, as does a logout that ends the user's processes. KILL would follow.
    trap is_ending=yes TERM
    [ "$task" != boot ] || rm -f "$dir/reserve"
    note_process watchdog $$ || [ "$task" = boot ] || exit
    load
    ! load_snapshot || has_snapshot=yes
    case $task in
    apply) [ "$has_snapshot" ] && await_go "$3" && guard "$4" || exit ;;
    revert)
        await_go "$3" || { [ ! -e "$dir/state.kept" ] || stand_down; exit; }
        [ ! -e "$dir/state.revert_failed" ] || true >"$dir/errors"
        become reverting armed applied kept revert_failed || [ -e "$dir/state.reverting" ] || exit
        ;;
    boot)
        restore_context
        read_state
        cut_in=$state
        become reverting armed applied || [ -e "$dir/state.reverting" ] || { await_services; stand_down; exit 0; }
        note booted "$cut_in"
        ;;
    esac
    revert
}

# Last, so that a text which has not arrived whole does nothing.
watchdog "$@"
