# shellcheck shell=sh disable=SC2046,SC2012
# Usage: write.sh PATH SIZE MODE OWNER BACKUP_SUFFIX NONCE
# Stages SIZE bytes of stdin beside the file and prints "staged PATH". On the line "commit" it
# renames the copy over the file and prints "saved PATH". Any other line that it prints is a refusal.
export LC_ALL=C
set -f
file=$1 size=$2 mode=$3 owner=$4 suffix=$5 nonce=$6
refuse() { echo "$1"; exit 1; }
field() { set -- "$1" $(ls -dn "$2"); shift "$1"; echo "$1"; }
owner_of() { echo "$(field 3 "$1"):$(field 4 "$1")"; }

hops=0
while [ -L "$file" ]; do
    [ $((hops += 1)) -lt 40 ] || refuse failed
    link=$(readlink "$file") || refuse failed
    case $link in /*) file=$link ;; *) file=${file%/*}/$link ;; esac
done
[ -d "${file%/*}/" ] || refuse nodirectory
[ -w "${file%/*}/" ] || refuse closed
staged=${file%/*}/.sshops-$nonce
trap 'rm -f "$staged"' EXIT
trap 'exit 1' HUP TERM PIPE
if [ -e "$file" ]; then
    [ -w "$file" ] || refuse readonly
    [ "$(field 2 "$file")" = 1 ] || refuse "links $(field 2 "$file")"
    (umask 077 && set -C && : >"$staged") || refuse failed
    chown "$(owner_of "$file")" "$staged" 2>/dev/null
    [ "$(owner_of "$staged")" = "$(owner_of "$file")" ] || refuse owner
    # cp is the one portable way to copy a mode.
    [ "$mode" ] || cp -p "$file" "$staged" || refuse failed
    [ "$mode" ] || special=$([ -u "$file" ] && echo u+s,)$([ -g "$file" ] && echo g+s,)
else
    suffix=
    ([ -z "$mode" ] || umask 077 && set -C && : >"$staged") || refuse failed
fi
[ -z "$owner" ] || chown "$owner" "$staged" || refuse owner
{ [ "$size" = 0 ] || head -c "$size"; } >"$staged" || refuse failed
[ "$(field 5 "$staged")" = "$size" ] || refuse failed
mode=${mode:-${special%,}}
[ -z "$mode" ] || chmod "$mode" "$staged" || refuse failed
sync "$staged" 2>/dev/null || sync
echo "staged $staged"
read -r line && [ "$line" = commit ] || exit
[ -z "$suffix" ] || cp -p "$file" "$file$suffix" || refuse failed
mv -f "$staged" "$file" || refuse failed
echo "saved $file"
