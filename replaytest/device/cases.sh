# shellcheck shell=bash disable=SC2154 # run and builds.sh set the variables
# The device option's test cases. Each runs under `set -e` in an empty directory, with $mpi an
# installed MPICH and $bin the test programs built by it.

rrmpi=$repo/build/rrmpi
timeout_command=(timeout --kill-after 5 90)

fail_test() {
    echo "$*"
    exit 1
}

assert_contains() {
    grep -q -E -e "$2" "$1" || fail_test "expected \"$2\" in: $(cat "$1")"
}

# MPICH 5 compiles NOLOCAL into a ch4:ucx build, which therefore has no barrier and no node map.
has_node_map() {
    [[ $version != 5.* || $flavour != ucx ]]
}

# run_on_hosts LIST ARGUMENT...: mpiexec on test hosts, as in h1:3,h2:2. Always used, even for one
# host, so that the ranks see the same interfaces on every machine and none outlives its case.
run_on_hosts() {
    # shellcheck disable=SC2016 # hosts.sh sets the variable
    "${timeout_command[@]}" "$repo/replaytest/hosts.sh" 3 sh -c \
        'exec "$0" -launcher ssh -launcher-exec "$RRMPI_TEST_SSH" -hosts "$@"' \
        "$mpi/bin/mpiexec" "$@"
}

# assert_fails_with PATTERN COMMAND...: COMMAND fails before the timeout, and prints PATTERN.
assert_fails_with() {
    local status=0
    rm -f output
    "${@:2}" &>>output || status=$?
    case $status in
    0 | 124 | 137) fail_test "status $status from: ${*:2}"$'\n'"$(cat output)" ;;
    esac
    assert_contains output "$1"
}

# record_with_rr HOSTS PROGRAM: plain `rr record -n`, with nothing preloaded.
record_with_rr() {
    # shellcheck disable=SC2016 # mpiexec sets the variable
    run_on_hosts "$1" \
        sh -c 'exec "$0" rr record -n -o "rank-$PMI_RANK" "$1"' "$rrmpi" "$2" >recorded
}

# assert_replays_match RANKS COMMAND...: COMMAND RANK prints the line that the rank recorded.
assert_replays_match() {
    for ((rank = 0; rank < $1; rank++)); do
        "${@:2}" $rank >replayed
        grep "^rank $rank:" recorded | diff - replayed
    done
}

replay_with_rr() {
    "${timeout_command[@]}" "$rrmpi" rr replay -a "rank-$1"
}

replay_with_rrmpi() {
    "${timeout_command[@]}" "$rrmpi" replay recording --autopilot --rank "$1"
}

# assert_node_sizes FILE SIZE...: the size of each rank's node, as traffic printed it, largest first.
assert_node_sizes() {
    local expected="${*:2}" actual
    has_node_map || expected=${expected//[0-9]/1}
    actual=$(sed -n 's/^rank .* node=\([0-9]*\) .*/\1/p' "$1" | sort -rn | xargs)
    [ "$actual" = "$expected" ] || fail_test "node sizes are $actual, not $expected"
}

test_replay_hello() {
    RRMPI_NO_SHM=1 RRMPI_BARRIER=$1 record_with_rr h1:2 "$bin/hello"
    assert_replays_match 2 replay_with_rr
}

test_replay_traffic() {
    local hosts=h1:3 nodes=(3 3 3)
    [ "$2" = one_host ] || hosts=h1:3,h2:2,h3:1 nodes=(3 3 3 2 2 1)
    # With more ranks than cores, ranks that never sleep fill their traces with polling.
    MPIR_CVAR_ENABLE_HEAVY_YIELD=1 RRMPI_NO_SHM=1 RRMPI_BARRIER=$1 \
        record_with_rr $hosts "$bin/traffic"
    assert_node_sizes recorded "${nodes[@]}"
    assert_replays_match ${#nodes[@]} replay_with_rr
}

# In replay, the first rank to reach the stock barrier spins on a flag that is never set. UCX is
# restricted to TCP, so that only MPICH's own memory is shared, and to blocking locks, so that the
# recording terminates in counterless mode.
test_reproduce_stock_replay_hang() {
    UCX_TLS=tcp,self UCX_USE_MT_MUTEX=y record_with_rr h1:2 "$bin/hello"
    assert_contains recorded '^rank 0:'
    assert_contains recorded '^rank 1:'
    local timeout_command=(timeout --signal KILL 6)
    replay_with_rr 0 >replayed-0 &
    replay_with_rr 1 >replayed-1 || true
    wait
    ! sort recorded | diff - <(cat replayed-0 replayed-1) || fail_test "both ranks replayed"
}

# MPICH's debug build lists the memory left at finalize, with the file that allocated it.
test_avoid_sharing_and_leaks() {
    export RRMPI_NO_SHM=1 RRMPI_BARRIER=$1 MPIR_CVAR_ENABLE_HEAVY_YIELD=1
    run_on_hosts h1:1 "$bin/faults" leak &>output
    assert_contains output ' at \[0x.*\.c\['

    # Each of these settings would enable shared memory if the option did not override it.
    export UCX_TLS=all FI_PROVIDER=shm MPIR_CVAR_BCAST_POSIX_INTRA_ALGORITHM=release_gather
    for variant in "1 world" "2 world" "1 session"; do
        MPIR_CVAR_CH4_NUM_VCIS=${variant% *} \
            run_on_hosts h1:3,h2:2,h3:1 "$bin/traffic" "${variant#* }" &>output
        assert_node_sizes output 3 3 3 2 2 1
        ! grep -E 'noshm|shared=[1-9]' output || fail_test "with VCIs and model: $variant"
    done
}

# First Hydra detects the killed rank. Then a wrapper hides from Hydra that a rank never starts, or
# is killed, so that only its peers can detect it. Hydra may drop a failing rank's output, so that
# goes to a file.
test_report_killed_rank() {
    export RRMPI_NO_SHM=1 RRMPI_BARRIER=$1
    assert_fails_with 'BAD TERMINATION|process manager error' run_on_hosts h1:3 "$bin/faults" die 1
    export RRMPI_BARRIER_TIMEOUT=2
    # shellcheck disable=SC2016 # mpiexec sets the variable
    assert_fails_with 'waited 2 s' run_on_hosts h1:2 \
        sh -c '[ $PMI_RANK = 0 ] && sleep 600; exec "$0" 2>>output' "$bin/hello"
    has_node_map || return 0
    for target_rank in 0 1; do
        rm died
        # shellcheck disable=SC2016 # mpiexec sets the variable
        assert_fails_with 'waited 2 s|local rank' run_on_hosts h1:3 \
            sh -c '"$0" die $1 2>>output || { [ $PMI_RANK = $1 ] && sleep 600; }' \
            "$bin/faults" $target_rank
    done
}

test_disable_option() {
    export MPIR_CVAR_ENABLE_HEAVY_YIELD=1
    RRMPI_BARRIER=ignored run_on_hosts h1:2 "$bin/traffic" >output
    assert_node_sizes output 2 2
    assert_contains output 'shared=[1-9]'
    MPIR_CVAR_RRMPI_NO_SHM=1 RRMPI_NO_SHM=0 run_on_hosts h1:2 "$bin/faults" shared-window
}

test_validate_settings() {
    MPIR_CVAR_RRMPI_NO_SHM=1 MPIR_CVAR_RRMPI_BARRIER=' PMI' run_on_hosts h1:2 "$bin/traffic" >output
    assert_contains output 'shared=0'
    RRMPI_NO_SHM=1 RRMPI_BARRIER=spin \
        assert_fails_with 'RRMPI_BARRIER is "spin"' "${timeout_command[@]}" "$bin/hello"
}

test_reject_shared_window() {
    export RRMPI_NO_SHM=1
    local job=(run_on_hosts h1:2 "$bin/faults" shared-window)
    MPIR_CVAR_NOLOCAL=1 "${job[@]}" # what the error advises
    ! has_node_map || assert_fails_with 'MPI_Win_allocate_shared .* RRMPI_NO_SHM' "${job[@]}"
}

test_preserve_sum_bits() {
    export MPIR_CVAR_ENABLE_HEAVY_YIELD=1
    local hosts=h1:4,h2:3,h3:1
    local job=(run_on_hosts "$hosts" "$bin/sum")
    "${job[@]}" >stock
    assert_contains stock '^-?0x'
    for barrier in socket pmi; do
        RRMPI_NO_SHM=1 RRMPI_BARRIER=$barrier "${job[@]}" | diff stock -
    done
    run_on_hosts "$hosts" "$rrmpi" record -o recording "$bin/sum" | diff stock -
    MPIR_CVAR_NOLOCAL=1 "${job[@]}" >nolocal
    assert_contains nolocal '^-?0x'
    ! cmp stock nolocal || fail_test "NOLOCAL gave the same bits, so these terms prove nothing"
}

test_replay_with_shim() {
    run_on_hosts h1:2,h2:1 "$rrmpi" record -o recording "$bin/traffic" >recorded
    assert_replays_match 3 replay_with_rrmpi
}

test_keep_node_map_with_shim() {
    test_replay_with_shim
    assert_node_sizes recorded 2 2 1
}

test_reject_source_tree() {
    local reason
    unpack_source tree --exclude '*/modules' --exclude '*/test' --exclude '*/www' --exclude '*/man'
    if [ "$1" = unsupported_version ]; then
        sed -i "s/\[$version\]/[4.1.2]/" tree/maint/version.m4
        reason='MPICH 4.1.2 is not supported'
    else
        sed -i 's/\.is_local =$/.is_near =/' tree/src/mpid/ch4/src/ch4_proc.c
        reason="differs from MPICH $version"
    fi
    find tree -printf '%p %C@\n' | sort >before
    assert_fails_with "$reason" "${timeout_command[@]}" "$patch_mpich" tree
    find tree -printf '%p %C@\n' | sort | diff before -
}
