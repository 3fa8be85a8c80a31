#!/bin/sh
# Puts the driver named in /var/lib/testbed/driver where Debian's packages would. Running processes keep the old one.
set -eu

driver=/opt/nvidia/$(cat /var/lib/testbed/driver)
libraries=/usr/lib/x86_64-linux-gnu

# Renamed into place, so that a probe never finds the binary missing or half written.
install /opt/testbed/control /usr/bin/.nvidia-cuda-mps-control
mv /usr/bin/.nvidia-cuda-mps-control /usr/bin/nvidia-cuda-mps-control
install "$driver/nvidia-cuda-mps-server" /usr/sbin
install /opt/testbed/runtime_hook.py /usr/bin/nvidia-container-runtime-hook
ln -sf /opt/testbed/libcuda.so.1 /opt/testbed/libnvidia-ml.so.1 "$libraries"
# Under a name that starts with "lib", ldconfig would put it in the simulation's place.
ln -sf "$driver/libcuda.so.1" "$libraries/real-libcuda.so.1"
ln -sf "$driver/version" /var/lib/testbed/version
