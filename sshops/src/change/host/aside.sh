# shellcheck shell=sh disable=SC2034,SC2154,SC2015,SC2086,SC2030,SC2031
# The only way in which a revert takes something from its place. It works on $name in the current
# folder, which is $path. That lands in $aside/NUMBER, and the file "index" gets "NUMBER TYPE PATH".

# Sets the names of our temporary files, which manifests leave out.
name_temporaries() {
    staged=./.sshops-${dir##*/}.tmp held=./.sshops-${dir##*/}.old leaving=./.sshops-${dir##*/}.out
    aside=${dir%/changes/*}/aside/${dir##*/changes/}
}

# Sets $slot to a folder that is not there yet, and enters it in the index.
claim_slot() {
    [ -s "$aside/index" ] || { mkdir -p "$aside" && echo "version 1" >"$aside/index"; } || return
    if [ -z "$last_slot" ]; then
        # A line that a full disk has cut off would hide the next one.
        [ -z "$(tail -c 1 "$aside/index")" ] || echo >>"$aside/index" || return
        last_slot=$(($(wc -l <"$aside/index") - 1))
    fi
    while slot=$aside/$((last_slot += 1)) && exists "$slot"; do :; done
    printf "%s %s %s\n" $last_slot "$live_type" "$path" >>"$aside/index" || { last_slot=""; return 1; }
}

flush_aside() { flush "$@" "$aside/index" "$aside" "${aside%/*}" "${aside%/*/*}" "${aside%/*/*/*}" "$dir"; }

# mv would fall back on a copy that nobody checks, so a hard link finds out.
can_rename_aside() {
    [ "$PWD" = "$probed_folder" ] || {
        probed_folder=$PWD can_rename=
        ! ln "$aside/index" "$held" 2>/dev/null || { rm -f "$held" && can_rename=yes; }
    }
    [ "$can_rename" ]
}

has_room_aside() {
    needed=$(du -sk "$name" | awk '{ print $1 }')
    df -Pk "$aside" | awk -v needed="$needed" 'NR == 2 { sub(/ +[0-9]+%.*/, ""); exit !(needed * 1.1 <= $NF) }' && return
    echo "$aside has no room for $path" >&2
    return 1
}

# Whether $name can be copied to another file system and then removed, with nothing lost.
can_carry_out() {
    if is_in_use "$path"; then
        echo "$use, and a move to the file system of $aside would cut that off" >&2
    elif [ "$me" != 0 ] && [ "$(find "$name" ! -type l ! -user "$me" 2>/dev/null)" ]; then
        # That user's processes cannot be seen, and a copy would not have that owner.
        echo "$path is or holds what another user owns. Move it away with sudo" >&2
    else
        has_room_aside
        return
    fi
    return 1
}

fingerprint() (
    cd "$1" && { find . ! -type s; find . -type f -print0 | xargs -0 $sum /dev/null || echo "$1"; } | sort | $sum
)

# Moves the folder $leaving to $slot, on another file system. It can be repeated after a crash.
carry_out() {
    if [ ! -d "$slot" ]; then
        remove_tree "$slot.part"
        if ! cp -a "$leaving" "$slot.part" || [ "$(fingerprint "$leaving")" != "$(fingerprint "$slot.part")" ]; then
            remove_tree "$slot.part"
            echo "$path could not be copied to $aside" >&2
            return 1
        fi
        flush -f "$slot.part"
        mv "$slot.part" "$slot" && flush_aside || return
    fi
    remove_tree "$leaving" && rm -f "$dir/leaving"
}

# After a failure, the entry goes back to its place if that is still free.
finish_leaving() {
    carry_out && return
    if [ ! -d "$slot" ] && ! exists "$name" && mv "$leaving"/"$kept_name" "$name"; then
        rmdir "$leaving" && rm -f "$dir/leaving"
    else
        echo "what was at $path is still in ${path%/*}/${leaving#./}" >&2
    fi
    return 1
}

# Goes on with a move that was cut off.
resume_leaving() (
    [ -s "$dir/leaving" ] || exit 0
    { read -r number && IFS= read -r path; } <"$dir/leaving"
    slot=$aside/$number kept_name=${path##*/} name=./${path##*/}
    ! is_within_any "$path" "$foreign" && enter "${path%/*}" || exit
    if [ -d "$leaving" ] && [ ! -L "$leaving" ]; then finish_leaving; else rm -f "$dir/leaving"; fi
)

# Renames $staged over $name, which is no folder. Not every mv can do so to a link to a folder, or
# with a link that leads to $name itself.
rename_over() {
    [ -L "$name" ] || [ -L "$staged" ] || { mv -f "$staged" "$name"; return; }
    if [ -d "$name" ]; then mv -fT "$staged" "$name"; else mv -f "$staged" "$name"; fi 2>/dev/null ||
        { rm -f "$name" && mv "$staged" "$name"; }
}

# Usage: second_name NEW. With a hard link, even what is written to $name at the last moment is kept.
second_name() {
    if [ -L "$name" ]; then cp -a "$name" "$1"; else ! is_folder "$name" && ln "$name" "$1" 2>/dev/null; fi
}

# Sets $name aside, and puts $staged in its place if there is one.
set_aside() {
    if holds_mount "$path"; then
        echo "a file system is mounted at or below $path" >&2
        return 1
    fi
    [ ! -e "$dir/leaving" ] && claim_slot || return
    way_out=$slot kept_name=${path##*/}
    if ! can_rename_aside; then
        can_carry_out && printf "%s\n" "$last_slot" "$path" >"$dir/leaving" && flush_aside "$dir/leaving" || { rm -f "$dir/leaving"; return 1; }
        way_out=$leaving
    fi
    mkdir "$way_out" || { rm -f "$dir/leaving"; return 1; }
    if exists "$staged" && ! is_folder "$staged" && second_name "$way_out/$kept_name"; then
        flush_aside "$way_out"
        rename_over || { exists "$name" && rm -f "$way_out/$kept_name"; false; }
    else
        # To move a folder, a user must be able to write to it.
        [ -w "$name" ] || ! is_folder "$name" || chmod u+w "$name"
        flush_aside
        mv "$name" "$way_out/$kept_name" && flush "$way_out" && { ! exists "$staged" || exists "$name" || mv "$staged" "$name"; }
    fi
    moved=$?
    if rmdir "$way_out" 2>/dev/null; then rm -f "$dir/leaving"; elif [ "$way_out" = "$leaving" ]; then finish_leaving || return; fi
    return $moved
}

# For a file that is about to be written in place. Sets $spare to its copy.
copy_aside() {
    claim_slot && has_room_aside && mkdir "$slot" || return
    spare=$slot/${path##*/}
    # The check comes last, so that little can be written between it and the overwrite.
    cp -a "$name" "$spare" && flush_aside "$spare" "$slot" && copied=$(checksum "$spare") &&
        [ "$copied" = "$(checksum "$name")" ] && return
    rm -rf "$slot"
    return 1
}
