# shellcheck shell=sh disable=SC2034,SC2154,SC2086
# One record, the folder $dir. Its format is in docs/changes.md.

note() { printf "%s\n" "$*" >>"$dir/record"; }

# Usage: note_process ROLE PID
note_process() { identify "$2" && note "$1" "$2" "$identity"; }

load() {
    version="" started=0 until=0 session="" watchdog="" worker="" running="" may_start=""
    sum=cksum acls=no xattr_tool=none flags=no has_commanded="" edited="" has_passed=""
    while read -r key value; do
        case "$key $value" in
        "version "*) version=$value ;;
        "started "*[!0-9]* | "until "*[!0-9]* | "edited "*[!0-9]*) ;;
        "started "?*) started=$value ;;
        "until "?*) until=$value ;;
        "session "*) session=$value ;;
        "watchdog "*) watchdog=$value ;;
        "go "*) may_start=$value ;;
        "worker "*) worker=$value ;;
        "running "*) running=$value ;;
        "sum sha256sum" | "sum md5sum") sum=$value ;;
        "acls yes") acls=yes ;;
        "flags yes") flags=yes ;;
        "xattrs getfattr" | "xattrs getcap") xattr_tool=$value ;;
        "command "*) [ "$version" != 1 ] || has_commanded=yes ;;
        "commanded "*) has_commanded=yes ;;
        "passed "*) has_passed=yes ;;
        "edited "*) edited=$value ;;
        esac
    done <"$dir/record"
}

# Sets $state. It looks twice, since the file may be renamed meanwhile.
read_state() {
    for _ in 1 2; do
        for state in preparing armed applied kept reverting reverted revert_failed; do
            [ ! -e "$dir/state.$state" ] || return 0
        done
    done
    state=none
}

# As read_state, but the state is "interrupted" if its watchdog is gone.
examine() {
    read_state
    case $state in armed | applied | reverting) ;; *) return 0 ;; esac
    is_running "$watchdog" || { load && is_running "$watchdog"; } || {
        read_state
        case $state in armed | applied | reverting) state=interrupted ;; esac
    }
}

# Usage: become NEW OLD... Of two that rename the same file, exactly one succeeds, on a full disk too.
become() {
    next=$1
    shift
    for previous in "$@"; do
        if [ -e "$dir/state.$previous" ] && mv "$dir/state.$previous" "$dir/state.$next" 2>/dev/null; then
            flush "$dir/record" "$dir"
            return 0
        fi
    done
    return 1
}

# A link in a record could make us show or restore a file that the policy protects.
is_record() {
    for name in "" /record /paths /before /after /left /difference /undo_command /output /undo_output /errors /why; do
        [ ! -L "$dir$name" ] || return
    done
    [ -r "$dir/record" ]
}

# Builtins only, since a list can be long.
summarise() {
    load
    examine
    attended=no
    ! is_running "$session" || attended=yes
    say change "${dir##*/}" "$state" "$dir" $attended
    for name in record paths; do
        say $name
        [ ! -f "$dir/$name" ] || while IFS= read -r line; do printf "%s\n" "$line"; done <"$dir/$name"
    done
}

report() {
    summarise
    for name in output undo_output errors; do
        [ ! -s "$dir/$name" ] || { say file $name && tail -c 16385 "$dir/$name"; }
    done
}

show_difference() { [ ! -f "$dir/difference" ] || { say difference && cat "$dir/difference"; }; }

# Usage: list_aside ID. Prints the lines of the index whose entries are still there: see aside.sh.
list_aside() {
    # A full disk can leave it empty, and then nothing was moved.
    [ -f "$aside_store/$1/index" ] && [ -s "$aside_store/$1/index" ] && [ ! -L "$aside_store/$1/index" ] || return 0
    say aside "$1" "$aside_store/$1"
    while IFS= read -r line; do
        case $line in
        version*) lines "$line" ;;
        *) ! exists "$aside_store/$1/${line%% *}/${line##*/}" || lines "$line" ;;
        esac
    done <"$aside_store/$1/index" | head -n $((MAX_LISTED_ASIDE + 2))
}
