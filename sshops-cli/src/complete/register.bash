# shellcheck shell=bash
# sshops splits the line by itself, since bash would also split user@host:path.
_sshops_complete() {
    local line=${COMP_LINE-${COMP_WORDS[*]}} reply
    COMPREPLY=()
    while IFS= read -r reply; do
        COMPREPLY+=("$reply")
    done < <(SSHOPS_COMPLETE=bash-line sshops "${line:0:${COMP_POINT-${#line}}}" "$2" 2>/dev/null)
    [[ ${COMPREPLY-} == *[=/:] ]] || compopt +o nospace 2>/dev/null
    return 0
}
complete -o nospace -o bashdefault -F _sshops_complete sshops
