# shellcheck shell=sh
# Usage: read.sh PATH LIMIT. Prints the size on a line, and then up to LIMIT bytes of the file.
[ -e "$1" ] || case $(LC_ALL=C ls -Ld "$1" 2>&1) in *'ermission denied') exit 74 ;; *) exit 71 ;; esac
[ ! -d "$1" ] || exit 72
[ -f "$1" ] || exit 73
[ -r "$1" ] || exit 74
wc -c <"$1" && head -c "$2" <"$1"
