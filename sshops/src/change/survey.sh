# shellcheck shell=sh disable=SC2154,SC2016,SC3067,SC2015
# Usage: survey.sh MAX_ENTRIES MAX_EDITED edit|link|path PATH..., after record.sh and tree.sh.
# Changes nothing. Prints fields that end in NUL, with every path free of links. For an edit: "edit",
# the path, its checksum or "absent", its size, and that many bytes. For a path: "path", the path, and
# how many entries and bytes it holds; if it is a link, the same follows for its "target".
# For a link: as for a path, without the target, and nothing if it is no link.
max_entries=$1 max_edited=$2
shift 2
choose_tools

# Frees the folders of $file from links. If one is missing, $file becomes that.
resolve_parent() {
    while case $file in ?*/) file=${file%/} ;; *) false ;; esac do :; done
    case $file in / | */. | */..) ! cd -P "$file" 2>/dev/null || { file=$PWD; return; } ;; esac
    until cd -P "${file%/*}/" 2>/dev/null; do
        file=${file%/*} lacks_folder=yes
        [ ! -d "$file" ] || fail permission_denied "$file cannot be entered. Use sudo"
        ! exists "$file" || fail invalid_input "$file is not a folder"
    done
    file=${PWD%/}/${file##*/}
}

follow() {
    hops=0
    while [ -L "$file" ]; do
        [ $((hops += 1)) -le 40 ] || fail invalid_input "$named is in a loop of symlinks"
        link=$(readlink "$file") || fail io "the symlink $file cannot be read"
        case $link in /*) file=$link ;; *) file=${file%/*}/$link ;; esac
        resolve_parent
    done
}

can_restore() {
    if [ -e "$file" ] && [ ! -L "$file" ]; then [ -w "$file" ] || [ -O "$file" ]; else [ -w "${file%/*}/" ]; fi
}

measure() {
    entries=0 bytes=0
    if exists "$file"; then
        entries=$(($(find "$file" 2>/dev/null | head -n $((max_entries + 1)) | wc -l)))
    fi
    if [ $entries -gt 0 ] && [ $entries -le "$max_entries" ]; then
        unreadable=$(find "$file" 2>&1 >/dev/null) ||
            fail permission_denied "$file cannot be copied aside: ${unreadable%%"$newline"*}. Use sudo"
        [ -z "$(find "$file" -name "*$newline*")" ] ||
            fail unsupported "$file holds a name with a line break, which cannot be recorded. Rename it, or name other paths"
        bytes=$(find "$file" | tr "\n" "\000" | xargs -0 ls -ldn | awk '/^-/ { bytes += $5 } END { printf "%.0f", bytes }')
    fi
    printf "%s\000" "$1" "$file" "$entries" "$bytes"
}

while [ $# -gt 0 ]; do
    named=$2 file=$2 lacks_folder=
    resolve_parent
    if [ "$1" = link ]; then
        if [ -L "$file" ] && can_restore; then measure path; fi
    elif [ "$1" = path ]; then
        can_restore || fail permission_denied "$file could not be put back: it is not writable. Use sudo"
        measure path
        if [ -L "$file" ]; then
            follow
            if { [ -f "$file" ] || [ -d "$file" ] || [ ! -e "$file" ]; } && can_restore; then measure target; fi
        fi
    else
        follow
        [ -z "$lacks_folder" ] || fail not_found "the folder $file does not exist. Make it first"
        if [ -e "$file" ]; then
            [ -f "$file" ] || fail invalid_input "$named is not a regular file"
            [ -r "$file" ] && [ -w "$file" ] || fail permission_denied "$named is not writable. Use sudo, or check its mode and its file system"
            { checksum=$($sum <"$file") && size=$(($(wc -c <"$file"))); } || fail io "$named cannot be read"
            [ "$size" -le "$max_edited" ] || fail invalid_input "$named is too large to edit. Name it in paths, and change it with the command"
            printf "%s\000" edit "$file" "${checksum%% *}" "$size"
            cat "$file" || fail io "$named cannot be read"
        else
            can_restore || fail permission_denied "the folder of $named is not writable. Use sudo, or check its mode and its file system"
            printf "%s\000" edit "$file" absent 0
        fi
        printf "\000"
    fi
    shift 2
done
succeed
