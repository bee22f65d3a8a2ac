# shellcheck shell=sh disable=SC2034,SC2154,SC2086,SC3067,SC2012,SC2030,SC2031
# Functions for the records of changes, whose format is in docs/changes.md. $dir is one record.
users_locale=${LC_ALL-} users_umask=$(umask) uid=$(id -u)
export LC_ALL=C
unset QUOTING_STYLE TIME_STYLE BLOCK_SIZE LS_BLOCK_SIZE POSIXLY_CORRECT
umask 077
newline="
"

exists() { [ -e "$1" ] || [ -L "$1" ]; }

# Usage: is_within PATH FOLDER
is_within() {
    case $1/ in "${2%/}"/*) return 0 ;; esac
    return 1
}

# Short at first, since most steps are.
nap() {
    if [ $((naps += 1)) -le 100 ]; then set -- 0.02; else set -- 0.2; fi
    sleep "$1" 2>/dev/null || sleep 1
}
naps=0

# Whether only root can replace what lies at this path.
is_roots_alone() (
    until cd -P "${1:-/}" 2>/dev/null; do set -- "${1%/*}"; done
    above=$PWD
    set -- /
    while [ "${above#/}" ]; do set -- "$@" "$above" && above=${above%/*}; done
    ls -ldn "$@" | awk '$3 != 0 || ($1 ~ /^(.....w|........w)/ && $1 !~ /^.........t/) { exit 1 }'
)

# Usage: find_store [HOME]. Sets $store, the folder with this user's records on this machine.
find_store() {
    home=$1
    if [ -z "$home" ]; then
        name=$(id -un)
        case $name in *[!A-Za-z0-9._-]*) home=$HOME ;; *) eval "home=~$name" ;; esac
    fi
    base=$home/.local/state/sshops
    if [ "$uid" = 0 ]; then
        case $home in /*) [ -d "$home" ] && [ -w "$home" ] && is_roots_alone "$base/changes" ;; *) false ;; esac ||
            base=/var/lib/sshops
    elif [ ! -O "$home" ] || [ ! -w "$home" ]; then
        base=/var/tmp/sshops-$uid
        ! exists "$base" || { [ ! -L "$base" ] && [ -O "$base" ]; } ||
            fail permission_denied "$base, where changes are recorded, belongs to another user. Remove it"
    fi
    # Hosts can share a home.
    machine=
    { read -r machine </etc/machine-id; } 2>/dev/null
    store=$base/changes/${machine:-local}
}

make_store() {
    { mkdir -p "$store" && chmod 700 "$store"; } || fail_storage "$store" "the change cannot be recorded"
    if [ -L "$store" ] || [ ! -O "$store" ] || [ ! -O "$base" ]; then
        fail permission_denied "$store, where changes are recorded, belongs to another user. Remove it"
    fi
}

refuse_repeat() {
    fail conflict "this machine has had change $id already, under another name. Name it once"
}

# Sets $identity to what tells a process from a later one with its number. Empty if it is gone.
identify() {
    identity=
    if [ -r /proc/self/stat ]; then
        { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 0
        { read -r boot </proc/sys/kernel/random/boot_id; } 2>/dev/null
        set -- ${stat##*) }
        [ "$1" = Z ] || identity=$boot/${20}
    else
        identity=$(TZ=UTC ps -o lstart= -p "$1" | tr -d " ")
    fi
}

# Usage: is_running "PID IDENTITY"
is_running() {
    [ "$1" ] && identify "${1%% *}" && [ "$identity" ] && [ "$identity" = "${1#* }" ]
}

note() { printf "%s\n" "$*" >>"$dir/record"; }

# Usage: note_process ROLE PID
note_process() { identify "$2" && note "$1" "$2" "$identity"; }

load() {
    version="" until=0 session="" watchdog="" worker="" running="" sum=cksum acls=no
    while read -r key value; do
        case "$key $value" in
        version*) version=$value ;;
        "until "*[!0-9]*) ;;
        "until "?*) until=$value ;;
        "session "*) session=$value ;;
        "watchdog "*) watchdog=$value ;;
        "worker "*) worker=$value ;;
        "running "*) running=$value ;;
        "sum sha256sum" | "sum md5sum") sum=$value ;;
        "acls yes") acls=yes ;;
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

# Usage: become NEW OLD... Of two that rename the same file, exactly one succeeds, on a full disk too.
become() {
    next=$1
    shift
    for previous in "$@"; do
        ! mv "$dir/state.$previous" "$dir/state.$next" 2>/dev/null || return 0
    done
    return 1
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

# Usage: ... | refuse_overlap ID PATHS. The lines on stdin are those of the change ID.
refuse_overlap() {
    while IFS= read -r theirs; do
        case $theirs in /*) ;; *) continue ;; esac
        rest=$2$newline
        while [ "$rest" ]; do
            ours=${rest%%"$newline"*} rest=${rest#*"$newline"}
            if [ "$ours" ] && { is_within "$ours" "$theirs" || is_within "$theirs" "$ours"; }; then
                fail conflict "change $1 is still armed on $theirs. Wait until it has ended, or undo it"
            fi
        done
    done
}

# Usage: lock_paths ID PATHS USER. Fails if another change is at work on these paths. Otherwise none
# can start before unlock_paths.
lock_paths() {
    identify $$
    now=$(date +%s)
    me="$now $$ $identity" tries=0
    until ln -s "$me" "$store/lock" 2>/dev/null; do
        tries=$((tries + 1))
        if holder=$(readlink "$store/lock"); then
            # A holder whose link has gone silent lives on, and must not block others for ever.
            { is_running "${holder#* }" && [ "${holder%% *}" -gt $((now - 60)) ]; } ||
                [ "$holder" != "$(readlink "$store/lock")" ] || rm -f "$store/lock"
            [ "$tries" -lt 150 ] || fail conflict "another change holds $store/lock. Try again"
        elif [ "$tries" -ge 10 ]; then
            fail_storage "$store/lock" "the change cannot be recorded"
        fi
        nap
    done
    (
        for dir in "$store"/????????; do
            [ "${dir##*/}" != "$1" ] || continue
            watchdog=
            examine
            case $state in
            preparing) load && is_running "$session" && [ "$now" -le "$until" ] || continue ;;
            armed | applied | reverting) ;;
            *) continue ;;
            esac
            refuse_overlap "${dir##*/}" "$2" <"$dir/paths"
        done
        for pointer in "$store"/*.as; do
            { read -r version user until <"$pointer"; } 2>/dev/null || continue
            [ "$version" = 1 ] && [ "$user" != "$3" ] && [ "$now" -le "$until" ] || continue
            name=${pointer##*/}
            refuse_overlap "${name%.as}" "$2" <"$pointer"
        done
    ) || { unlock_paths; exit 1; }
}

unlock_paths() { [ "$(readlink "$store/lock")" != "$me" ] || rm -f "$store/lock"; }

# A record that may hold the only good copies stays.
prune() {
    find "$store"/????????/record "$store"/*.as -mtime +6 2>/dev/null | head -n 100 | while IFS= read -r old; do
        case $old in *.as) [ -z "$(find "$old" -mtime +30)" ] || rm -f "$old"; continue ;; esac
        dir=${old%/record}
        load
        examine
        case $version/$state in 1/kept | 1/reverted | 1/preparing | 1/none) remove_tree "$dir" ;; esac
    done
}

remove_tree() {
    rm -rf "$1" 2>/dev/null || { chmod -R u+rwx "$1" && rm -rf "$1"; }
}

# Usage: blob NAME <FILE. Prints the name, and the bytes as lines of hex.
blob() {
    if command -v od >/dev/null; then hex=$(od -An -v -tx1); else hex=$(hexdump -v -e '16/1 "%02x" "\n"'); fi &&
        printf "blob %s\n%s\n" "$1" "$hex"
}

# A link in a record could make us show or restore a file that the policy protects.
is_record() {
    for name in "" /record /paths /before /after /difference /undo_command /output /undo_output /errors; do
        [ ! -L "$dir$name" ] || return
    done
    [ -r "$dir/record" ]
}

# Builtins only, since a list can be long.
summarise() {
    load
    examine
    printf "change %s\nstate %s\n" "${dir##*/}" "$state"
    ! is_running "$session" || echo attended
    while IFS= read -r line; do printf "record %s\n" "$line"; done <"$dir/record"
    [ ! -f "$dir/paths" ] || while IFS= read -r line; do printf "path %s\n" "$line"; done <"$dir/paths"
}

report() {
    summarise
    printf "folder %s\n" "$dir"
    for name in output undo_output errors; do
        [ ! -s "$dir/$name" ] || tail -c 16385 "$dir/$name" | blob $name
    done
}
