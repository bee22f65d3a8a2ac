# shellcheck shell=sh disable=SC2154
# Usage: locate.sh PATH, after attributes.sh. Prints three fields that each end in NUL: the path, where
# it leads, and "PERMISSIONS LINKS UID GID SIZE WRITABLE" if a file is there.
file=$1 hops=0
while [ -L "$file" ]; do
    [ $((hops += 1)) -le 40 ] || fail invalid_input "it is in a loop of symlinks"
    link=$(readlink "$file" && echo .) || fail io "a symlink could not be read"
    link=${link%?.}
    case $link in /*) file=$link ;; *) file=${file%/*}/$link ;; esac
done
if cd -P "${file%/*}/" 2>/dev/null; then
    file=${PWD%/}/${file##*/}
fi
described=
if [ -e "$file" ]; then
    inspect "$file"
    described="$permissions $links $uid $gid $size $writable"
else
    case $(ls -Ld "$file" 2>&1) in *"ermission denied") fail permission_denied "permission denied. Use sudo" ;; esac
fi
printf '%s\000' "$1" "$file" "$described"
succeed
