#!/bin/sh
# ssh runs this as its KnownHostsCommand (with the reason, the key's type and the key) and as its
# SSH_ASKPASS (with the prompt). It puts the question to sshops on stderr, and reads the answer from
# a FIFO: + and the text, or anything else for none.
directory=${0%/*}
if [ $# = 3 ] && [ "$1" != HOSTNAME ]; then
    # The known keys decide which type ssh asks for. They vouch for nothing.
    [ "$1" != ORDER ] || cat "$directory/known"
    exit
elif [ $# = 3 ]; then
    question="key $2 $3"
else
    # Line breaks travel as the byte 0x1F.
    question="${SSH_ASKPASS_PROMPT:-secret} $(printf %s "$1" | tr '\n' '\037')"
fi
# Opening it for writing too never blocks, even if sshops is gone.
# shellcheck disable=SC2094
exec 3<>"$directory/answers" 4<"$directory/answers" 3>&-
printf '\n%s %s\n' "$SSHOPS_MARK" "$question" >&2
[ "${SSH_ASKPASS_PROMPT-}" != none ] || exit 0
IFS= read -r answer <&4 || exit
case $answer in
+*) printf '%s\n' "${answer#+}" ;;
*) exit 1 ;;
esac
