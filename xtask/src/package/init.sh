#!/bin/busybox sh
# The guest's first process: mounts the disk, lends it the kernel's modules, and hands over to systemd.
set -e
/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
mkdir -p /dev /proc /lib/modules /new
mount -t devtmpfs none /dev
mount -t proc none /proc
mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose modules /lib/modules
for module in virtio_blk crc32c_generic ext4; do modprobe $module || true; done
mount -t ext4 /dev/vda /new
mkdir -p /new/usr/lib/modules
mount --move /lib/modules /new/usr/lib/modules
mount --move /dev /new/dev
umount /proc
exec switch_root /new /lib/systemd/systemd
