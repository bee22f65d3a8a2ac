# shellcheck shell=sh disable=SC2154
# The command's own session. It joins its streams to the FIFOs that doas-terminal.sh gives to doas.
for _place in /dev/shm /tmp . ""; do
    [ "$_place" ] || { echo "no directory for doas's pipes can be made" >&2; exit 1; }
    _dir=$_place/$_name
    mkdir -m 700 "$_dir" 2>/dev/null && break
done
mkfifo "$_dir/in" "$_dir/out" "$_dir/err" "$_dir/end" || { rm -rf "$_dir"; exit 1; }
exec 3<&0
cat <"$_dir/out" 3<&- &
_out=$!
cat <"$_dir/err" >&2 3<&- &
_err=$!
cat 2>/dev/null >"$_dir/in" <&3 &
_in=$!
# The other session removes the directory. If it never comes, nothing may wait here for ever.
(
    for _ in 1 2 3 4 5 6 7 8 9 10 11 12; do [ ! -d "$_dir" ] || sleep 5; done
    [ ! -d "$_dir" ] || { rm -rf "$_dir"; kill "$_out" "$_err" "$_in" $$; }
) >/dev/null 2>&1 3<&- &
_mark "relay $_place"
read -r _status <"$_dir/end" || _status=255
kill "$_in" 2>/dev/null
# A daemon may keep the output open, so the wait for its end is short.
for _pause in 0.01 0.02 0.05 0.1 0.3; do
    kill -0 "$_out" 2>/dev/null || kill -0 "$_err" 2>/dev/null || break
    sleep "$_pause" 2>/dev/null || { sleep 1; break; }
done
exit "$_status"
