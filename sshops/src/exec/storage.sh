# shellcheck shell=sh disable=SC2317
# fail_storage PATH MESSAGE: fails because PATH could not be written, with what it takes to say why.
# Call it before a partial file is removed, while the disk is still full.
fail_storage() {
    _at=$1
    until [ -e "${_at:-/}" ]; do
        case $_at in */*) _at=${_at%/*} ;; *) _at=. ;; esac
    done
    _end storage "$2"
    printf "\0"
    LC_ALL=C df -Pk "${_at:-/}" 2>/dev/null
    printf "\0"
    LC_ALL=C df -Pi "${_at:-/}" 2>/dev/null
    exit 1
}
