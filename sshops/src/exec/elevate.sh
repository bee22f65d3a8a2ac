# shellcheck shell=sh disable=SC2154,SC2016
# Starts the bootstrap line $_c again, as $_user, in the shell $_shell. sudo reads stdin only after
# it has printed the prompt marker. $_label is there for the host's log.
set -- -c 'export SHELL="$1" SSHOPS_HOME="$2"; exec "$1" -c "$3"' \
    sshops "$_shell" "$_home" "$_c" "$_label"
if command -v sudo >/dev/null 2>&1; then
    _prompt=$(_mark password) || exit
    exec sudo -S -p "$_prompt" -u "$_user" -- sh "$@"
fi
[ "$(id -u)" != 0 ] || ! command -v su >/dev/null 2>&1 || exec su -s /bin/sh -- "$_user" "$@"
command -v doas >/dev/null 2>&1 || { _mark nosudo; exit 127; }
case $(LC_ALL=C doas -n -u "$_user" -- sh -c : 2>&1 </dev/null) in
*"tion required"*) ;;
*) exec doas -n -u "$_user" -- sh "$@" ;;
esac
_mark doas
IFS= read -r _s || exit
eval "$(printf %b "$_s")"
