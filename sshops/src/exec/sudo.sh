# shellcheck shell=sh disable=SC2154,SC2016
# Starts the bootstrap line $_c again, as $_user, in the shell $_shell. sudo reads stdin only after
# it has printed the prompt marker. $_label is there for sudo's log.
command -v sudo >/dev/null 2>&1 || { _mark nosudo; exit 127; }
_prompt=$(_mark password) || exit
exec sudo -S -p "$_prompt" -u "$_user" -- sh -c \
    'export SHELL="$1" SSHOPS_HOME="$2"; exec "$1" -c "$3"' \
    sshops "$_shell" "$_home" "$_c" "$_label"
