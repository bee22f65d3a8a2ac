# shellcheck shell=sh disable=SC2086
# Stands in front of read.sh and follow.sh, and takes their first arguments: BYTE_PATTERN CASE_FLAG
export LC_ALL=C PATH="$PATH:/usr/local/bin:/usr/sbin:/sbin"
pattern=$(printf '%b.' "$1") || fail io "the pattern could not be read"
pattern=${pattern%.} flags="-E $2"
shift 2
[ "$(echo x | grep -a -e x 2>/dev/null)" != x ] || flags="$flags -a"
said=$(echo | grep $flags -e "$pattern" 2>&1 >/dev/null)
[ $? -lt 2 ] || fail invalid_input "the pattern is not an extended regular expression: $said"
journal() { journalctl -q --no-pager -a -o short-iso "$@"; }
