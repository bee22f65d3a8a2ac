# shellcheck shell=sh disable=SC2016,SC2317
# Runs all probes side by side. Each prints its lines as "NAME TEXT", and then "NAME= STATUS".
export LC_ALL=C PATH="$PATH:/usr/local/bin:/usr/sbin:/sbin"

probe() {
    name=$1
    shift
    { "$@" 2>&1 </dev/null; printf '\n= %s\n' $?; } | while IFS= read -r line; do
        case $line in '') ;; '= '*) echo "$name$line" ;; *) printf '%s %.500s\n' "$name" "$line" ;; esac
    done &
}

have() { command -v "$1" >/dev/null 2>&1; }

system() {
    uname -snrm && sed -n 's/^PRETTY_NAME=//p' /etc/os-release 2>/dev/null
    return 0
}

load() {
    cat /proc/loadavg 2>/dev/null || sysctl -n vm.loadavg || return
    nproc 2>/dev/null || getconf _NPROCESSORS_ONLN
    return 0
}

units() {
    [ -d /run/systemd/system ] || { echo "systemd is not running"; return 1; }
    systemctl list-units --failed --no-legend --plain --no-pager
}

listening() {
    ss -lntup 2>/dev/null || netstat -lntup 2>/dev/null && return
    [ -r /proc/net/tcp ] || { echo "there is no ss, no Linux netstat and no /proc/net"; return 1; }
    grep -s -E ' 0+:0000 0[A7] ' /proc/net/tcp /proc/net/tcp6 /proc/net/udp /proc/net/udp6
    return 0
}

probe os system
probe uptime cat /proc/uptime
probe load load
probe memory cat /proc/meminfo
probe disks df -Pk
probe local_disks df -Pkl
probe inodes df -Pi
probe local_inodes df -Pil
probe failed_units units
probe listening listening
for engine in docker podman; do
    if have $engine; then
        probe $engine $engine ps -a --format "{{.Names}}|{{.Image}}|{{.Status}}"
    else
        echo "$engine= absent"
    fi
done
wait
succeed
