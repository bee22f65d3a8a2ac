# shellcheck shell=sh disable=SC2086
# Usage: search.sh PATH PATTERN GLOB GREP_FLAGS LINE_FLAGS
# Prints "R DIRECTORY", then "F NAME" before the numbered lines of each file that matches, and
# "U NAME" for a name that cannot be passed on. What cannot be read is reported on stderr.
# BusyBox's grep cannot set names off from text, so files are found first and then read one by one.
export LC_ALL=C.UTF-8
path=$1 pattern=$2 glob=$3 flags=$4 line_flags=$5
echo | grep -E -e "$pattern" >/dev/null
[ $? -lt 2 ] || exit 70
[ -e "$path" ] || case $(ls -Ld "$path" 2>&1) in *'ermission denied') exit 74 ;; *) exit 71 ;; esac

show() {
    printf 'F %s\n' "$1"
    grep -a -n $flags $line_flags -e "$pattern" "$1" | cut -b 1-600
}

if [ ! -d "$path" ]; then
    [ -f "$path" ] || exit 73
    [ -r "$path" ] || exit 74
    echo R
    show "$path"
    exit 0
fi
[ -r "$path" ] && cd "$path" || exit 74
printf 'R %s\n' "$PWD"
find . -name '*
*' -prune -exec sh -c 'printf "U %s" "$1" | tr "\n" "?"; echo' sh {} ';' \
    -o -type f -name "$glob" -exec grep -l $flags -e "$pattern" {} + |
    while IFS= read -r file; do
        case $file in "U "*) printf '%s\n' "$file" ;; *) show "$file" ;; esac
    done
exit 0
