# shellcheck shell=sh
# Usage: extras.sh ACL_TOOL XATTR_TOOL PATH... For query.sh, which runs it on each batch of paths.
acls=$1 xattrs=$2
shift 2
if [ "$xattrs" = getfattr ] && found=$(getfattr --absolute-names -d -m - -e hex "$@"); then
    # An ACL is an attribute too, so most batches need no second look.
    case $found in *system.*acl*) ;; *) acls= ;; esac
fi
# shellcheck disable=SC2010
case $acls in
getfacl) say acls; getfacl -s -p -E "$@" ;;
ls) say marks; ls -Ldn "$@" | grep "^.\{10\}[+]" ;;
esac
case $xattrs in
getfattr) say xattrs; printf "%s\n" "$found" ;;
tar)
    # An archive shows whether any of these has an attribute. Large files are not worth reading.
    say archive
    find -H "$@" -prune -type f -size -2049 -print0 |
        tar --xattrs --xattrs-include="*" --null -T - -cf - | grep -a -c SCHILY.xattr
    ;;
esac
