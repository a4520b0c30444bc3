# shellcheck shell=bash
# What the install script and the Debian package both put on a machine.

deploy=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
umask 022

fail() {
    echo "error: $*" >&2
    exit 1
}

# Prints the version of the binary $1.
version_of() {
    local said
    [[ -f $1 && -x $1 ]] || fail "${1@Q} is no program; build one with cargo build --release --locked"
    said=$("$(realpath -- "$1")" --version) || fail "${1@Q} does not run on this machine"
    [[ $said == "quoll "* ]] || fail "${1@Q} is not Quoll"
    echo "${said#quoll }"
}

# Puts the binary $1 and what goes with it under the prefix $3, in the tree at $2. Zsh's folder there is $4.
lay_out() {
    local binary prefix=$3 to=$2$3 zsh_folder=$4 unit
    binary=$(realpath -- "$1")
    install -D "$binary" "$to/bin/quoll"
    for unit in quoll.service quoll-tune.service; do
        sed "s|/usr/|$prefix/|" "$deploy/systemd/$unit" | put "$to/lib/systemd/system/$unit"
    done
    put "$to/lib/sysusers.d/quoll.conf" <"$deploy/systemd/sysusers.conf"
    put "$to/lib/tmpfiles.d/quoll.conf" <"$deploy/systemd/tmpfiles.conf"
    "$binary" completions bash | put "$to/share/bash-completion/completions/quoll"
    "$binary" completions zsh | put "$to/share/zsh/$zsh_folder/_quoll"
    "$binary" completions fish | put "$to/share/fish/vendor_completions.d/quoll.fish"
    put "$to/share/doc/quoll/copyright" <"$deploy/../LICENSE"
    install -m 644 -t "$to/share/doc/quoll" "$deploy"/../docs/*.md
    install -D -m 644 -t "$to/share/doc/quoll/plots" "$deploy"/../docs/plots/*
    install -D -m 644 -t "$to/share/doc/quoll/examples" "$deploy"/{settings,monitoring}/*
}

put() {
    mkdir -p "${1%/*}"
    cat >"$1"
}
