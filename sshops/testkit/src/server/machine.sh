#!/bin/sh
# Owns one host with systemd: boots it, prints the id of its pid 1, waits for EOF on stdin, and
# cleans up, so that happens even if the test is killed.
hierarchy=$(awk '$3 == "cgroup2" { print $2; exit }' /proc/mounts)
cgroup=$hierarchy$(sed -n 's/^0:://p' /proc/self/cgroup)/sshops-test-$$
machine=

clean_up() {
    if [ -n "$machine" ]; then
        # When pid 1 ends, the kernel ends every process of its namespace.
        kill -KILL "$machine" 2>/dev/null
        wait "$machine" 2>/dev/null
    fi
    tries=0
    while [ -d "$cgroup" ] && [ $((tries += 1)) -le 500 ]; do
        find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null || sleep 0.02
    done
    rm -rf "$DIR"
}
trap clean_up EXIT

[ -n "$hierarchy" ] && mkdir "$cgroup" && mkfifo "$DIR/.kit/booting" || exit 1
# shellcheck disable=SC2016 # the inner shell expands
sh -ec 'echo $$ >"$0/cgroup.procs"; exec unshare -nmpuiCf --kill-child sh -eu "$DIR/.kit/boot.sh"' \
    "$cgroup" </dev/null >"$DIR/.kit/booting" &
machine=$!
read -r _ <"$DIR/.kit/booting" || exit 1
pgrep -P "$machine" || exit 1
while read -r _; do :; done
