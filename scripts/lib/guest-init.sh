#!/bin/busybox sh
# shellcheck shell=dash
# The VM's first process: sets the machine up, runs /command, and reports how that ended.

/bin/busybox --install -s /bin
export PATH=/build/bin:/bin HOME=/tmp TALLYHO_TEST_VM=1

mkdir -p /dev /etc /proc /sys /tmp
mount -t devtmpfs devtmpfs /dev
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tmpfs -o mode=1777 tmpfs /tmp
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
printf '%s\n' root:x:0:0::/tmp:/bin/sh nobody:x:65534:65534::/tmp:/bin/false >/etc/passwd

echo 2 >/proc/sys/kernel/perf_event_paranoid
[ "$(uname -m)" != aarch64 ] || echo 1 >/proc/sys/kernel/perf_user_access

# Without this the console turns each newline into CR LF.
stty -opost

cd /build && sh /command </dev/null
echo "tallyho-vm-status $?"

# A change of the terminal's settings waits until all output has been sent.
stty opost
poweroff -f
