# shellcheck shell=sh disable=SC2154,SC2086
# A second session, whose terminal is only there for doas to read the password from. doas goes on
# in the background after it has closed. The streams are the FIFOs of doas-relay.sh, in $_dir.
_detach=$(command -v setsid)
(
    trap "" HUP
    exec <"$_dir/in" >"$_dir/out" 2>"$_dir/err" 3>"$_dir/end"
    rm -rf "$_dir"
    doas -u "$_user" -- $_detach sh "$@" 3>&-
    echo $? >&3
) &
exec sleep 60
