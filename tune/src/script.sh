#!/bin/sh
# Does what `quoll tune --apply` would have done when this was printed. `quoll tune --undo` takes it back.
# shellcheck disable=SC2016,SC2317,SC2329 # Quoted text is meant literally, and not every helper is always needed.
set -eu
umask 022

root=''
folder=$root/var/lib/quoll-tune
record=$folder/originals

check_owner() {
    if [ -n "$(find "$1" -prune \( -type l -o ! -user "$(id -u)" -o -perm -020 -o -perm -002 \))" ]; then
        printf 'error: %s is not yours alone; run this as root, or remove that folder\n' "$folder" >&2
        exit 1
    fi
}

pass_over() {
    printf 'warning: passed over /%s\n' "$1" >&2
}

# Records the value of a kernel setting, unless an earlier one is known.
note() {
    cut -f 1 "$record" | grep -qxF -- "$1" && return
    old=$(sed 's/.*\[\(.*\)\].*/\1/; s/[[:space:]][[:space:]]*/ /g; s/^ //; s/ $//' "$root/$1") &&
        printf '%s\t%s\n' "$1" "$old" >>"$record"
}

set_value() {
    { note "$1" && printf '%s\n' "$2" >"$root/$1"; } || pass_over "$1"
}

add_file() {
    mkdir -p "$root/${1%/*}" && printf '%s' "$2" >"$root/$1"
}

take_back() {
    rm -f "$root/$1" || true
    pass_over "$1"
}

# A root that is only a folder has no systemd of its own.
tell_systemd() {
    [ -n "$root" ] || systemctl "$@"
}

mkdir -p "$folder"
check_owner "$folder"
exec 9<"$folder"
flock 9
if [ -e "$record" ] || [ -L "$record" ]; then
    check_owner "$record"
fi
boot="boot $(cat "$root/proc/sys/kernel/random/boot_id" 2>/dev/null || true)"
if [ "$(head -n 1 "$record" 2>/dev/null)" != "$boot" ]; then
    printf '%s\n' "$boot" >"$record"
fi
