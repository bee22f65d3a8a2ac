#!/bin/sh
# Runs as pid 1 of new namespaces. Lays a throwaway root over the machine's, furnishes it, prints a
# line, and becomes systemd.

# Anywhere else, what follows would alter the machine.
[ $$ = 1 ] || exit 1
kit=$DIR/.kit
root=$kit/machine/root

mkdir "$kit/machine"
mount -t tmpfs -o mode=755 tmpfs "$kit/machine"
mkdir "$root" "$kit/machine/upper" "$kit/machine/work"
mount -t overlay -o "lowerdir=/,upperdir=$kit/machine/upper,workdir=$kit/machine/work" overlay "$root"
cd "$root" || exit
for private in run tmp root var/log var/lib/containers var/lib/sudo dev; do
    mkdir -p "$private"
    mount -t tmpfs -o mode=755 tmpfs "$private"
done
chmod 1777 tmp
mkdir -p ".$DIR"
mount --bind "$DIR" ".$DIR"
# The kernel's settings are the machine's too, so they are read-only.
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
for device in null zero full random urandom tty; do
    touch "dev/$device"
    mount --bind "/dev/$device" "dev/$device"
done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd

# An sshd that scripts/tools unpacked is installed with its libraries.
if [ -n "$UNPACKED" ]; then
    cp -a "$UNPACKED/usr/sbin/sshd" usr/sbin/
    [ ! -d "$UNPACKED/usr/lib" ] || cp -an "$UNPACKED/usr/lib/." usr/lib/
fi
rm -rf etc/systemd/system etc/sudoers.d etc/ssh/sshd_config.d
cp -a "$kit/etc/." etc/
mkdir -p etc/systemd/system/multi-user.target.wants etc/systemd/logind.conf.d etc/containers \
    etc/sudoers.d etc/ssh/sshd_config.d var/log/nginx .old
cp "$kit/sshd_config" etc/ssh/sshd_config
echo '@includedir /etc/sudoers.d' >>etc/sudoers
echo 'session optional pam_systemd.so' >>etc/pam.d/sshd
echo '127.0.0.1 snow' >>etc/hosts
echo snow >etc/hostname
true >etc/fstab
true >etc/machine-id
for unit in systemd-sysctl systemd-binfmt systemd-modules-load systemd-timesyncd systemd-firstboot \
    console-getty getty-static ldconfig systemd-update-done systemd-journal-catalog-update; do
    ln -s /dev/null "etc/systemd/system/$unit.service"
done
# With an empty machine-id this is a first boot, at which systemd would enable every unit.
mkdir -p etc/systemd/system-preset
echo 'disable *' >etc/systemd/system-preset/00-none.preset
printf '[Login]\nKillUserProcesses=yes\nKillExcludeUsers=\n' >etc/systemd/logind.conf.d/strict.conf
printf '[containers]\ncgroups="disabled"\ndefault_sysctls=[]\nnetns="none"\n' >etc/containers/containers.conf
cat >etc/systemd/system/ssh.service <<'UNIT'
[Unit]
Description=OpenSSH server
After=systemd-logind.service systemd-user-sessions.service

[Service]
Type=notify
ExecStart=/usr/sbin/sshd -D
ExecReload=/usr/sbin/sshd -t
ExecReload=/bin/kill -HUP $MAINPID
KillMode=process
RuntimeDirectory=sshd
RuntimeDirectoryPreserve=yes
UNIT
ln -s ../ssh.service etc/systemd/system/multi-user.target.wants/

pivot_root . .old
cd /
umount -l /.old
rmdir /.old
ip link set lo up
[ ! -s "$kit/setup.sh" ] || sh -e "$kit/setup.sh" >&2
echo booting
exec setpriv --bounding-set -sys_time,-sys_module,-sys_boot,-sys_rawio,-syslog \
    env -i container=lab /lib/systemd/systemd --unit=multi-user.target >/dev/null 2>&1
