#!/bin/sh
# Turns the base layer into a test host. The stand-ins are compiled here, against the host's own libc.
set -eu
cd /opt/testbed
chown -R root:root .
chmod -R u=rwX,go=rX .
chmod +x ./*.sh runtime_hook.py

compile() { gcc -std=gnu2x -Wall -Wextra -Werror "$@"; }
compile -shared -fPIC -Wl,-soname,libnvidia-ml.so.1 -o libnvidia-ml.so.1 nvml.c
compile -O3 -shared -fPIC -Wl,-soname,libcuda.so.1 -o libcuda.so.1 cuda.c
compile -o control control.c
python3 -m compileall -q driver*.py
mkdir server
ln -s /bin/sleep server/nvidia-cuda-mps-server
cp testbed-driver.socket testbed-driver.service /usr/lib/systemd/system
systemctl --quiet enable testbed-driver.socket

# No such driver can be installed here. Its binaries are 555's, and the stand-ins do the rest.
mkdir /opt/nvidia/615
ln -s /opt/nvidia/555/nvidia-cuda-mps-control /opt/nvidia/555/libcuda.so.1 /opt/nvidia/615
# Every release has a server of its own.
echo 615 | cat /opt/nvidia/555/nvidia-cuda-mps-server - >/opt/nvidia/615/nvidia-cuda-mps-server
echo 615.00.00 >/opt/nvidia/615/version

workload=$(mktemp -d)
libraries=/lib/x86_64-linux-gnu
chmod 755 "$workload"
mkdir -p "$workload/bin" "$workload/etc" "$workload/lib64" "$workload$libraries"
mkdir -m 1777 "$workload/tmp"
echo 'root:x:0:0:root:/:/bin/sh' >"$workload/etc/passwd"
for program in cuinit cuda-hold; do compile -o "$workload/bin/$program" "$program.c"; done
cp "$workload/bin/cuda-hold" /usr/local/bin
cp idle.sh "$workload/bin/idle"
cp /bin/busybox "$workload/bin"
for applet in $(busybox --list | grep -vx busybox); do ln -s busybox "$workload/bin/$applet"; done
cp /lib64/ld-linux-x86-64.so.2 "$workload/lib64"
for library in libc.so.6 libdl.so.2 libm.so.6 libpthread.so.0 libresolv.so.2 librt.so.1; do
    cp "$libraries/$library" "$workload$libraries"
done
tar -C "$workload" -cf workload.tar .
rm -r "$workload"

mkdir -p /etc/docker /var/lib/testbed
echo '{"bridge": "none", "iptables": false, "ip-forward": false}' >/etc/docker/daemon.json
apt-get -qq update

useradd --create-home --shell /bin/bash --password '*' deploy
echo 'deploy ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/deploy
# With no network, looking up the host's own name only makes sudo print a warning.
echo 'Defaults !fqdn' >>/etc/sudoers.d/deploy
echo 'AuthorizedKeysFile /var/lib/testbed/authorized_keys' >/etc/ssh/sshd_config.d/testbed.conf
echo 'd /run/sshd 0755' >/etc/tmpfiles.d/testbed.conf

# These would change the kernel or the console that the host shares with the machine.
systemctl --quiet mask getty.target console-getty.service systemd-sysctl.service systemd-binfmt.service \
    systemd-modules-load.service systemd-random-seed.service systemd-remount-fs.service systemd-pstore.service \
    proc-sys-fs-binfmt_misc.automount dev-hugepages.mount sys-fs-fuse-connections.mount \
    sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount fstrim.timer
# These only cost time. Each SSH connection starts an sshd of its own.
systemctl --quiet mask ssh.service systemd-logind.service e2scrub_reap.service e2scrub_all.timer \
    apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer
: >/etc/machine-id
rm -f /var/lib/dbus/machine-id
