# shellcheck shell=sh disable=SC2154,SC2086,SC2317,SC2015
# Usage: session.sh HOME ID, after record.sh and tree.sh.
# Takes one step for each line that it reads, and ends each answer with a line that holds a dot.
# It is started before the change, so that it keeps its rights whatever the change does to sudo.
find_store "$1"
id=$2 program="" holds_lock=""
dir=$store/$id
trap 'exit 1' HUP TERM PIPE

# Leaves nothing behind, unless the watchdog has begun.
discard() {
    # At a logout systemd sends TERM and then HUP, and the second would end this halfway.
    trap "" HUP TERM PIPE
    read_state
    if [ "$state" = none ] || become discarded preparing; then remove_tree "$dir"; fi
}

create() {
    make_store
    ! exists "$dir" || refuse_repeat
    trap discard EXIT
    choose_tools
    now=$(date +%s)
    # The reserve is given up when a revert may need room.
    { mkdir "$dir" "$dir/new" "$dir/old" && true >"$dir/edits" && true >"$dir/paths" && true >"$dir/errors" &&
        dd if=/dev/zero of="$dir/reserve" bs=1024 count=64 2>/dev/null &&
        note "version 1${newline}started $now${newline}until $((now + $1))${newline}sum $sum${newline}acls $acls" &&
        note_process session $$; } || fail_storage "$dir" "the change cannot be recorded"
    load
}

copy_aside() {
    look || fail io "the paths cannot be listed. Files in them may be coming and going"
    before=$live
    { lines "$before" >"$dir/before" && mount_points >"$dir/mounts"; } || fail_storage "$dir" "the change cannot be recorded"
    while IFS= read -r root; do
        ! exists "$root" || { mkdir -p "$dir/old${root%/*}" && cp -a "$root" "$dir/old$root"; } ||
            fail_storage "$dir" "$root cannot be copied aside"
    done <"$dir/paths"
    if ! look || [ "$live" != "$before" ]; then
        fail conflict "files changed while they were being copied aside. Name only paths that nothing else writes to"
    fi
    case $before in *" unread:"*) fail permission_denied "a file in the paths cannot be read, so it cannot be copied aside. Use sudo" ;; esac
    # The copies must outlast a power cut.
    if [ "$(lines "$before" | wc -l)" -le 100 ]; then
        find "$dir/old" "$dir/before" -type f | tr "\n" "\000" | xargs -0 sync
    else
        sync -f "$dir"
    fi 2>/dev/null
}

# Each line of the file edits has the checksum that the client saw, the new size, and the path.
try_edits() {
    number=0
    while IFS= read -r edit; do
        path=/${edit#* /} content=$dir/new/$((number += 1)) size=${edit#* }
        [ "$(size_of "$content")" = "${size%% *}" ] || fail_storage "$dir" "the new content of $path cannot be stored"
        found=absent
        ! exists "$path" || found=$($sum <"$path")
        [ "${found%% *}" = "${edit%% *}" ] || fail conflict "$path has changed since it was read. Try again"
        [ -w "${path%/*}/" ] || continue
        trial=${path%/*}/.sshops-$id.tmp
        (set -C && cat "$content" >"$trial") || { (fail_storage "$trial" "$path cannot be written"); rm -f "$trial"; exit 1; }
        rm -f "$trial"
    done <"$dir/edits"
}

snapshot() {
    roots=$(cat "$dir/paths")
    real_store=$(cd -P "$store" && pwd)
    while IFS= read -r root; do
        if is_within "$real_store" "$root" || is_within "$root" "$real_store"; then
            fail invalid_input "$root holds the records of changes, in $store. Name the files or folders in it that will change"
        fi
    done <"$dir/paths"
    lock_paths "$id" "$roots"
    true >"$dir/state.preparing"
    unlock_paths
    [ -e "$dir/state.preparing" ] || fail_storage "$dir" "the change cannot be recorded"
    copy_aside
    try_edits
    if ! cp_keeps_all; then
        [ "$acls" = yes ] || echo acl
        echo xattrs
    elif [ "$acls" = no ]; then
        case $before in *" + "*) echo acl ;; esac
    fi
    prune
}

# Prints the id of a new watchdog, which waits for `go`.
launch() {
    load
    set -- sh -s "$dir" $$ "$@"
    # A scope of its own outlives a logout and a restart of sshd.
    if [ "$uid" = 0 ] && [ -d /run/systemd/system ] && systemd-run --scope --quiet true </dev/null >/dev/null 2>&1; then
        set -- systemd-run --scope --quiet --description="sshops change $id" "$@"
    fi
    if command -v setsid >/dev/null; then set -- setsid "$@"; elif command -v nohup >/dev/null; then set -- nohup "$@"; fi
    printf %b "$program" 2>/dev/null | (umask "$users_umask" && export LC_ALL="$users_locale" && exec "$@") >/dev/null 2>&1 &
    # In some shells this is only its parent, so it notes its own id.
    starting=$! earlier=$watchdog naps=0
    until load && [ "$watchdog" != "$earlier" ]; do
        kill -0 $starting 2>/dev/null && [ $naps -lt 150 ] || fail_storage "$dir" "the watchdog did not start"
        nap
    done
    launched=${watchdog%% *}
    echo $launched
}

go() {
    read_state
    [ "$state" != preparing ] || [ "$(date +%s)" -le "$until" ] || fail timeout "the time ran out before anything was changed"
    waiting=$state
    kill -USR1 $launched
    while read_state && [ "$state" = "$waiting" ] && [ "$state" != reverting ] && is_running "$watchdog"; do nap; done
}

# Prints the paths that are neither as the change left them nor as they were before it.
changed_since() {
    before=$(cat "$dir/before") || fail io "the record of change $id is damaged"
    after=$before
    [ ! -f "$dir/after" ] || after=$(cat "$dir/after")
    look || fail io "the paths cannot be listed. Files in them may be coming and going"
    { differences "$before" "$live"; differences "$after" "$live"; } |
        awk '{ path = substr($0, index($0, " /") + 1) } seen[path]++ { print "changed " substr(path, 1, length(path) - 1) }'
}

while IFS= read -r request; do
    argument=${request#* }
    case ${request%% *} in
    program)
        # The watchdog's text, in pieces.
        program=$program$argument
        continue
        ;;
    create) create "$argument" ;;
    put)
        printf %b "${argument#* }" >>"$dir/${argument%% *}" || fail_storage "$dir" "the change cannot be recorded"
        continue
        ;;
    snapshot) snapshot ;;
    open)
        is_record || fail not_found "there is no change $id"
        load
        [ "$version" = 1 ] || fail unsupported "change $id was recorded by a newer sshops"
        note_process session $$
        ;;
    compare)
        changed_since
        describe_differences
        ;;
    claim)
        rm -f "$dir/reserve"
        lock_paths "$id" "$(cat "$dir/paths")"
        holds_lock=yes
        trap unlock_paths EXIT
        examine
        echo "$state"
        ;;
    release) [ -z "$holds_lock" ] || { trap - EXIT && unlock_paths; } ;;
    launch) launch $argument ;;
    go) go ;;
    wait)
        # It answers within seconds, so that a dead link shows.
        examine
        ticks=0
        while [ "$state" = "$argument" ] && [ $((ticks += 1)) -le 5 ]; do
            nap
            examine
        done
        echo "$state"
        ;;
    keep)
        naps=0
        ! become kept applied || rm -f "$dir/reserve"
        read_state
        echo "$state"
        ;;
    measure) record_outcome 2>/dev/null ;;
    revert)
        naps=0
        # A `go` that is still on its way must not start it.
        become discarded preparing
        ! become reverting armed applied || [ -z "$argument" ] || note failed "$argument"
        ;;
    report)
        report
        [ ! -f "$dir/difference" ] || cat "$dir/difference"
        ;;
    esac
    echo .
done
succeed
