# shellcheck shell=sh
# Starts the SFTP server, to be run under sudo. Systems keep it in different places.
for server in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec/ssh /usr/libexec /usr/lib \
    /usr/local/libexec /run/current-system/sw/libexec; do
    [ ! -x "$server/sftp-server" ] || exec "$server/sftp-server"
done
server=$(sed -n 's|^[[:space:]]*[Ss]ubsystem[[:space:]]*sftp[[:space:]]*\(/[^[:space:]]*\).*|\1|p' /etc/ssh/sshd_config)
exec "${server:-sftp-server}"
