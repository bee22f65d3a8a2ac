# shellcheck shell=sh disable=SC2154,SC2086,SC2016,SC2034,SC2012,SC2030,SC2031,SC2015
# Functions that describe, compare and restore the paths of the change in $dir, after record.sh.
#
# A manifest has a line for each entry: LINKS TYPE MODE UID:GID ACL CONTENT PATH. CONTENT is a file's
# checksum or a link's target. The copy of PATH is $dir/old/PATH.

choose_tools() {
    for sum in sha256sum md5sum cksum; do ! command -v $sum >/dev/null || break; done
    acls=no
    ! { command -v setfacl && getfacl -cnEp /; } >/dev/null 2>&1 || acls=yes
}

# Usage: find_in_paths EXPRESSION...
find_in_paths() {
    while IFS= read -r root; do
        ! exists "$root" || find "$root" "$@"
    done <"$dir/paths"
}

# Usage: names [TEST...]
names() { find_in_paths -name "*$newline*" -prune -o ! -type s "$@" -print | sort; }

lines() { [ -z "$1" ] || printf "%s\n" "$1"; }

# Usage: section NAMES COMMAND... Prints the names, and then what the command says of them, in order.
section() {
    listed=$1
    shift
    lines "$listed"
    echo "="
    [ -z "$listed" ] || lines "$listed" | tr "\n" "\000" | xargs -0 "$@"
    echo "="
}

only_readable() {
    [ "$uid" != 0 ] || { cat; return; }
    while IFS= read -r name; do [ ! -r "$name" ] || printf "%s\n" "$name"; done
}

# It matches answers to names by their order, since tools print odd names each in their own way.
try_manifest() {
    {
        section "$(names)" ls -ldn
        # No file that was copied is larger.
        section "$(names -type f -size -$((max_kib * 2 + 1)) | only_readable)" $sum
        [ "$acls" = no ] || section "$(names ! -type l)" getfacl -cnEp
    } | awk -v acls="$acls" '
        function digit(text) {
            return (text ~ /^r/) * 4 + (text ~ /^.w/) * 2 + (text ~ /[xst]$/)
        }
        $0 == "=" { part++; next }
        part == 0 { name[++names] = $0 }
        part == 1 && /^[-bcdlp][-r][-w][-xsS][-r][-w][-xsS]/ { listing[++listed] = $0 }
        part == 2 { file[++files] = $0 }
        part == 3 { sub(/^\\/, ""); content[file[++summed]] = $1 }
        part == 4 { holder[++holders] = $0 }
        part == 5 && $0 != "" { entries = entries (count++ ? "," : "") $0 }
        part == 5 && $0 == "" { blocks++; if (count > 3) acl[holder[blocks]] = entries; count = 0; entries = "" }
        END {
            if (names + 0 != listed + 0 || files + 0 != summed + 0 || holders + 0 != blocks + 0) exit 1
            for (i = 1; i <= names; i++) {
                path = name[i]; $0 = listing[i]; type = substr($1, 1, 1); what = "-"
                if (path !~ /[^ -~]/ && !index($0, " " path)) exit 1
                mode = ($1 ~ /^...[sS]/) * 4 + ($1 ~ /^......[sS]/) * 2 + ($1 ~ /^.........[tT]/)
                mode = mode "" digit(substr($1, 2, 3)) "" digit(substr($1, 5, 3)) "" digit(substr($1, 8, 3))
                rights = (path in acl) ? acl[path] : (acls == "no" && $1 ~ /[+]$/) ? "+" : "-"
                if (type == "-") { type = "f"; what = (path in content) ? content[path] : "unread:" $5 }
                if (type == "b" || type == "c") what = $5 $6
                if (type == "l") { mode = "0777"; what = substr($0, index($0, " -> ") + 4); gsub(/[ \t]/, "%20", what); what = ">" what }
                print $2, type, mode, $3 ":" $4, rights, what, path
            }
        }' || return
    # Names with a line break were not there before, and stand together as one entry.
    while IFS= read -r root; do
        if exists "$root" && [ "$(find "$root" -name "*$newline*" -prune)" ]; then
            printf "1 ? 0000 0:0 - - %s/(names with a line break)\n" "$root"
        fi
    done <"$dir/paths"
}

# Sets $live. Files may come and go meanwhile.
look() {
    for _ in 1 2 3; do
        ! live=$(try_manifest 2>/dev/null) || return 0
    done
    return 1
}

# Usage: differences OLD NEW, two manifests. Prints the six fields of each side, and PATH with a final
# slash, for each entry that differs. Parents come first.
differences() {
    { lines "$1"; echo "="; lines "$2"; } | awk '
        $0 == "=" { side = 1; next }
        {
            path = substr($0, index($0, " /") + 1)
            if (!(path in seen)) { seen[path] = 1; order[++count] = path }
            links[side + 0, path] = $1; rest[side + 0, path] = $2 " " $3 " " $4 " " $5 " " $6
        }
        function fields(side, path) {
            return rest[side, path] == "" ? "0 none - - - -" : links[side, path] " " rest[side, path]
        }
        END {
            for (i = 1; i <= count; i++)
                if (rest[0, order[i]] != rest[1, order[i]]) print fields(0, order[i]), fields(1, order[i]), order[i] "/"
        }'
}

read_difference() {
    read -r old_links old_type old_mode old_owner old_acl old_content \
        new_links new_type new_mode new_owner new_acl new_content path && path=${path%/}
}

# Whether the copy of $path lies in the record, with no link on the way.
has_copy() (
    cd -P "$dir" && expected=$PWD/old${path%/*} && cd -P "$expected" && [ "$PWD" = "$expected" ] &&
        { [ "$old_type" = l ] || [ ! -L "$dir/old$path" ]; }
)

# Prints how $live differs from what was there before, with the contents that a diff needs.
describe_differences() {
    before=$(cat "$dir/before") || return
    rows=0 files=0 room=4194304
    differences "$before" "$live" | {
        while read_difference; do
            [ $((rows += 1)) -le 2000 ] || continue
            printf "entry %s\n" "$old_type $old_mode $old_owner $old_acl $old_content $new_type $new_mode $new_owner $new_acl $new_content $path" || exit
            [ "$old_content" != "$new_content" ] && [ $((files += 1)) -le 200 ] || continue
            [ "$old_type" != f ] || ! has_copy || show_content old "$dir/old$path"
            [ "$new_type" != f ] || ! is_covered "$path" || show_content new "$path"
        done
        echo "entries $rows"
    }
}

show_content() {
    size=$(wc -c <"$2") && [ $size -le 1048576 ] && [ $size -le $room ] || return 0
    room=$((room - size))
    blob "$1" <"$2"
}

# Records how the paths are now, for the diff and for a later undo.
record_outcome() {
    if look && lines "$live" >"$dir/after.new" && describe_differences >"$dir/difference.new"; then
        mv -f "$dir/after.new" "$dir/after" && mv -f "$dir/difference.new" "$dir/difference"
    else
        rm -f "$dir/after.new" "$dir/difference.new" "$dir/difference"
    fi
}

mount_points() {
    if [ -r /proc/self/mounts ]; then
        awk '{ gsub(/\\040/, " ", $2); print $2 }' /proc/self/mounts
    else
        # "DEVICE on PATH (OPTIONS)", and on OpenBSD "type NAME" before the options.
        PATH=$PATH:/sbin mount | sed -e "s| ([^(]*\$||" -e "s| type [^ ]*\$||" -e "s|^.* on /|/|"
    fi
}

# What has been mounted since was not created by the change, and must not be deleted.
touches_new_mount() {
    lines "$new_mounts" | {
        while IFS= read -r mount; do
            if is_within "$path" "$mount" || { [ "$1" ] && is_within "$mount" "$path"; }; then exit 0; fi
        done
        exit 1
    }
}

is_covered() {
    while IFS= read -r root; do ! is_within "$1" "$root" || return 0; done <"$dir/paths"
    return 1
}

# Usage: may_alter [with_contents]. Whether $path is ours, and no link or mount leads it elsewhere.
may_alter() {
    parent=${path%/*}
    is_covered "$path" && (cd -P "$parent/" 2>/dev/null && [ "${PWD%/}" = "$parent" ]) || return
    if [ "$new_mounts" ] && touches_new_mount "$1"; then
        echo "a file system has been mounted at, above or below $path" >&2
        return 1
    fi
    # The next round puts this mode back.
    [ -w "$parent/" ] || ! is_covered "$parent" || chmod u+w "$parent"
}

# Only GNU's cp is known to copy ACLs, attributes and labels.
cp_keeps_all() {
    [ "$cp_kind" ] || cp_kind=$(cp --version 2>/dev/null) || cp_kind=other
    case $cp_kind in *"(GNU coreutils)"*) return 0 ;; esac
    return 1
}
cp_kind=

attributes_of() { ls -ldn "$1" | awk '{ print $1, $3, $4 }'; }

# Sets $staged to where a file waits before it is renamed over $path.
name_staged() { staged=${path%/*}/.sshops-${dir##*/}.tmp; }

# Usage: replace MODEL [CONTENT]. Renames a copy of MODEL over $path, with other content if given.
replace() {
    name_staged
    rm -f "$staged"
    if cp -a "$1" "$staged" && { [ -z "$2" ] || cat "$2" >"$staged"; } &&
        { [ -z "$2" ] || [ "$(attributes_of "$1")" = "$(attributes_of "$staged")" ]; } &&
        { [ -L "$staged" ] || [ ! -f "$staged" ] || sync "$staged" || true; } && mv -f "$staged" "$path"; then
        return 0
    fi
    rm -f "$staged"
    return 1
}

size_of() { bytes=$(wc -c <"$1") && echo $((bytes)); }

cut_to() { dd if=/dev/null of="$path" bs=1 seek="$1" 2>/dev/null && [ "$(size_of "$path")" = "$1" ]; }

# Usage: overwrite CONTENT. Writes $path in place, and leaves it as it was if the disk has no room.
# It is not emptied first, since another writer could take the room that this frees.
overwrite() {
    had=$(size_of "$path") && wanted=$(size_of "$1") || return
    # A setting under /proc or /sys, whose listed size is not its own, takes its value in one piece.
    [ "$(find "$path" -size "${had}c")" ] || { cat "$1" >"$path"; return; }
    [ $wanted -le $had ] || tail -c "+$((had + 1))" "$1" >>"$path" || { cut_to $had; return 1; }
    cat "$1" 1<>"$path" && { [ $wanted -ge $had ] || cut_to $wanted; }
}

# Gives up the copy of $path, to bring it back without room. It works within one file system.
move_back() {
    name_staged
    [ "$old_type/$old_links" = f/1 ] && ln "$dir/old$path" "$staged" 2>/dev/null || return
    mv -f "$staged" "$path" || { rm -f "$staged"; return 1; }
    rm -f "$dir/old$path"
}

# Usage: write_edit CONTENT. Where a rename would lose something of $path, it writes in place.
write_edit() {
    if [ ! -e "$path" ]; then
        name_staged
        (umask "$users_umask" && set -C && cat "$1" >"$staged") && mv -f "$staged" "$path" && return
        rm -f "$staged"
        return 1
    fi
    { cp_keeps_all && [ "$(find "$path" -links 1)" ] && replace "$path" "$1"; } 2>/dev/null || overwrite "$1"
}

restore_attributes() {
    [ "$old_owner" = "$new_owner" ] || chown -h "$old_owner" "$path"
    [ "$old_type" != l ] || return 0
    if [ "$acls" = yes ]; then
        setfacl -b "$path" 2>/dev/null
        [ "$old_acl" = - ] || setfacl --set "$old_acl" "$path"
    fi
    # With a fifth digit, GNU's chmod clears a folder's setgid bit too.
    chmod "0$old_mode" "$path"
}

restore_file() {
    copy=$dir/old$path
    # A second name that is new belongs to a file which is not ours to write.
    [ "$new_links" = 1 ] || [ "$old_links" != 1 ] || { replace "$copy"; return; }
    case $uid in 0 | "${old_owner%:*}")
        [ "$new_links" = 1 ] && cp_keeps_all && replace "$copy" 2>/dev/null && return ;;
    esac
    # In place, it keeps its owner, hard links and mount, and needs little room. The mode goes first,
    # so that no secret is put where others can read it.
    restore_attributes
    [ -w "$path" ] || chmod u+w "$path"
    if [ -r "$copy" ] && overwrite "$copy"; then
        touch -r "$copy" "$path" 2>/dev/null
    else
        replace "$copy" || move_back
    fi
}

restore_entry() {
    if [ "$old_type" != "$new_type" ] || { [ "$old_type" != f ] && [ "$old_content" != "$new_content" ]; }; then
        ! exists "$path" || return
        if [ "$old_type" = d ]; then mkdir "$path" && restore_attributes; else replace "$dir/old$path" || move_back; fi
    elif [ "$old_type" = f ] && { [ "$old_content" != "$new_content" ] || { [ "$acls" = no ] && [ "$old_acl" != "$new_acl" ]; }; }; then
        restore_file
    else
        restore_attributes
    fi
}

# Succeeds once the paths have been seen as they were before. Otherwise it notes what differs.
restore() {
    before=$(cat "$dir/before") || return
    new_mounts=$({ cat "$dir/mounts"; echo "="; mount_points; } | awk '$0 == "=" { now = 1; next } !now { old[$0] = 1 } !($0 in old)')
    [ "$uid" = 0 ] || find_in_paths -type d ! -perm -500 -user "$uid" -exec chmod u+rx {} \;
    for round in 1 2 3 4; do
        look || { echo "the paths cannot be listed" >&2; return 1; }
        left=$(differences "$before" "$live") || return
        [ "$left" ] || return 0
        [ $round != 4 ] || break
        # Removals come first, which also frees room.
        lines "$left" | while read_difference; do
            case $old_type/$new_type in
            */none | f/f | d/d) ;;
            */\?) find "${path%/*}" -name "*$newline*" -prune -exec rm -rf {} \; ;;
            *)
                [ "$old_type/$old_content" != "$new_type/$new_content" ] && exists "$path" &&
                    may_alter with_contents && remove_tree "$path"
                ;;
            esac
        done
        lines "$left" | while read_difference; do
            [ "$old_type" = none ] || { has_copy && may_alter && restore_entry; }
        done
    done
    lines "$left" | head -n 20 | while read_difference; do note unrestored "$path"; done
    return 1
}
