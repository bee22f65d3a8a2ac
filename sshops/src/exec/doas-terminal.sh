# shellcheck shell=sh disable=SC2154,SC2086,SC2016
# A second session, whose terminal is only there for doas to read the password from. doas goes on
# in the background after it has closed. The streams are the FIFOs of doas-relay.sh, in $_dir.
set -- -c 'export SHELL="$1" SSHOPS_HOME="$2"; exec "$1" -c "$3"' \
    sshops "$_shell" "$_home" "$_c" "$_label"
_detach=$(command -v setsid)
(
    trap "" HUP
    exec <"$_dir/in" >"$_dir/out" 2>"$_dir/err" 3>"$_dir/end"
    rm -rf "$_dir"
    doas -u "$_user" -- $_detach sh "$@" 3>&-
    echo $? >&3
) &
exec sleep 60
