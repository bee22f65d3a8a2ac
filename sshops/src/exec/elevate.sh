# shellcheck shell=sh disable=SC2154
# Runs sh with this script's arguments as $_user. sudo reads stdin only after it has printed the
# prompt marker.
if command -v sudo >/dev/null 2>&1; then
    _prompt=$(_mark password) || exit
    exec sudo -S -p "$_prompt" -u "$_user" -- sh "$@"
fi
# Elsewhere, as on FreeBSD and macOS, su cannot be told which shell to use.
case $(id -u)/$(uname) in 0/Linux | 0/OpenBSD)
    ! command -v su >/dev/null 2>&1 || exec su -s /bin/sh -- "$_user" "$@" ;;
esac
command -v doas >/dev/null 2>&1 || { _mark nosudo; exit 127; }
case $(LC_ALL=C doas -n -u "$_user" -- sh -c : 2>&1 </dev/null) in
*"tion required"*) ;;
*) exec doas -n -u "$_user" -- sh "$@" ;;
esac
_mark doas
IFS= read -r _s || exit
eval "$(printf %b "$_s")"
