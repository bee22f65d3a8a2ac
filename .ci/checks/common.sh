# shellcheck shell=sh
# What the checks share. They run under with-sshd, whose host is `snow`.

work=$(mktemp -d)
failures=0

# expect NAME PATTERN COMMAND...: the command's output, followed by " [STATUS]", must match.
expect() {
    name=$1 pattern=$2 status=0
    shift 2
    "$@" >"$work/said" 2>&1 || status=$?
    said="$(cat "$work/said") [$status]"
    # shellcheck disable=SC2254 # it is a pattern
    case $said in
    $pattern) printf 'ok    %s\n' "$name" ;;
    *) printf 'FAIL  %s\n%s\n' "$name" "$said" && failures=$((failures + 1)) ;;
    esac
}

# eventually COMMAND...: waits up to a minute for it to succeed.
eventually() {
    for _ in $(seq 300); do
        "$@" && return
        sleep 0.2
    done
    return 1
}

# on_host COMMAND: runs it through OpenSSH's client, to set up and to see what really happened.
on_host() {
    ssh -n -F "$host_config" snow "$@"
}
host_config=$SSH_CONFIG_PATH

# call_tool TOOL ARGUMENTS SERVER...: prints the answer of an MCP server to one call.
call_tool() {
    tool=$1 arguments=$2
    shift 2
    : >"$work/answers"
    # shellcheck disable=SC2094 # the input stays open until the answer is there
    {
        printf '%s\n' '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"check","version":"0"}}}' \
            '{"jsonrpc":"2.0","method":"notifications/initialized"}' \
            '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"'"$tool"'","arguments":'"$arguments"'}}'
        eventually grep -q '"id":2' "$work/answers"
    } | timeout 90 "$@" >>"$work/answers"
    grep '"id":2' "$work/answers"
}

finish() {
    echo "$failures failed"
    [ "$failures" -eq 0 ]
}
