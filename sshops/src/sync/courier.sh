# shellcheck shell=sh disable=SC2154,SC2086,SC2016
# The shell's side of courier.rs. A request is a line "SECRET VERB PATH NUMBER...", and for some verbs data
# behind it. Its answer is the body of an "answer" record, and ends in "done STATUS".

# Usage: take COUNT. Unlike head, it never reads too much.
take() { dd bs="$1" count=1 iflag=fullblock 2>/dev/null; }

# Usage: take_names COUNT. A list that a broken link has cut could name other files.
take_names() {
    names=$(take "$1")
    case $names in *"$newline$secret") names=${names%"$secret"} ;; *) exit 1 ;; esac
}

# Usage: with_names LINES PROGRAM...
with_names() (
    IFS=$newline
    list=$1
    shift
    [ -z "$list" ] || exec "$@" $list
)

# Usage: with_python FUNCTION NUMBER... See courier.py.
with_python() { python3 -ISc "$python" "$@"; }

# Usage: sum_of LEFT SIZE. The last block ends where the file did, though that may have grown.
sum_of() {
    if [ "$1" -lt "$2" ]; then first_bytes "$1" | sha256_of_input; else sha256sum || shasum -a 256; fi
}

# Usage: block_sums SIZE START END. A process for each block is slow, so those are asked to be large.
block_sums() {
    with_python sums "$@" <"$path" && return
    at=$2
    while [ $at -lt "$3" ]; do
        dd if="$path" bs="$1" skip=$((at / $1)) count=1 2>/dev/null | sum_of $(($3 - at)) "$1" || return
        at=$((at + $1))
    done
}

# Usage: put_at UNIT OPERAND... Writes into the staged file. Its random name shows that SFTP and this shell
# see the same directory.
put_at() {
    at=$1
    shift
    [ -f "$path" ] && [ ! -L "$path" ] && dd of="$path" seek="$at" "$@"
}

# Usage: reuse_blocks OLD UNIT COUNT SPARSE. Each 32 MiB begin their way to the disk at once.
reuse_blocks() {
    if [ "$4" = 1 ]; then
        put_at $(($2 * 8)) if="$1" skip="$2" count="$3" ibs=32768 obs=4096 conv=notrunc,sparse
    else
        put_at "$2" if="$1" skip="$2" count="$3" bs=32768 conv=notrunc
    fi || return
    unsynced=$((unsynced + $3))
    [ $unsynced -ge 1024 ] || return 0
    unsynced=0
    sync "$path" >/dev/null &
}

# Usage: unpack_files LIST_SIZE ARCHIVE_SIZE GZIP. The files have hidden names, and the client renames them
# while the next ones come. So only those of the last two archives can be left.
unpack_files() {
    take_names "$1"
    cd -P "$path" || exit
    earlier=$latest latest=$names
    if [ "$3" = 1 ]; then take "$2" | gzip -dc | tar -xpof -; else take "$2" | tar -xpof -; fi >/dev/null &&
        with_names "$names" stat -c "%a %s %Y" </dev/null
}

# Usage: pack_files LIST_SIZE GZIP
pack_files() {
    take_names "$1"
    cd -P "$path" || return
    # One that cannot be read would fail them all.
    IFS=$newline
    for name in $names; do
        [ ! -r "$name" ] || continue
        names=$(for each in $names; do [ ! -r "$each" ] || printf "%s\n" "$each"; done)
        break
    done
    unset IFS
    if [ "$2" = 1 ]; then
        { status=$({ { with_names "$names" tar -cf - </dev/null; echo $? >&4; } | gzip -c >&3; } 4>&1); } 3>&1
        [ "$status" = 0 ]
    else
        with_names "$names" tar -cf - </dev/null
    fi
}

show_view() { read -r line </proc/self/mountinfo && printf "%s\n" "$line" && stat -L -c %u:%g /proc/self; }

run_errands() {
    read -r secret python || exit
    decode "$python"
    python=$decoded
    unset TAR_OPTIONS GZIP
    umask 077
    set -f
    earlier="" latest="" unsynced=0
    trap "exit 1" HUP TERM PIPE
    trap "trap \"\" HUP TERM PIPE; with_names \"\$earlier\$latest\" rm -f" EXIT
    while read -r word verb path first second third other && [ "$word" = "$secret" ]; do
        decode "$path"
        path=$decoded
        say answer
        case $verb in
        view) show_view ;;
        swallow) [ "$first" = 0 ] || take "$first" >/dev/null ;;
        noise) [ "$first" = 0 ] || take "$first" </dev/urandom ;;
        sums) block_sums "$first" "$second" "$third" </dev/null ;;
        reuse) decode "$other"; reuse_blocks "$decoded" "$first" "$second" "$third" </dev/null ;;
        inflate) take "$second" | gzip -dc | put_at "$first" bs=32768 conv=notrunc ;;
        deflate) dd if="$path" bs=32768 skip="$first" count="$second" </dev/null | gzip -c ;;
        unpack) unpack_files "$first" "$second" "$third" ;;
        place) cd -P "$path" && with_python place "$first" "$second" "$third" ;;
        pack) pack_files "$first" "$second" ;;
        *) false ;;
        esac 2>/dev/null
        say "done" $?
    done
    succeed
}
