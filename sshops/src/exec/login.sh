# shellcheck shell=sh disable=SC2154
# Starts the bootstrap line $_c again in a login shell. csh takes -l only as its sole option.
export SSHOPS_HOME="$_home"
case $SHELL in
*csh) exec "$SHELL" -c "if (-r /etc/csh.login) source /etc/csh.login
if (-r ~/.login) source ~/.login
$_c" ;;
esac
exec "$SHELL" -l -c "$_c"
