# shellcheck shell=sh disable=SC2034,SC2154,SC2086,SC2016,SC2030,SC2031,SC2015
# What a change did, from the manifests $before and $after, and what it takes to invert that.

# Prints the paths that a revert is confined to, if any. After an earlier revert those are what that has
# left, since the rest may be another change's by now. Before the command they are the edits.
scope() {
    if [ -f "$dir/left" ]; then
        echo "only"
        sed "s/^/left /" "$dir/left"
        return
    fi
    [ -z "$has_commanded" ] || return 0
    echo "only"
    number=0
    while IFS= read -r edit && [ $((number += 1)) -le "${edited:-$number}" ]; do
        printf "edit /%s\n" "${edit#* /}"
    done <"$dir/edits"
}

# Usage: compare LIVE [RESTORED [gone]]. Prints a row for each entry that a revert has yet to alter, parents first:
#
#     STATUS WANTED LIVE PATH/
#
# WANTED and LIVE are the seven fields of a manifest. Only the fields that the change altered are wanted
# back. STATUS is "own" if the entry is as the change left it, or else "later". It ends in "-member" if
# the entry goes with its folder. Of the rows in RESTORED, only the attributes are still compared.
# With "gone" it prints instead the paths whose attributes the change altered, and that are no longer there.
compare() {
    { lines "$before"; echo "="; lines "$after"; echo "="; lines "$1"; echo "="; lines "$2"; echo "="; scope; } |
        awk -v wants_gone="$3" "$awk_functions"'
        function entry(side, path) {
            if (!((side, path) in row)) return NONE
            return row[side, path] ~ /^x .* absent$/ && !((0, path) in row) ? NONE : row[side, path]
        }
        function type(fields) { return substr(fields, 1, index(fields, " ") - 1) }
        function content(fields) { sub(/.* /, "", fields); return fields }
        function hides(fields) { return type(fields) == "x" || content(fields) == "closed" }
        function invert(   i, old, new, now, merged) {
            split(before, old, " "); split(after, new, " "); split(live, now, " "); merged = old[1]
            for (i = 2; i <= 6; i++) {
                if (old[i] "" != new[i] "" && now[i] "" != new[i] "" && now[i] "" != old[i] "") is_later = 1
                merged = merged " " (old[i] "" == new[i] "" ? now[i] : old[i])
            }
            # The old mode or ACL could open up what has been written since.
            if ((old[2] "" != new[2] "" || old[4] != new[4]) && now[6] "" != new[6] "" && now[6] "" != old[6] "") is_later = 1
            return merged
        }
        part == 4 { if ($0 == "only") is_scoped = 1; else in_scope[path_in($0)] = 1; next }
        {
            path = path_in($0)
            if (!(path in seen)) { seen[path] = 1; order[++count] = path }
            links[part, path] = $1; row[part, path] = $2 " " $3 " " $4 " " $5 " " $6 " " $7
        }
        END {
            NONE = "none - - - - -"
            for (n = 1; n <= count; n++) {
                path = order[n]; parent = parent_of(path); is_later = 0
                before = entry(0, path); after = entry(1, path); live = entry(2, path)
                if (parent in hidden) live = "x - - - - there"
                if (hides(live)) hidden[path] = 1
                if ((parent in was_hidden) || hides(after)) was_hidden[path] = 1
                if ((parent in was_hidden) || type(after) == "x") { after = live; is_later = type(live) != "x" }
                if (parent in in_scope) in_scope[path] = 1
                if (is_scoped && !(path in in_scope)) after = before

                if (parent in goes) {
                    wanted = NONE; is_later = is_later || live != after
                } else if ((3, path) in row) {
                    wanted = row[3, path]
                    if (type(wanted) != type(live)) continue
                    sub(/[^ ]*$/, "", wanted); wanted = wanted content(live)
                } else if (before == after) {
                    continue
                } else if (type(before) == type(after) && type(before) == type(live)) {
                    wanted = invert()
                } else if (type(before) == type(after) && type(live) != "x" && (type(before) == "d" || content(before) == content(after))) {
                    if (wants_gone) print path
                    continue
                } else {
                    wanted = before; is_later = is_later || live != after || content(after) == "unlisted"
                }
                if (wanted == live) continue
                is_member = (parent in goes) || (parent in shown_hidden)
                if (type(live) == "d" && type(wanted) != "d") goes[path] = 1
                if (hides(live)) shown_hidden[path] = 1
                if (wants_gone || (type(live) == "x" && is_member)) continue
                print (is_later && type(live) != "x" ? "later" : "own") (is_member ? "-member" : ""), \
                    links[0, path] + 0, wanted, links[2, path] + 0, live, path "/"
            }
        }'
}

# Prints the first few paths at which $live differs from $before, whoever has altered them.
first_differences() (
    after=$live has_commanded=yes
    compare "$live" | grep -v "^[a-z]*-member " | head -n 6 | while read_row; do lines "$path"; done
)

read_row() {
    read -r status wanted_links wanted_type wanted_mode wanted_owner wanted_acl wanted_xattrs wanted_content \
        live_links live_type live_mode live_owner live_acl live_xattrs live_content path && path=${path%/}
}

# Usage: print_pair KEY. Prints the current row for the client.
print_pair() {
    printf "%s %s %.4000s %s %s %.4000s %s %s\n" "$1" "$wanted_type $wanted_mode $wanted_owner $wanted_acl" "$wanted_xattrs" \
        "$wanted_content" "$live_type $live_mode $live_owner $live_acl" "$live_xattrs" "$live_content" "$path"
}

# Sets $copy to the copy of $path. Fails unless that lies in the record, with no link on the way.
find_copy() {
    copy=$dir/old$path
    exists "$copy" && { [ "$wanted_type" = l ] || [ ! -L "$copy" ]; } || return
    above=${copy%/*}
    while [ "$above" != "$dir" ]; do
        [ ! -L "$above" ] || return
        above=${above%/*}
    done
}

# Usage: edited_paths VERB
edited_paths() { awk -v verb="$1" "$awk_functions"'$4 == verb { print path_in($0) }' "$dir/edits"; }

# Usage: is_own_edit CHECKSUM. Whether one of the change's edits gave $path that content. Sets $edit_copy.
is_own_edit() {
    number=0
    while IFS= read -r edit; do
        edit_copy=$dir/new/$((number += 1))
        [ "/${edit#* /}" != "$path" ] || { [ -f "$edit_copy" ] && [ "$(checksum "$edit_copy")" = "$1" ]; return; }
    done <"$dir/edits"
    return 1
}

checksum() { summed=$(exec $sum <"$1") && echo "${summed%% *}"; }

# Usage: blob NAME <FILE. Prints the name, and the bytes as lines of hex.
blob() {
    if have od; then hex=$(od -An -v -tx1); else hex=$(hexdump -v -e '16/1 "%02x" "\n"'); fi &&
        printf "blob %s\n%s\n" "$1" "$hex"
}

show_content() {
    size=$(wc -c <"$2") && [ $size -le 1048576 ] && [ $size -le $room ] || return 0
    room=$((room - size))
    blob "$1" <"$2"
}

# Leaves out the rows of what came or went with a folder that an edit has uploaded or removed.
fold_trees() {
    { cat "$dir/edits"; echo "="; cat; } | awk "$awk_functions"'
        part == 0 { verb[path_in($0)] = $4; next }
        {
            path = parent_of(path_in($0)); is_whole = $1 ~ /^own/ && ($3 == "none" || $10 == "none")
            is_inside = is_whole && (parent_of(path) in folded) && !(path in verb)
            if (is_inside || (is_whole && (path in verb) && verb[path] ~ /^(tree|remove)$/)) folded[path] = 1
            if (!is_inside) print
        }'
}

# Usage: describe ROWS. Prints them with the contents that a diff needs, as the file `difference` has them.
describe() {
    lines "$1" | fold_trees | {
        count=0 files=0 room=4194304
        while read_row; do
            [ $((count += 1)) -le 2000 ] || continue
            print_pair pair || exit
            [ "$wanted_content" != "$live_content" ] && [ $((files += 1)) -le 200 ] || continue
            [ "$wanted_type" != f ] || ! find_copy || show_content old "$copy"
            [ "$live_type" != f ] || [ ! -f "$path" ] || show_content new "$path"
        done
        echo "entries $count"
    }
}

# Usage: flush_rows ROWS. Puts those entries, and their folders, on disk.
flush_rows() (
    split_by_lines
    [ "$1" ] || exit 0
    if [ ${#1} -gt 60000 ]; then sync; exit; fi
    rows=$1 last=
    set --
    for row in $rows; do
        path=/${row#* /}
        path=${path%/}
        case $row in *" x - - - - "*) continue ;; *" unlisted $path/") sync; exit ;; esac
        [ -L "$path" ] || { [ ! -f "$path" ] && [ ! -d "$path" ]; } || set -- "$@" "$path"
        [ "${path%/*}/" = "$last" ] || [ ! -d "${path%/*}/" ] || set -- "$@" "${path%/*}/"
        last=${path%/*}/
    done
    [ $# = 0 ] || flush "$@"
)

note_absent_roots() (
    split_by_lines
    for root in $roots; do
        case $before$newline$after$newline in *" $root$newline"*) ;; *) note "absent $root" ;; esac
    done
)

# Sets $after to how the paths are at the end of the change's work, and records that. On a full disk
# there may be no record of it, which $is_unrecorded says.
record_outcome() {
    is_unrecorded=
    look || return
    after=$live
    altered=$(compare "$live")
    flush_rows "$altered"
    changed_views views >"$dir/views.changed"
    [ -z "$has_commanded" ] || note_absent_roots
    describe "$altered" >"$dir/difference" 2>/dev/null || rm -f "$dir/difference"
    { lines "$after" >"$dir/after.new" && flush "$dir/after.new" && mv -f "$dir/after.new" "$dir/after"; } ||
        { is_unrecorded=yes; rm -f "$dir/after.new"; }
}
