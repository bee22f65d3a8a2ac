# shellcheck shell=sh disable=SC2154
# Usage: inspect.sh TARGET NEW_SIZE, after attributes.sh. It works beside a write over SFTP.
# First prints "LINKS WRITABLE SHA256", the last only if the size is unchanged. Then reads
# "MODE SAME_MODE STAGED", copies the attributes and prints "ACL XATTRS RIVAL...".
# An empty line says that this shell does not see the file, as where only SFTP is in a chroot.
target=$1
[ -f "$target" ] || { echo; succeed; }
inspect "$target"
digest=
[ "$size" != "$2" ] || digest=$(sha256sum 2>/dev/null <"$target")
echo "$links $writable ${digest%% *}"
find_gnu_cp

read -r mode same_mode staged || succeed
decode "$staged"
[ -f "$decoded" ] || { echo; succeed; }
copy_attributes "$target" "$decoded" "$mode" "$same_mode"
find_rivals "$decoded"
echo "$acl $xattrs$rivals"
succeed
