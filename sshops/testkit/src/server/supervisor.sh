#!/bin/sh
# Owns one server's processes and directory. Prints the id of a process in the server's mount
# namespace, waits for EOF on stdin, and cleans up: so that happens even if the test is killed.

if [ -n "$NAMESPACE" ]; then
    # The directory is removed from outside, where no mount can lead rm to real files.
    unshare --mount --propagation private sh -eu "$DIR/.kit/namespace.sh"
else
    echo 0
    # Each line is the id of the current listener, or empty while there is none.
    listener=
    while read -r line; do listener=$line; done
    [ -z "$listener" ] || kill -KILL "$listener"
    # Detached jobs are known by their throwaway home.
    for _ in 1 2 3 4 5 6 7 8 9; do
        jobs=$(grep -lszxF "HOME=$REMOTE_HOME" /proc/[0-9]*/environ | cut -d / -f 3)
        [ -n "$jobs" ] || break
        # shellcheck disable=SC2086 # one word per process
        kill -KILL $jobs
    done
fi
rm -rf "$DIR" || { chmod -R u+rwx "$DIR" && rm -rf "$DIR"; }
