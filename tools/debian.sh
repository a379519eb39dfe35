# shellcheck shell=bash
# Reads another Debian release's archive without touching the system's apt state.
# Sourced by the scripts that need a newer rr or MPICH's source.

# Prints the mirror that this machine already uses for Debian itself.
get_debian_mirror() {
    # shellcheck disable=SC2016 # apt expands $(REPO_URI)
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
        awk '$2 ~ /^(bookworm|trixie|stable|oldstable)$/ { print $1; exit }'
}

# select_debian_suite STATE_DIR deb|deb-src SUITE: makes run_debian_apt use that suite.
select_debian_suite() {
    local mirror
    mirror=$(get_debian_mirror)
    if [ -z "$mirror" ]; then
        echo "rrmpi: apt is not configured with a Debian 12 or 13 mirror." >&2
        return 1
    fi
    apt_state_directory=$1
    mkdir -p "$1/lists/partial" "$1/cache/archives/partial" "$1/none"
    : >"$1/status"
    echo "$2 [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $3 main" \
        >"$1/sources.list"
    run_debian_apt update
}

run_debian_apt() {
    apt-get -qq -o "Dir::Etc::SourceList=$apt_state_directory/sources.list" \
        -o "Dir::Etc::SourceParts=$apt_state_directory/none" \
        -o "Dir::State::Lists=$apt_state_directory/lists" \
        -o "Dir::State::Status=$apt_state_directory/status" \
        -o "Dir::Cache=$apt_state_directory/cache" \
        -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none "$@"
}

# unpack_debian_rr DIRECTORY PACKAGE...: unpacks Debian 13's rr, its libraries and these packages
# into DIRECTORY/root. DIRECTORY is an absolute path.
unpack_debian_rr() (
    cd "$1" || exit
    select_debian_suite "$1/apt" deb trixie
    run_debian_apt download rr libc6 libstdc++6 libgcc-s1 libcapnp-1.1.0 libbrotli1 libzstd1 \
        zlib1g "${@:2}"
    for package in ./*.deb; do
        dpkg-deb -x "$package" root
    done
)
