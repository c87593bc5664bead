#!/bin/sh
# Usage: one-gpu.sh FOLDER COMMAND...
# Runs the command on the first GPU that no other worker holds. Compose cannot give each replica a GPU of its own, so
# all see every GPU, and lock a file for theirs in a FOLDER that they share. The lock ends with the worker's processes.
set -eu
locks=$1
shift
mkdir -p "$locks"
if ! gpus=$(nvidia-smi --query-gpu=uuid --format=csv,noheader); then
    echo "$gpus" >&2
    echo "nvidia-smi lists no GPU. Check the host's driver and the NVIDIA Container Toolkit." >&2
    exit 1
fi
for gpu in $gpus; do
    exec 9>"$locks/$gpu"
    if flock --nonblock 9; then
        echo "This worker has $gpu."
        export CUDA_VISIBLE_DEVICES="$gpu"
        exec "$@"
    fi
done
echo "Every GPU already has a worker. Start no more GPU workers than the host has GPUs." >&2
exit 1
