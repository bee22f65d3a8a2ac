# shellcheck shell=sh disable=SC2016
# Stands first in PATH under the name sudo, and has the real one get its password from askpass.
here=${0%/*}
{ read -r real && read -r takes_askpass; } <"$here/real" || exit 1

# Sets $asks unless the caller has chosen how sudo gets the password, or it will need none.
asks="" is_value=""
for arg; do
    case $is_value$arg in
    --stdin | --askpass | --non-interactive) exec "$real" "$@" ;;
    --user | --group | --prompt | --chdir | --host | --role | --type) is_value=value ;;
    --validate | --list | --login | --shell) asks=1 ;;
    --) asks=1; break ;;
    --*) ;;
    -?*)
        # What follows an option that takes a value is that value.
        flags=${arg%%[CDgpRrTtUu]*}
        case $flags in *[SAn]*) exec "$real" "$@" ;; *[vlis]*) asks=1 ;; esac
        case $arg in "$flags"?) is_value=value ;; esac
        ;;
    *) [ "$is_value" ] || { asks=1; break; }; is_value= ;;
    esac
done
[ "$asks" ] || exec "$real" "$@"
[ -z "$takes_askpass" ] || exec "$real" -A "$@"

# sudo-rs before 0.2.11 has no -A. It is given the password in a call of its own, and remembers that
# for the next call from the same parent. So the last line must not become an exec.
mkfifo "$here/input.$$" && exec 9<>"$here/input.$$" && rm "$here/input.$$" || exit 1
{
    sh -c 'echo $$; exec "$0" -S -p "$1" -v' "$real" "
?
" <&9 2>&1 | {
        read -r pid
        while read -r line; do [ "$line" != "?" ] || "$here/askpass" --try "$pid" >&9; done
    }
} 2>/dev/null
"$real" -n "$@" 9>&-
exit
