# shellcheck shell=sh
# Usage: facts.sh HOME TOOL... Prints the tools that are there on one line, and then the home.
home=$1
shift
for tool; do
    ! command -v "$tool" >/dev/null 2>&1 || printf "%s " "$tool"
done
printf "\n%s" "$home"
succeed
