# shellcheck shell=sh disable=SC2086,SC2154
# Usage: worker.sh MODE FILE... What find runs for search.sh, which sets the variables in capitals.
# It prints to descriptor 3, which each call opens: ksh passes on none that exec has opened.
export LC_ALL=C
exec >&3
in_locale="env LC_ALL=$LOCALE"
[ "$LOCALE" != C ] || in_locale=
matching() { $in_locale grep $FLAGS -e "$PATTERN" "$@"; }

show() {
    say file "$1"
    matching -n $LIMITS "$1" | cut -b 1-600
}

# In these formats a line may be a secret only by others, so the masker gets those too.
surroundings() {
    files=$(printf "%s\n" "$@" | grep -E "\\.ya?ml|\\.(json|xml|php|sh|tf|tfvars|tfstate|toml|tpl)\$|cron")
    [ "$files" ] || return 0
    set -f
    IFS=$newline
    files=$(grep -l -i -E -e "$ABOVE_SECRET" $files /dev/null)
    unset IFS
    printf %s "${files:+$files$newline}" | while IFS= read -r file; do
        matching -q "$file" || continue
        say around "$file"
        grep -n -i -E -A 100 -B 100 -e "$ABOVE_SECRET" "$file" | cut -b 1-600
    done
}

explain() { [ -z "$ABOVE_SECRET" ] || (surroundings "$@" 2>/dev/null); }

show_many() {
    matching -n $NAMED $LIMITS "$@" /dev/null | {
        explain "$@" </dev/null
        say files "$NAMED"
        if [ "$LIMITS" = -c ]; then tr "\000" "\001" | grep -v "[^0-9]0$" | tr "\001" "\000"; else cut -b 1-4800; fi
    }
}

# Two greps run at once. What the second finds waits in a pipe, and so comes in its turn. The first
# starts later, and gets less.
show_halves() {
    half=$(($# * 9 / 20))
    set -f
    (shift $half && show_many "$@") | {
        first=$(printf "%s\n" "$@" 2>/dev/null | sed ${half}q)
        IFS=$newline
        set -- $first
        unset IFS
        [ $# = $half ] || { echo "the files could not be divided" >&2; exit; }
        show_many "$@" </dev/null
        cat
    }
}

mode=$1
shift
case $mode/$NAMED in
many/) explain "$@" ;;
each/*) for file; do case $file in *"$newline"*) ;; *) explain "$file" ;; esac; done ;;
esac
case $mode/$NAMED in
many/)
    set -f
    files=$(matching -l "$@")
    IFS=$newline
    set -- $files
    unset IFS
    for file; do show "$file"; done
    ;;
many/*) if [ $# -ge 200 ]; then show_halves "$@"; else show_many "$@"; fi ;;
each/*) for file; do if [ -r "$file" ]; then show "$file"; else say unreadable "$file"; fi; done ;;
links/*) for file; do if [ -d "$file" ]; then say directory_link "$file"; elif [ -f "$file" ]; then say link "$file"; fi; done ;;
compressed/*) for file; do say file "$file"; done ;;
esac
exit 0
