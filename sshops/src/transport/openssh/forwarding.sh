# Adds a forwarding to a master, and takes it back when stdin ends, even if sshops was killed.
# $1: our directory. $2: the ssh program. $3: the master's socket. $4: -L or -R. $5: the forwarding.
if port=$("$2" -F none -S "$3" -O forward "$4" "$5" master </dev/null); then
    trap '' PIPE HUP
    echo "port $port"
    read -r _
    "$2" -F none -S "$3" -O cancel "$4" "$5" master </dev/null
fi
rm -rf -- "$1"
