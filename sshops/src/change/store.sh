# shellcheck shell=sh disable=SC2154,SC2034
# Usage: store.sh HOME VERB ID ARGUMENT..., after record.sh.
# A change that is made as another user leaves a pointer, ID.as, among the login user's records.
find_store "$1"
verb=$2 id=$3
shift 3

show_pointer() {
    name=${1##*/}
    { read -r version user _ <"$1"; } 2>/dev/null && [ "$version" = 1 ] && echo "pointer ${name%.as} $user"
}

case $verb in
list)
    [ ! -d "$store" ] || [ -r "$store" ] || fail permission_denied "cannot read $store"
    for dir in "$store"/????????; do ! is_record || summarise; done
    for pointer in "$store"/*.as; do show_pointer "$pointer"; done
    ;;
show)
    # Which to add: the difference, or what an undo would touch.
    dir=$store/$id
    show_pointer "$dir.as"
    is_record || succeed
    report
    if [ "$1" = difference ]; then
        [ ! -f "$dir/difference" ] || cat "$dir/difference"
    else
        [ ! -f "$dir/undo_command" ] || blob undo_command <"$dir/undo_command" || fail io "cannot read the record"
        [ ! -f "$dir/before" ] || sed "s|^[^ ]* [^ ]* [^ ]* [^ ]* [^ ]* [^ ]* |name |" "$dir/before" || fail io "cannot read the record"
    fi
    ;;
point)
    # USER, SECONDS for which the paths are taken, and the paths.
    make_store
    ! exists "$store/$id.as" || refuse_repeat
    lock_paths "$id" "$3" "$1"
    trap unlock_paths EXIT
    printf "1 %s %s\n%s\n" "$1" $(($(date +%s) + $2)) "$3" >"$store/$id.as" ||
        fail_storage "$store" "the change cannot be recorded"
    prune
    ;;
# In place, which needs no room.
free) [ ! -f "$store/$id.as" ] || printf "1 %s 0\n" "$1" 1<>"$store/$id.as" ;;
forget) rm -f "$store/$id.as" ;;
esac
succeed
