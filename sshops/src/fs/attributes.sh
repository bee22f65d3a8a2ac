# shellcheck shell=sh disable=SC2046,SC2012
# Usage: attributes.sh TARGET NEW_SIZE
# Sees and copies what SFTP cannot. First prints "LINKS WRITABLE SHA256", the last only if the size
# is unchanged. Then reads "MODE SAME_MODE" and the staged file's path, gives that file the target's
# ACL, extended attributes and label and then the mode, and prints "copied" or "uncopied".
export LC_ALL=C
target=$1 size=$2
[ -f "$target" ] || { echo; exit; }
set -f -- $(ls -Ldn "$target")
writable=no digest=
[ ! -w "$target" ] || writable=yes
[ "$5" != "$size" ] || digest=$(sha256sum <"$target")
echo "$2 $writable ${digest%% *}"

read -r mode same_mode || exit
staged=$(cat && echo .)
staged=${staged%.}
# The ACL travels with the mode. Unless one has to be copied, or an inherited one removed, a mode
# that is about to be narrowed is not copied.
keep=xattr
[ "$same_mode" = yes ] || staged_mode=$(ls -dn "$staged" | cut -c 1-11)
case $same_mode$1$staged_mode in yes* | *+*) keep=mode,$keep ;; esac
[ ! -e /sys/fs/selinux/enforce ] || keep=context,$keep
result=copied
[ -f "$staged" ] && [ ! -L "$staged" ] || exit
# Through a descriptor, or cp would make the file anew just after a cancel has removed it.
cp --attributes-only --preserve="$keep" "$target" /dev/fd/3 3<"$staged" || result=uncopied
# cp before coreutils 8.17 empties the file.
[ -s "$staged" ] || [ "$size" = 0 ] || result=emptied
chmod "$mode" "$staged" && echo "$result"
