# shellcheck shell=bash disable=SC2154
# Libraries and a kernel for any architecture, unpacked into the cache. They come through an apt
# state of our own, so the machine's packages and its list of architectures are left alone.

sysroot_packages=(libc6 libstdc++6 libjansson-dev libyajl-dev libcmocka-dev libpfm4-dev libpapi-dev
    libdw-dev libiberty-dev libcapstone-dev libhwloc-dev busybox-static)

private_apt() {
    "$1" --config-file "$scratch/apt/apt.conf" "${@:2}"
}

private_apt_knows() {
    [[ -n $(private_apt apt-cache madison "$1" 2>/dev/null) ]]
}

# Ubuntu serves amd64 and arm64 from different archives, and a machine lists only its own.
use_other_ubuntu_archive() {
    local archive=http://ports.ubuntu.com/ubuntu-ports release suite
    [[ $1 == arm64 ]] || archive=http://archive.ubuntu.com/ubuntu
    release=$(os_release UBUNTU_CODENAME)
    for suite in "$release" "$release-updates"; do
        echo "deb [signed-by=/usr/share/keyrings/ubuntu-archive-keyring.gpg]" \
            "${TALLYHO_UBUNTU_MIRROR:-$archive} $suite main universe"
    done >"$scratch/apt/sources.list"
    cat >>"$scratch/apt/apt.conf" <<END
Dir::Etc::SourceList "$scratch/apt/sources.list";
Dir::Etc::SourceParts "-";
END
}

open_private_apt() {
    local arch=$1 state=$scratch/apt
    [[ ! -d $state ]] || return 0
    uses_apt || die "the $arch kernel and libraries come through apt: use Debian or Ubuntu for this"
    mkdir -p "$state"/{lists,archives}/partial
    touch "$state/status"
    # The hooks that a machine sets for an update act on its real state.
    cat >"$state/apt.conf" <<END
#clear APT::Architectures;
#clear APT::Update;
APT::Architecture "$arch";
APT::Architectures { "$arch"; };
APT::Install-Recommends "false";
Acquire::Languages "none";
Acquire::Retries "3";
Debug::NoLocking "true";
Dir::Cache "$state";
Dir::State "$state";
Dir::State::status "$state/status";
END

    # An update may fail for a source that we have no use for, so only the outcome is judged.
    private_apt apt-get update &>"$state/log" || true
    if ! private_apt_knows libc6 && is_ubuntu; then
        use_other_ubuntu_archive "$arch"
        private_apt apt-get update &>"$state/log" || true
    fi
    private_apt_knows libc6 || die "apt's sources have no $arch packages:"$'\n'"$(<"$state/log")"
}

# unpack FOLDER DEB...
unpack() {
    local deb
    for deb in "${@:2}"; do
        dpkg-deb --fsys-tarfile "$deb" |
            tar --extract --directory "$1" --keep-directory-symlink --no-same-owner
    done
}

# fetch_sysroot FOLDER ARCH
fetch_sysroot() {
    local link
    say "Fetching $2 libraries"
    open_private_apt "$2"
    quietly private_apt apt-get install --yes --download-only "${sysroot_packages[@]}"

    mkdir -p "$1"/usr/{bin,lib}
    ln -s usr/bin usr/lib "$1"
    unpack "$1" "$scratch"/apt/archives/*.deb
    rm -rf "${1:?}/usr/share"

    # An absolute link would lead out to the host's files.
    find "$1" -type l -lname '/*' -print0 | while read -rd '' link; do
        ln -sfnr "$1$(readlink "$link")" "$link"
    done
}

# fetch_kernel FILE ARCH
fetch_kernel() {
    local meta packages image
    say "Fetching an $2 kernel"
    open_private_apt "$2"
    # Ubuntu 22.04's first kernel cannot read counters in user space; its later (HWE) ones can.
    for meta in "linux-image-cloud-$2" "linux-image-virtual-hwe-$(os_release VERSION_ID)" \
        linux-image-virtual; do
        ! private_apt_knows "$meta" || break
    done
    mapfile -t packages < <(private_apt apt-cache depends --recurse --important "$meta" |
        grep -E '^linux-(image|binary)-[0-9]')
    ((${#packages[@]})) || die "apt's sources have no $2 kernel"

    mkdir "$scratch/kernel"
    (cd "$scratch/kernel" && quietly private_apt apt-get download "${packages[@]}")
    unpack "$scratch/kernel" "$scratch"/kernel/*.deb
    image=$(find "$scratch/kernel" -type f -name 'vmlinuz*' -print -quit)
    # Ubuntu's is gzip'd. With --force, Debian's passes through as it is.
    gzip --decompress --force <"$image" >"$1"
}

# cached NAME FETCH [ARGUMENT...]
# Prints the path of NAME in the cache. If it is missing, FETCH makes it, whole or not at all.
cached() (
    path=$cache/$(os_release ID)-$(os_release VERSION_CODENAME)/$1
    mkdir -p "${path%/*}"
    exec 9>"$path.lock"
    flock 9
    if [[ ! -e $path ]]; then
        rm -rf "$path.partial"
        "$2" "$path.partial" "${@:3}" >&2
        mv "$path.partial" "$path"
    fi
    echo "$path"
)

# sysroot ARCH. The name depends on the packages, so that a change to the list is noticed.
sysroot() {
    cached "$1-$(cksum <<<"${sysroot_packages[*]}" | cut -d ' ' -f 1)" fetch_sysroot "$1"
}

# kernel ARCH
kernel() {
    cached "$1-kernel" fetch_kernel "$1"
}
