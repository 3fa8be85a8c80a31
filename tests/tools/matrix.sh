#!/usr/bin/env bash
# Usage: matrix.sh DIRECTORY OLDEST_HOST_PYTHON NEWEST_PYTHON
# Makes what tests/matrix combines: controllers, copies of community.docker, and the hosts' interpreters.
set -euo pipefail
cd "$(dirname "$0")/../.."

directory=$1 oldest=$2 newest=$3

for python in "$oldest" "$newest"; do
    "$python" -c '' 2>/dev/null || {
        echo "$python does not run. Name interpreters, as in: make matrix OLDEST_PYTHON=... NEWEST_PYTHON=..." >&2
        exit 1
    }
done

provide() {
    local venv=$directory/$1 python=$2
    shift 2
    echo "Installing $* into $venv with pip"
    "$python" -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile "$@"
}

# The package `ansible` brings the community.docker of its day.
provide_docker() {
    local target=$directory/$1
    echo "Unpacking the community.docker of $2 into $target"
    rm -rf "$target"
    "$directory/core-newest/bin/python" -m pip download --quiet --disable-pip-version-check --no-deps -d "$target" "$2"
    "$newest" - "$target"/*.whl "$target" <<'END'
import sys, zipfile
wanted = ("ansible_collections/community/docker/", "ansible_collections/community/library_inventory_filtering_v1/")
with zipfile.ZipFile(sys.argv[1]) as wheel:
    wheel.extractall(sys.argv[2], [name for name in wheel.namelist() if name.startswith(wanted)])
END
    rm "$target"/*.whl
}

provide core-2.15 .venv/bin/python 'ansible-core==2.15.*' -r requirements.txt
provide core-oldest .venv/bin/python ansible-core==2.16.0 nvidia-ml-py==12.535.108
provide core-2.17 .venv/bin/python 'ansible-core==2.17.*' -r requirements.txt
provide core-2.18 .venv/bin/python 'ansible-core==2.18.*' -r requirements.txt
provide core-newest "$newest" ansible-core -r requirements.txt
provide_docker docker-oldest ansible==11.0.0
# community.docker 5 does not support ansible-core 2.16.
provide_docker docker-newest-4 'ansible<13'
provide_docker docker-newest ansible
provide host-oldest "$oldest" requests
provide host-newest "$newest" requests
