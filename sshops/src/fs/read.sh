# shellcheck shell=sh
# Usage: read.sh PATH LIMIT. Prints the size on a line, and then up to LIMIT bytes of the file.
require_path "$1"
[ ! -d "$1" ] || fail invalid_input "it is a directory. Name a file in it"
[ -f "$1" ] || fail invalid_input "it is a FIFO, device or socket, not a regular file. Use a command for it"
{ wc -c <"$1" && first_bytes "$2" <"$1"; } || fail io "the file could not be read"
succeed
