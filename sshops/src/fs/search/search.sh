# shellcheck shell=sh disable=SC2086,SC2016,SC2067
# Usage: search.sh PATH PATTERN BYTE_PATTERN LOCALE_USE GLOB CASE_FLAG MAX CONTEXT SUFFIXES
# pattern.rs explains the two patterns and LOCALE_USE, and output.rs what this prints.
# BusyBox's grep cannot set names off from text, so files are found first and then read one by one.
export LC_ALL=C
path=$1 pattern=$2 locale_use=$4 glob=$5 flags="-E $6" max=$7 context=$8 suffixes=$9
bytes=$(printf '%b.' "$3") || fail io "the pattern could not be read"
bytes=${bytes%.}

takes() { [ "$(echo x | grep "$@" -e x 2>/dev/null)" = x ]; }
! takes -a || flags="$flags -a"
limit=
! takes -m 1 || limit="-m $max"
# OpenBSD's -C takes no separate value.
around=
[ "$context" = 0 ] || around="-A $context -B $context"
[ "$(echo x | grep $flags $limit $around -e x | cut -b 1)" = x ] ||
    fail unsupported "the host's grep or cut does not work as a search needs"

utf8=
[ "$locale_use" = none ] || for locale in C.UTF-8 en_US.UTF-8 UTF-8; do
    if printf '\303\204\n' | LC_ALL=$locale grep -q -i -x "$(printf '\303\244')" 2>/dev/null; then
        utf8=$locale
        break
    fi
done
said=$(echo | grep $flags -e "$bytes" 2>&1 >/dev/null)
[ $? -lt 2 ] || fail invalid_input "the pattern is not an extended regular expression: $said"
[ -z "$utf8" ] || { echo | LC_ALL=$utf8 grep $flags -e "$pattern" >/dev/null 2>&1; [ $? -lt 2 ]; } || utf8=

# Usage: sh -c "$worker" sh MODE FILE...
worker='export LC_ALL=C
show() {
    locale=C text=$bytes
    if [ "$utf8" ] && ! grep $flags $limit -e "$bytes" "$1" | tr -d "\000" | LC_ALL=$utf8 grep $flags -q -v -x ".*"; then
        locale=$utf8 text=$pattern
    fi
    printf "F %s\000" "$1"
    LC_ALL=$locale grep -n $flags $limit $around -e "$text" "$1" | cut -b 1-600
}
matching() {
    if [ "$utf8" ] && [ "$locale_use" = always ]; then
        { grep -l $flags -e "$bytes" "$@"; LC_ALL=$utf8 grep -l $flags -e "$pattern" "$@"; } | sort -u
    else
        grep -l $flags -e "$bytes" "$@"
    fi
}
mode=$1
shift
case $mode in
many) matching "$@" | while IFS= read -r file; do show "$file"; done ;;
each) for file; do if [ -r "$file" ]; then show "$file"; else printf "U %s\000" "$file"; fi; done ;;
links) for file; do
    if [ -d "$file" ]; then printf "D %s\000" "$file"; elif [ -f "$file" ]; then printf "L %s\000" "$file"; fi
done ;;
compressed) printf "F %s\000" "$@" ;;
esac
exit 0'
export pattern bytes locale_use flags limit around utf8

require_path "$path"
if [ ! -d "$path" ]; then
    [ -f "$path" ] || fail invalid_input "it is a FIFO, device or socket. Use a command for it"
    sh -c "$worker" sh each "$path" || fail io "the search could not be started"
    succeed
fi
cd "$path" || fail permission_denied "permission denied. Use sudo"
printf 'R %s\000' "$PWD"

# OpenWrt's find cannot pass many names to one command.
end=+
[ "$(find . -prune -exec echo {} + 2>/dev/null)" = . ] || end=';'
set -f
uncompressed=
for suffix in $suffixes; do uncompressed="$uncompressed ! -name *.$suffix"; done
# A name with a line break cannot be read from a list of matching files.
line_break=$(printf '*\n*')
# No parentheses: inside them, BusyBox's find never runs the last batch of names.
LC_ALL=C.UTF-8 find . -type l -exec sh -c "$worker" sh links {} "$end" \
    -o ! -type f -o ! -name "$glob" \
    -o -path "$line_break" -exec sh -c "$worker" sh each {} "$end" \
    -o $uncompressed -exec sh -c "$worker" sh many {} "$end" \
    -o -exec sh -c "$worker" sh compressed {} "$end"
case $? in
0) ;;
1) printf 'P \000' ;;
*) fail io "find did not finish" ;;
esac
succeed
