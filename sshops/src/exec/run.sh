# shellcheck shell=sh disable=SC2154
# Readies this very shell for the command $_c, which the bootstrap then runs. So the user's rc files
# are read once, and $$, functions and signals behave as under ssh. _mark prints a marker.
#
# The end marker on each stream tells the client that all output has arrived, even while a
# background process holds the stream open. It goes to saved descriptors, which the command
# neither inherits nor can redirect.
exec 8>&1 9>&2
_mark start
_mark start >&2
if [ "$_sub" ]; then
    # The trap is no use: the command sets its own, or zsh would run it with 8 and 9 still closed.
    ([ ! -t 0 ] || _keys; eval "$_c") 8>&- 9>&-
    _c=$?
    _mark end
    _mark end >&2
    exit "$_c"
fi
trap '{ set +ex; _mark end >&8; _mark end >&9; } 2>/dev/null' EXIT
