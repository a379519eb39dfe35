# shellcheck shell=bash
# Builds patched MPICHs from Debian's source packages, and keeps each until its inputs change.
# Sourced by the device option's tests and benchmark.

repo=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rrmpi/device
patch_mpich=$repo/shim/ch4/device/rrmpi-patch-mpich
# shellcheck source=tools/debian.sh
source "$repo/tools/debian.sh"

declare -A debian_suite=([4.2.1]=trixie [5.0.2]=sid)

common_options="--disable-fortran --disable-cxx --disable-romio --disable-static --disable-doc
      --with-datatype-engine=dataloop --with-hwloc=/usr --without-yaksa"
# Without yaksa, the POSIX module sets an int to NULL, which GCC 14 would refuse.
debug_options="--enable-g=all --enable-fast=O0 MPICHLIB_CFLAGS=-Wno-int-conversion"
# Without yaksa, 4.2.1's ch4:ofi refers to a missing function, in code that only GPUs reach.
allow_undefined=-Wl,--allow-shlib-undefined
# Otherwise MPICH links all that a static libfabric needs, which Debian does not install with it.
no_pkg_config=PKG_CONFIG_LIBDIR=/dev/null
declare -A flavour_options=(
    [ucx]="$common_options $debug_options --with-device=ch4:ucx --with-ucx=/usr"
    [ucxshm]="$common_options $debug_options --with-device=ch4:ucx --with-ucx=/usr
              --with-ch4-shmmods=posix"
    [ofi]="$common_options $debug_options --with-device=ch4:ofi --with-libfabric=/usr
           LDFLAGS=$allow_undefined $no_pkg_config"
    [nemesis]="$common_options --enable-fast=O0 --with-device=ch3:nemesis --disable-rrmpi"
    [sock]="$common_options --enable-fast=O0 --with-device=ch3:sock --disable-rrmpi"
)

die() {
    echo "rrmpi: $*" >&2
    exit 1
}

# fetch_source VERSION: sets $archive.
fetch_source() {
    archive=$cache/mpich-$1.tar
    [ -f "$archive" ] && return
    local advice="To test it, save MPICH's own release archive as $archive."
    local suite=${debian_suite[$1]:-} download=$cache/download-$1
    [ -n "$suite" ] || die "Debian has no source package of MPICH $1. $advice"

    rm -rf "$download" && mkdir -p "$download"
    (cd "$download" && select_debian_suite "$download/apt" deb-src "$suite" &&
        run_debian_apt source --download-only mpich) >&2 ||
        die "cannot download MPICH $1 from Debian $suite. $advice"
    mv "$download"/mpich_*"$1".orig.tar.?z "$archive" ||
        die "Debian $suite no longer has MPICH $1. $advice"
    rm -rf "$download"
}

# unpack_source DIRECTORY [TAR OPTIONS]: extracts $archive, which fetch_source sets.
unpack_source() {
    mkdir -p "$1"
    tar --extract --file "$archive" --directory "$1" --strip-components 1 --no-same-owner "${@:2}"
}

# is_up_to_date DIRECTORY KEY: whether DIRECTORY was built from inputs with the digest KEY.
is_up_to_date() {
    [ "$(cat "$1/.key" 2>/dev/null)" = "$2" ]
}

# build_mpich VERSION FLAVOUR: installs it in $cache/VERSION-FLAVOUR. The work tree stays, so that
# a change to our sources, unlike one to the hooks, recompiles only those.
build_mpich() (
    work=$cache/$1.work prefix=$cache/$1-$2
    read -rd '' -a options <<<"${flavour_options[$2]}" || true
    fetch_source "$1"
    cd "${patch_mpich%/*}" || exit
    tree_key=$(cat "$archive" patches/{common,"mpich${1%%.*}"}.patch noshm/mpidu_noshm.h | sha256sum)
    key="$tree_key $(cat "$patch_mpich" noshm/* | sha256sum) ${options[*]}"
    is_up_to_date "$prefix" "$key" && exit
    exec {lock}>"$work.lock"
    flock "$lock"
    is_up_to_date "$prefix" "$key" && exit # another run has built it meanwhile

    echo "Building MPICH $1 ($2), which can take several minutes" >&2
    if ! is_up_to_date "$work" "$tree_key"; then
        rm -rf "$work"
        unpack_source "$work/source"
        echo "$tree_key" >"$work/.key"
    fi
    rm -rf "$prefix"
    MAKEFILES=$repo/replaytest/device/precompile.mk \
        "$patch_mpich" --prefix "$prefix" --build-dir "$work/$2" "$work/source" \
        -- "${options[@]}" &>"$prefix.log" ||
        die "the build failed. The end of $prefix.log:"$'\n'"$(tail -n 30 "$prefix.log")"
    echo "$key" >"$prefix/.key"
)
