# shellcheck shell=sh
# Serves the password to each sudo inside a command, over this script's own channel.
#
# Prints "dir DIRECTORY", or "none" without sudo. Then prints "ask SUDO_PID ID" for each request.
# Reads "ID PASSWORD" to answer one, "prime" to have sudo ask now, and "keep PID" to go on serving
# the last password from memory while the job PID lives. Cleans up when stdin ends.
real=$(command -v sudo) || { echo none; exit; }
umask 077

make_helpers() {
    cat >"$dir/askpass" <<'END'
#!/bin/sh
[ "$1" != --probe ] || exit 0
fifo=${0%/*}/answer.$$
mkfifo "$fifo" && exec 3<>"$fifo" || exit 1
echo "ask $PPID $$" 1<>"${0%/*}/requests"
IFS= read -r password <&3
rm -f "$fifo"
[ "$password" ] && printf '%s\n' "$password"
END
    cat >"$dir/sudo" <<'END'
#!/bin/sh
read -r real <"${0%/*}/real"
is_value=
for arg; do
    case $is_value$arg in
    --stdin | -S* | -[a-zA-Z]S*) exec "$real" "$@" ;;
    -[CDghpRrTtUu] | -[a-zA-Z][gpu] | --user | --group | --prompt) is_value=value ;;
    -*) ;;
    *) [ "$is_value" ] || break; is_value= ;;
    esac
done
exec "$real" -A "$@"
END
    printf '%s\n' "$real" >"$dir/real"
    chmod 700 "$dir/askpass" "$dir/sudo" && mkfifo "$dir/requests" && "$dir/askpass" --probe
}

answer() {
    [ ! -p "$dir/answer.$1" ] || printf '%s\n' "$2" 1<>"$dir/answer.$1"
}

clean_up() {
    for fifo in "$dir"/answer.*; do answer "${fifo##*.}" ""; done
    rm -rf "$dir"
}

keep() {
    (
        while kill -0 "$1" && ! grep -qs ') Z ' "/proc/$1/stat"; do sleep 1; done
        echo end >&3
    ) &
    last=
    while read -r word asker id <&3 && [ "$word" = ask ]; do
        if [ "$asker" = "$last" ]; then answer "$id" ""; else answer "$id" "$password"; fi
        last=$asker
    done
    clean_up
}

# The directory goes into PATH, and may stay there in a daemon. So the home comes first, where
# nobody else can make it again. Any place may be mounted noexec.
for base in "$HOME" "${TMPDIR:-/tmp}" /dev/shm; do
    dir=$(mktemp -d "$base/.sshops-XXXXXXXX") || continue
    make_helpers && break
    rm -rf "$dir"
done
[ -p "$dir/requests" ] || exit 1

exec 3<>"$dir/requests"
echo "dir $dir"
cat <&3 &
relay=$!
trap 'kill $relay 2>/dev/null; clean_up' EXIT
trap exit HUP TERM PIPE
password=
while IFS= read -r line; do
    case $line in
    prime)
        {
            SUDO_ASKPASS=$dir/askpass "$real" -A -k -v >/dev/null 2>&1
            kill $relay
            echo primed
        } &
        ;;
    "keep "*)
        trap - EXIT
        trap '' HUP
        keep "${line#* }" </dev/null >/dev/null 2>&1 &
        echo kept
        exit
        ;;
    *)
        password=${line#* }
        answer "${line%% *}" "$password"
        ;;
    esac
done
