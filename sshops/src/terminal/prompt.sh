# shellcheck shell=sh disable=SC2046,SC2086
# Usage: prompt.sh look|end PID
# Succeeds if the terminal of PID is set up as sudo sets it to read a password, and prints the
# sudo processes there. With "end" it kills the newest: to PAM, unlike Ctrl-C, that is no failure.
verb=$1 pid=$2 sudos=
if { read -r stat <"/proc/$pid/stat"; } 2>/dev/null; then
    set -- ${stat##*) }
    tty=/dev/pts/$((($5 >> 8 & 4095) * 256 - 136 * 256 + ($5 & 255 | $5 >> 12 & 1048320)))
    sudos=$(grep -s "^[0-9]* (sudo\(-rs\)*) . [0-9]* [0-9]* [0-9]* $5 " /dev/null /proc/[0-9]*/stat |
        sed "s|^/proc/\([0-9]*\)/.*|\1|" | sort -n)
else
    tty=$(ps -o tty= -p "$pid" | tr -d " ")
    [ -c "/dev/$tty" ] || tty=tty$tty
    sudos=$(ps -o pid= -o comm= -t "$tty" | sed -n "s|^ *\([0-9]*\) .*sudo *$|\1|p")
    tty=/dev/$tty
fi
modes=" $(stty -a <"$tty" | tr ";\n" "  ") "
case $modes in *" -echo "*) ;; *) fail conflict "the terminal echoes" ;; esac
case $modes in *" icanon "*) ;; *) [ "$sudos" ] || fail conflict "a line editor is reading" ;; esac
echo $sudos
if [ "$verb" = end ]; then
    for newest in $sudos; do :; done
    # In this order, since the shell sets the terminal up for itself as soon as sudo has ended.
    stty echo icanon <"$tty"
    kill -KILL "$newest" || fail io "cannot end sudo"
fi
succeed
