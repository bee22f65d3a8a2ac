# shellcheck shell=sh disable=SC2016
# Usage: ignore_files.sh PATH LIMIT. Prints each .gitignore's name and content, with a NUL after each.
cd "$1" 2>/dev/null || succeed
# What find cannot enter, the search reports.
find . -name .git -prune -o -name .gitignore -type f -exec sh -c '
    printf "%s\000" "$1" && head -c "$2" "$1" | tr -d "\000"; printf "\000"' sh {} "$2" ';' 2>/dev/null
succeed
