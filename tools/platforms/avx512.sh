#!/bin/sh
# Runs the math tests on AVX-512 without a CPU that has it: Bochs emulates an Ice Lake, and boots Linux
# with nothing but the test binary. Bochs 2.7 has no AVX-512 BF16, so those instructions do not run.
#
#     apt-get install bochs bochs-term bochsbios vgabios isolinux syslinux-common genisoimage cpio busybox-static
#     tools/platforms/avx512.sh VMLINUZ [TEST_BINARY]
#
# VMLINUZ is any x86-64 Linux kernel with a serial console, such as that of linux-image-cloud-amd64.
# TEST_BINARY must be static. By default it is built here.
set -eu

kernel=${1:?usage: $0 VMLINUZ [TEST_BINARY]}
tests=${2:-$(RUSTFLAGS=-Ctarget-feature=+crt-static cargo test --lib --no-run --target x86_64-unknown-linux-gnu \
    --message-format json | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/root" "$scratch/disc"
strip -o "$scratch/root/tests" "$tests"
cp "$kernel" "$scratch/disc/linux"
cd "$scratch"

cp /bin/busybox root/
cat >root/init <<'END'
#!/busybox sh
/busybox mkdir /proc && /busybox mount -t proc proc /proc
/busybox grep -qw avx512f /proc/cpuinfo && SCULLER_KERNEL=avx512 /tests math:: --color never
echo "status $?"
/busybox sleep 1
/busybox poweroff -f
END
chmod +x root/init
(cd root && find . | cpio --quiet -o -H newc) >disc/initrd

cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 disc/
# Linux turns AVX off when the sizes of the compacted register state do not add up, as in Bochs.
echo 'default linux initrd=initrd console=ttyS0,115200 quiet mitigations=off cryptomgr.notests' \
    'clearcpuid=xsaves,xsavec,pku,fsrm' >disc/isolinux.cfg
genisoimage -quiet -o disc.iso -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table disc

cat >bochsrc <<'END'
cpu: model=corei7_icelake_u, ips=200000000
megs: 256
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial
display_library: term
sound: driver=dummy
speaker: enabled=0
log: bochs.log
END
# Debian's build starts in its debugger, and powering off counts as a failure.
printf 'continue\nquit\n' >commands
TERM=vt100 timeout -s KILL 900 bochs -q -f bochsrc -rc commands </dev/null >screen 2>&1 || true
cat serial || tail screen bochs.log
grep -q '^status 0' serial
