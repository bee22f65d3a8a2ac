#!/bin/sh
# Uses the Windows binaries in the directory $1 under Wine, in a Windows of its own.
# shellcheck disable=SC2016,SC1003 # the host expands; backslashes are Windows' own
set -eu
checks=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=.ci/checks/common.sh
. "$checks/common.sh"
export WINEPREFIX="$work/wine" WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=' LC_ALL=C.UTF-8
helpers=
clean_up() {
    tmux -S "$work/tmux" kill-server 2>/dev/null || :
    # shellcheck disable=SC2086 # one word per process
    kill $helpers 2>/dev/null || :
    wineserver -k || :
    wineserver -w
    rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 1' INT TERM

mkdir "$WINEPREFIX"
wineserver -p
wine wineboot --init >/dev/null 2>&1
c=$WINEPREFIX/drive_c
profile=$c/users/$(id -un) bin="$c/Program Files/sshops"
mkdir -p "$bin" "$profile/.ssh/conf.d" "$c/keys" "$c/Work/site/sub"
cp "$1/sshops.exe" "$1/sshops-mcp.exe" "$bin"
x86_64-w64-mingw32-gcc -shared -o "$bin/bcryptprimitives.dll" "$checks/prng.c"
x86_64-w64-mingw32-gcc -o "$bin/bridge.exe" "$checks/bridge.c" -lws2_32

port=$(awk '$1 == "Port" { print $2 }' "$host_config")
cp "$HOME/.ssh/known_hosts" "$profile/.ssh"
cp "$HOME/.ssh/id_ed25519" "$c/keys/key"
cp "$HOME/.ssh/id_ed25519" "$profile/.ssh/own"
# As Notepad saves it.
sed 's/$/\r/' >"$profile/.ssh/config" <<CONFIG
Include conf.d\\*.conf
Host snow
    IdentityFile ~\\.ssh\\own
Host proxied
    ProxyCommand "C:\\Program Files\\sshops\\bridge.exe" %p
Host unquoted
    ProxyCommand C:\\Program Files\\sshops\\bridge %p
Host passing
    ProxyCommand C:\\Work\\proxy %p
    ProxyUseFdpass yes
Host forgetful
    UserKnownHostsFile /dev/null
    StrictHostKeyChecking no
Host new
    UserKnownHostsFile ~/.ssh/new_hosts
Match originalhost matched exec "exit 0"
    User $(id -un)
Host * !agent !snow
    IdentityFile C:\\keys\\key
Host *
    HostName 127.0.0.1
    Port $port
CONFIG
echo 'Host included' >"$profile/.ssh/conf.d/more.conf"
unset SSH_CONFIG_PATH
cd "$c/Work"
sshops() { timeout 90 wine "$bin/sshops.exe" "$@"; }
exec </dev/null

expect "exec" 'café ?3]' sshops exec snow 'echo café; exit 3'
expect "a time-out stops a command" '*timed out* ?124]' sshops exec snow --timeout 1s sleep 600
expect "Include" '*included* ?0]' sshops hosts
expect "a key with a drive letter" 'Linux ?0]' sshops exec included uname
expect "Match exec" "*user $(id -un)* ?0]" sshops config matched
expect "/dev/null as known_hosts" '*Linux ?0]' sshops exec forgetful uname
expect "which is no file" ' ?1]' test -e "$c/dev"
expect "ProxyCommand" 'Linux ?0]' sshops exec proxied uname
expect "ProxyCommand without quotes" 'Linux ?0]' sshops exec unquoted uname
cp "$bin/bridge.exe" proxy.exe
expect "ProxyUseFdpass" '*unsupported* ?255]' sshops exec passing uname
expect "a login through ssh" '*unsupported* ?255]' sshops --transport ssh exec snow uname
expect "--persist" '*unsupported* ?255]' sshops --persist 1m exec snow uname
expect "ControlPersist is passed over" 'Linux ?0]' sshops -o ControlPersist=1m exec snow uname
expect "ProxyJump" 'Linux ?0]' sshops -o ProxyJump=snow exec included uname

expect "no agent" '*openssh-ssh-agent* ?255]' sshops exec agent uname
ssh-agent -D -a "$work/agent" >/dev/null &
helpers=$!
eventually test -S "$work/agent"
SSH_AUTH_SOCK=$work/agent ssh-add -q "$HOME/.ssh/id_ed25519"
socat -d -d TCP-LISTEN:0,bind=127.0.0.1,fork "UNIX-CONNECT:$work/agent" 2>"$work/socat" &
helpers="$helpers $!"
eventually grep -q listening "$work/socat"
wine "$bin/bridge.exe" "$(sed -n '/listening/{s/.*://p;q}' "$work/socat")" '\\.\pipe\openssh-ssh-agent' >"$work/pipe" &
eventually grep -q listening "$work/pipe"
expect "the agent's pipe" 'Linux ?0]' sshops exec agent uname
expect "the pipe in IdentityAgent" 'Linux ?0]' sshops -o 'IdentityAgent \\.\pipe\openssh-ssh-agent' exec agent uname
expect "an agent that is no pipe" '*named pipe* ?255]' sshops -o IdentityAgent=C:/keys/key exec agent uname

printf 'one\r\ntwo\n\032\377' >bytes
expect "write" '* ?0]' sshops write snow ./bytes <bytes
sshops read snow bytes >read-back
expect "read gives the same bytes" ' ?0]' cmp bytes read-back
printf '@echo edited>%%1\r\n' >editor.cmd
export VISUAL='C:\Work\editor.cmd'
expect "edit" '* ?0]' sshops edit snow 'odd:name'
expect "which saves the text" 'edited* ?0]' on_host 'cat odd:name'
expect "a drive is no host" '*HOST:PATH* ?2]' sshops copy 'C:\Work\bytes' snow:copy

head -c 3000000 /dev/urandom >site/sub/large
echo page >site/café.html
expect "upload a tree" '* ?0]' sshops upload snow 'c:\work\site' site
expect "its modes" '755 644 ?0]' on_host 'echo $(stat -c %a site/sub site/café.html)'
expect "upload into a directory" '* ?0]' sshops upload snow '\\?\C:\Work\bytes' site/sub
expect "under the file's name" 'bytes?large ?0]' on_host ls site/sub
on_host 'rm site/sub/bytes; chmod 755 site/café.html'
echo changed page >site/café.html
expect "upload again" '* ?0]' sshops upload snow site site
expect "which keeps the host's mode" '755 ?0]' on_host stat -c %a site/café.html
expect "--modes" '*unsupported* ?1]' sshops upload snow --modes site site
expect "download a tree, through a proxy" '* ?0]' sshops download proxied site 'C:\Work\back'
expect "it is whole" ' ?0]' diff -r site back
echo old | tee back/café.html >back/sub/extra
expect "download over it, with --delete" '* ?0]' sshops download snow --delete site back
expect "it is the same again" ' ?0]' diff -r site back
expect "--delete spares the profile" '*home directory* ?1]' sshops download snow --delete site 'c:\USERS'

on_host 'mkdir odd && cd odd && ln -s good link &&
    touch good Same same "a\..\..\out" C:x CON nul.txt good:stream dot. "space " SSH~1 "$(printf "\351")"'
expect "names that Windows cannot hold are reported" '*CON*device*same*letter case* ?1]' sshops download snow odd odd
expect "and only the others arrive" 'odd odd/Same odd/good ?0]' sh -c 'echo $(find odd* out* 2>/dev/null | sort)'
expect "one such file" '*unsupported* ?1]' sshops download snow odd/CON odd

transfer() {
    tool=$1 local_path=$(printf %s "$2" | sed 's/\\/\\\\/g')
    shift 2
    call_tool "ssh_$tool" '{"host":"snow","remote_path":"bytes","local_path":"'"$local_path"'"}' \
        wine "$bin/sshops-mcp.exe" --text-only "$@"
}
expect "MCP: exec" '*2040* ?0]' call_tool ssh_exec '{"host":"snow","command":"expr 40 + 2000"}' \
    wine "$bin/sshops-mcp.exe" --audit-log 'C:\Work\audit.log'
expect "the audit log" '2 ?0]' grep -c expr audit.log
expect "MCP: a download, in another letter case" '*1 file* ?0]' transfer download 'c:\WORK\got'
expect 'MCP: a root with \\?\' '*1 file* ?0]' transfer download 'C:/Work/got2' --local-root '\\?\c:\work'
expect "guard: outside the root" '*outside the local root*' transfer download '..\got'
expect "guard: dot-files" '*dot-files*' transfer download '.profile'
expect "guard: a program of the config" '*SSH setup*' transfer download 'PROXY.EXE'
expect "guard: a stream" '*unsupported*' transfer download 'got:stream'
# Wine turns this name into its /dev/null.
expect "guard: a device" '*[Nn][Uu][Ll]*"isError":true*' transfer download 'NUL'
for path in '~\.SSH\config' '~\.ssh.\new' '\\?\C:\KEYS\Key' 'C:\keys\key.'; do
    expect "guard: $path" '*SSH setup*' transfer download "$path" --local-root 'C:\'
done
expect "guard: a key is not uploaded" '*SSH setup*' transfer upload 'c:\Keys\KEY' --local-root 'C:\'

console() { tmux -S "$work/tmux" -f /dev/null -u "$@"; }
screen_shows() { console capture-pane -p | grep -q "$1"; }
# answer TEXT KEYS...: types the keys once the text is on the screen.
answer() {
    eventually screen_shows "$1" || { console capture-pane -p; return 1; }
    shift
    [ $# -eq 0 ] || console send-keys "$@"
}
cp "$c/keys/key" "$c/keys/locked"
ssh-keygen -q -p -a 1 -N sésame -f "$c/keys/locked" >/dev/null
console new-session -d -x 100 -y 50 "PS1='ready ' sh"
console send-keys "wine '$bin/sshops.exe' -o IdentityAgent=none -o IdentityFile=C:/keys/locked \
-o UserKnownHostsFile=C:/keys/hosts exec agent 'printf \"\\377asks\\n\"; read x; echo got-\$x'" Enter
expect "console: a question" ' ?0]' answer 'Trust it' yex BSpace s Enter
expect "console: a passphrase" ' ?0]' answer assphrase sésame Enter
expect "console: output that is not UTF-8" ' ?0]' answer '^.asks' line Enter
expect "console: a line of input" ' ?0]' answer got-line
expect "console: the passphrase is not shown" ' ?1]' screen_shows sésame
console send-keys "clear; wine '$bin/sshops.exe' exec snow --tty \
'stty raw; expr 40 + 2000; head -c 1 | od -An -tx1'" Enter
# Not Ctrl-C, which Wine's console never passes on as a key.
expect "console: raw mode" ' ?0]' answer 2040 C-a
expect "console: a control key reaches the host at once" ' ?0]' answer ' 01'
finish
