# shellcheck shell=sh disable=SC2154
# Runs $_c in a login shell. csh takes -l only as its sole option,
# and elvish has none.
case $SHELL in
*csh) exec "$SHELL" -c "if (-r /etc/csh.login) source /etc/csh.login
if (-r ~/.login) source ~/.login
$_c" ;;
*/elvish) exec "$SHELL" -c "$_c" ;;
esac
exec "$SHELL" -l -c "$_c"
