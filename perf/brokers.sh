# shellcheck shell=bash
# What the measuring scripts share: their options, a temporary folder, and local brokers. Each sets `root` and `usage`.

allowed_cpus=$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
declare -A option=(
    [broker-cpus]=${allowed_cpus%%[,-]*} [load-cpus]=${allowed_cpus##*[,-]} [data]=/var/tmp [port]=29400
    [quoll]=${root:?}/target/release/quoll
)
pids=()
load_pid=
# Further lines of each broker's properties.
settings=()
listener=PLAINTEXT

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

read_options() {
    while (($#)); do
        [[ $1 == --help || $1 == -h ]] && usage && exit
        [[ $1 == --?* && -n ${option[${1#--}]:-} ]] || fail "unknown option ${1@Q}; see --help"
        [[ -n ${2:-} ]] || fail "$1 needs a value"
        option[${1#--}]=$2
        shift 2
    done
    if [[ ! ${option[port]} =~ ^[1-9][0-9]{0,4}$ ]] || ((option[port] > 65530)); then
        fail "--port must be from 1 to 65530"
    fi
}

check_counts() {
    local name
    for name; do
        [[ ${option[$name]} =~ ^[1-9][0-9]{0,8}$ ]] || fail "--$name must be a whole number above 0"
    done
}

check_machine() {
    local name port free_gib
    hash jq taskset 2>/dev/null || fail "jq and taskset must be installed"
    [[ -x ${option[quoll]} ]] || fail "${option[quoll]} is missing: run cargo build --release"
    for name in broker-cpus load-cpus; do
        taskset -c "${option[$name]}" true 2>/dev/null || fail "--$name: cannot run on CPUs ${option[$name]}"
    done
    [[ -d ${option[data]} ]] || fail "--data: ${option[data]} is not a folder"
    [[ $(stat -f -c %T "${option[data]}") != @(tmpfs|ramfs) ]] || fail "--data: ${option[data]} is in memory, not on a disk"
    free_gib=$(df --output=avail -BG "${option[data]}" | tr -dc 0-9)
    ((free_gib > ${option[max-gib]} + 2)) || fail "${option[data]} has only $free_gib GiB free: choose another --data"
    for ((port = option[port]; port < option[port] + 6; port++)); do
        ! grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$port") [0-9A-F:]+ 0A" /proc/net/tcp{,6} ||
            fail "port $port is in use: choose another --port"
    done
}

enter_folder() {
    check_machine
    option[quoll]=$(readlink -f "${option[quoll]}")
    folder=$(mktemp -d "$(readlink -f "${option[data]}")/quoll-perf.XXXXXX")
    trap 'stop_brokers; rm -rf "$folder"' EXIT
    cd "$folder"
    # All but the brokers, this script too, stays off their cores.
    taskset -cp "${option[load-cpus]}" $$ >/dev/null
}

client_port() {
    echo $((option[port] + $1 - 1))
}

write_properties() {
    local node=$1 voter voters=()
    for ((voter = 1; voter <= option[nodes]; voter++)); do
        voters+=("$voter@127.0.0.1:$(($(client_port "$voter") + 3))")
    done
    cat <<END
process.roles=broker,controller
node.id=$node
controller.quorum.voters=$(IFS=, && echo "${voters[*]}")
listeners=$listener://127.0.0.1:$(client_port "$node"),CONTROLLER://${voters[node - 1]#*@}
controller.listener.names=CONTROLLER
inter.broker.listener.name=$listener
listener.security.protocol.map=CONTROLLER:PLAINTEXT,$listener:$listener
log.dirs=data/$node
log.segment.delete.delay.ms=1000
log.initial.task.delay.ms=1000
END
    printf '%s\n' "${settings[@]}"
}

# Whether the node answers an ApiVersions request.
answers() (
    exec 3<>"/dev/tcp/127.0.0.1/$(client_port "$1")" || exit
    printf '\0\0\0\x0a\0\x12\0\0\0\0\0\x01\0\0' >&3
    read -r -t 5 -d $'\x01' -u 3
) 2>/dev/null

# Starts all nodes of broker $1 on empty folders.
start_brokers() {
    local broker=$1 node deadline command=("${option[quoll]}" start)
    [[ $broker == kafka ]] && command=("$root/scripts/kafka")
    for ((node = 1; node <= option[nodes]; node++)); do
        write_properties "$node" >"$node.properties"
        [[ $broker == quoll ]] || "$root/scripts/kafka" --format "$node.properties" 2>"$node.log" ||
            fail "cannot format Kafka's storage: $(tail -n 5 "$node.log")"
    done
    deadline=$((SECONDS + 300))
    for ((node = 1; node <= option[nodes]; node++)); do
        taskset -c "${option[broker-cpus]}" "${command[@]}" "$node.properties" >"$node.log" 2>&1 &
        pids+=($!)
    done
    for ((node = 1; node <= option[nodes]; node++)); do
        until answers "$node"; do
            if ! kill -0 "${pids[node - 1]}" 2>/dev/null || ((SECONDS > deadline)); then
                fail "$broker did not start: $(tail -n 5 "$node.log")"
            fi
            sleep 0.01
        done
    done
}

# The data is thrown away, so there is nothing to shut down cleanly for.
stop_brokers() {
    local pid
    for pid in $load_pid "${pids[@]}"; do
        kill -KILL "$pid" || true
        wait "$pid" || true
    done 2>/dev/null
    pids=()
    rm -rf "$folder/data"
}

# Prints a table's row, with heading $1 and a cell for each further file of figures, or for standard input.
row() {
    local heading=$1 file
    shift
    for file in "${@:--}"; do
        jq --slurp -L "$root/perf" 'include "table"; cell' "$file"
    done | jq --raw-output --slurp --arg heading "$heading" -L "$root/perf" 'include "table"; [$heading] + . | line'
}
