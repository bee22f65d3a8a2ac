# shellcheck shell=sh
# Usage: require_path PATH. Fails unless PATH can be read, and names the first part that is missing.
require_path() {
    if [ ! -e "$1" ]; then
        case $(LC_ALL=C ls -Ld "$1" 2>&1) in *"ermission denied") fail permission_denied "permission denied. Use sudo" ;; esac
        while [ ! -e "${1%/*}/" ]; do set -- "${1%/*}"; done
        fail not_found "no such file or directory: $1. Check the path"
    fi
    [ -r "$1" ] || fail permission_denied "permission denied. Use sudo"
}
