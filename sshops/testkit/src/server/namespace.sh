#!/bin/sh
# Furnishes a new mount namespace, holds it until EOF on stdin, then kills everything in it.
# shellcheck disable=SC3013 # every sh on Linux has -ef
kit=$DIR/.kit
layers=/run/layers

# Were this the caller's namespace, what follows would alter the machine and kill its processes.
[ -e "/proc/$PPID/ns/mnt" ] && [ ! "/proc/$PPID/ns/mnt" -ef /proc/$$/ns/mnt ] || exit 1

sweep() {
    rounds=0
    while [ $((rounds += 1)) -le 500 ]; do
        found=
        for process in /proc/[0-9]*; do
            if [ "$process" != /proc/$$ ] && [ "$process/ns/mnt" -ef /proc/$$/ns/mnt ]; then
                kill -KILL "${process#/proc/}" 2>/dev/null || true
                found=yes
            fi
        done
        [ -n "$found" ] || break
    done
}
trap sweep EXIT

# Lays $layers/NAME over a directory. Writes go to the layer.
overlay() {
    mkdir -p "$layers/$1" "$layers/$1.work"
    mount -n -t overlay -o "lowerdir=$2,upperdir=$layers/$1,workdir=$layers/$1.work" \
        overlay "$2"
}

private() {
    [ ! -d "$1" ] || mount -n -t tmpfs -o mode=755 tmpfs "$1"
}

private /run
mkdir -m 700 "$layers"
cp -a "$kit/etc" "$layers/etc"
overlay etc /etc
mkdir -m 755 /run/sshd
# Where sshd confines itself, unless Debian built it.
if [ -n "$VAR_EMPTY" ] && [ ! -d /var/empty ]; then
    overlay var /var
    mkdir -m 755 /var/empty
fi
# Logins and sudo leave records.
private /var/log
private /var/lib/sudo

if [ -n "$BUSYBOX" ]; then
    mkdir -m 755 "$layers/bin"
    "$BUSYBOX" --install -s "$layers/bin"
    rm -f "$layers/bin/busybox"
fi
if [ -n "$BUSYBOX$TOOLSET" ]; then
    overlay bin /usr/bin
    [ -L /bin ] || mount -o bind /usr/bin /bin
    sh "$kit/toolsets.sh" "$TOOLSET" >&2
fi

[ ! -s "$kit/setup.sh" ] || sh -e "$kit/setup.sh" </dev/null >&2
echo $$
while read -r _; do :; done
