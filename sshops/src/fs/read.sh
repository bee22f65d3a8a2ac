# shellcheck shell=sh
# Usage: read.sh PATH LIMIT. Prints the size on a line, and then up to LIMIT bytes of the file.
if [ ! -e "$1" ]; then
    case $(LC_ALL=C ls -Ld "$1" 2>&1) in *'ermission denied') fail permission_denied "permission denied. Use sudo" ;; esac
    fail not_found "no such file or directory. Check the path"
fi
[ ! -d "$1" ] || fail invalid_input "it is a directory. Name a file in it"
[ -f "$1" ] || fail invalid_input "it is a FIFO, device or socket, not a regular file. Use a command for it"
[ -r "$1" ] || fail permission_denied "permission denied. Use sudo"
{ wc -c <"$1" && head -c "$2" <"$1"; } || fail io "the file could not be read"
succeed
