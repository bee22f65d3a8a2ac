# shellcheck shell=sh disable=SC2034,SC2154,SC2086,SC2046,SC2016,SC2012,SC2030,SC2031,SC3013,SC2015
# Some files are more than a copy can bring back: one that is mounted into a container, is open for
# writing, has hard links, or has an owner that this user cannot give. While a change is armed, the record
# holds a hard link to each, a pin. The file "pins" has "NUMBER WHY INODE PATH".
max_pins=200

# Usage: can_give UID:GID
can_give() {
    [ "$me" != 0 ] || return 0
    [ "$my_groups" ] || my_groups=" $(id -G) "
    case $1 in "$me":*) case $my_groups in *" ${1#*:} "*) return 0 ;; esac ;; esac
    return 1
}

inode_of() { ls -di "$1" 2>/dev/null | awk '{ print $1; exit }'; }

# Prints "WHY PATH". A file that only has the name of a mounted or open one is among them.
files_to_pin() {
    {
        [ ! -r /proc/self/mountinfo ] || cat $(mount_tables) 2>/dev/null
        echo "="
        lines "$written"
        echo "="
        lines "$before"
    } | awk -v me="$me" -v groups=" $([ "$me" = 0 ] || id -G) " "$awk_functions"'
        part == 0 { sub(/\/\/deleted$/, "", $4); sub(/.*\//, "", $4); source[unescape($4)] = 1 }
        part == 1 { sub(/.*\//, ""); written[$0] = 1 }
        part == 2 && ($2 == "f" || $2 == "d") {
            name = path_in($0); sub(/.*\//, "", name); split($4, owner, ":")
            if (name in source) print "mounted", path_in($0)
            if ($2 == "d") next
            if (name in written) print "open", path_in($0)
            if ($1 > 1 || (me != 0 && (owner[1] != me || !index(groups, " " owner[2] " ")))) rest[++count] = path_in($0)
        }
        END { for (i = 1; i <= count; i++) print "other", rest[i] }'
}

pin_files() {
    written=$(written_files)
    files_to_pin | {
        count=0
        while IFS= read -r line && [ $count -lt $max_pins ]; do
            path=${line#* }
            ! find_inode && case ${line%% *} in mounted) is_mounted_elsewhere "$path" ;; open) has_writer "$path" ;; esac || continue
            inode=$(inode_of "$path")
            [ $((count += 1)) != 1 ] || mkdir "$dir/pinned"
            # It fails for a folder, and on another file system.
            ln "$path" "$dir/pinned/$count" 2>/dev/null
            printf "%s %s %s\n" $count "${line%% *} $inode" "$path" >>"$dir/pins"
        done
    }
}

# Sets $inode and $pin to those of $path, as far as it has them. Fails if it is not listed.
find_inode() {
    inode="" pin=""
    [ ! -s "$dir/pins" ] || while IFS= read -r pinned; do
        [ "/${pinned#* /}" = "$path" ] || continue
        inode=${pinned#* * }
        inode=${inode%% *}
        [ ! -f "$dir/pinned/${pinned%% *}" ] || pin=$dir/pinned/${pinned%% *}
    done <"$dir/pins"
    [ "$inode" ]
}

# Whether $name shares its inode with another file than it did, which is not ours to write.
has_foreign_inode() {
    [ "$live_links" != 1 ] || return
    # That format knows no inodes.
    [ "$version" != 1 ] || { [ "$live_links" -gt "$wanted_links" ]; return; }
    ! find_inode || [ "$(inode_of "$name")" != "$inode" ]
}

# Whether the pinned inode has lost the name $path and gained no other, as it would by a move.
has_orphaned_pin() {
    find_inode && [ "$pin" ] && [ ! "$pin" -ef "$name" ] && describe_file "$pin" && [ "$links" -le "$wanted_links" ]
}

# Notes the mounted or open entries that have another inode now, unless their users have followed that.
note_detached() {
    [ ! -s "$dir/pins" ] || while read -r _ why inode path; do
        [ "$why" != other ] && [ "$(inode_of "$path")" != "$inode" ] || continue
        case $why/$(written_files)$newline in
        mounted/*) is_mount_source "$path" || note detached "$path" ;;
        *" $path (deleted)$newline"*) note cut_off "$path" ;;
        esac
    done <"$dir/pins"
}

# Notes the files that the change has altered, and that have come back with fewer hard links.
note_split_links() {
    [ ! -s "$dir/pins" ] || { lines "$before"; echo "="; lines "$after"; echo "="; lines "$live"; } | awk "$awk_functions"'
        { path = path_in($0) }
        part == 0 && $2 == "f" && $1 > 1 { links[path] = $1; content[path] = $7 }
        part == 1 && (path in links) && content[path] "" == $7 "" { delete links[path] }
        part == 2 && (path in links) && $1 < links[path] && count++ < 20 { print "split", path }' >>"$dir/record"
}

# Notes the files that got a hard link and were written to, since the other name may not be covered.
note_new_links() {
    linked=$({ lines "$before"; echo "="; cat "$dir/pins" 2>/dev/null; echo "="; lines "$after"; } | awk "$awk_functions"'
        part == 1 || (part == 0 && $1 > 1) { shared[path_in($0)] = 1 }
        part == 2 && $2 == "f" && $1 > 1 && !(path_in($0) in shared) { print path_in($0) }')
    [ -z "$linked" ] || on_each "$linked" sh -c 'exec find "$@" -newer "$0"' "$dir/views" 2>/dev/null |
        sed "s/^/linked /; 5q" >>"$dir/record"
}
