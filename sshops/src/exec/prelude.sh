# shellcheck shell=sh disable=SC2317
# Stands in front of each of our scripts, which must end by calling one of these. The runner puts
# a random word in the place of NONCE.
_end() { printf "\036NONCE %s\037%s" "$1" "$2"; }
succeed() { _end ok; exit 0; }
# fail KIND MESSAGE, with the name of an error kind.
fail() { _end "$1" "$2"; exit 1; }
