# shellcheck shell=sh disable=SC2154
# Usage: query.sh EXTRAS_SCRIPT. Reads a line "TOPIC DIRECTORY", and then paths that each end in NUL.
# Says what the host's tools show of them. With the topic "errands" it is a courier instead.
export LC_ALL=C
read -r topic directory || exit
decode "$directory"
cd -P "$decoded" 2>/dev/null || topic=
case $topic in
errands) run_errands ;;
inodes)
    # A line for each file that is there, in the same order.
    say inodes
    TZ=UTC0 xargs -0 stat -L -c "%s %Y %Z %h %d %i %b %B %y|%n" 2>/dev/null
    say now "$(date +%s)"
    ;;
digests)
    if have sha256sum; then set -- sha256sum; else set -- shasum -a 256; fi
    say digests
    xargs -0 "$@" 2>/dev/null
    ;;
contents)
    say view
    show_view 2>/dev/null
    say contents
    # cat maps a new buffer for each file.
    xargs -0 head -q -c 1073741824 2>/dev/null | sha256_of_input
    ;;
directories)
    say directories
    find . -xdev -type d 2>/dev/null | head -n 2048
    ;;
source | copy)
    acls="" xattrs=""
    if getfacl -s / >/dev/null 2>&1; then acls=getfacl; elif ls_shows_acl; then acls="ls"; fi
    if have getfattr; then xattrs=getfattr; fi
    [ "$xattrs" ] || case $(tar --help 2>&1) in *--xattrs-include*) xattrs=tar ;; esac
    if [ "$topic" = copy ]; then
        find_gnu_cp
        [ -z "$cp" ] || say can_copy
        say mounts
        # shellcheck disable=SC2046
        cut -d " " -f 4 $(mount_tables) 2>/dev/null | sort -u
    fi
    export _nonce
    xargs -0 sh -c "$1" sh "$acls" "$xattrs" 2>/dev/null
    ;;
esac
say "done"
succeed
