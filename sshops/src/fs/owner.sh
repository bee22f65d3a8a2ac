# shellcheck shell=sh
# Usage: owner.sh USER GROUP. Prints the id of each on a line; an empty line for a name not found.
printf '%s\n' "$([ -z "$1" ] || id -u -- "$1" 2>/dev/null)"
[ -z "$2" ] || { getent group "$2" 2>/dev/null || cat /etc/group; } | while IFS=: read -r name _ id _; do
    [ "$name" != "$2" ] || echo "$id"
done
succeed
