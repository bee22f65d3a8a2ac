# shellcheck shell=sh disable=SC2317,SC2016
# first_bytes COUNT: copies that much of stdin. OpenBSD's head has no -c, and its perl is much
# faster than a dd that reads byte by byte.
first_bytes() {
    [ "$1" != 0 ] || return 0
    { _said=$(head -c "$1" 2>&1 >&4); } 4>&1 && return
    if head -c 1 </dev/null 2>/dev/null; then
        printf "%s\n" "$_said" >&2
        return 1
    elif command -v perl >/dev/null; then
        LC_ALL=C perl -C0 -e '$n = shift; while ($n) { defined($k = sysread STDIN, $b, $n < 65536 ? $n : 65536) or die $!;
            $k or last; print $b or die $!; $n -= $k } close STDOUT or die $!' "$1"
    else
        dd ibs=1 obs=65536 count="$1" 2>/dev/null
    fi
}
