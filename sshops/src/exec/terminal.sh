# shellcheck shell=sh
# Readies the terminal. Ctrl-C reaches this shell too, which must outlive a program that handles
# the key itself, such as psql. bash does that unasked.
stty echo icanon
_keys() { [ "${BASH_VERSION-}" ] || trap 'case $? in 130 | 131) exit $? ;; esac' INT QUIT; }
_keys
