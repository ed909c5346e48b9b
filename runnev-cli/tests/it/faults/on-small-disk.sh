#!/bin/sh
# Runs $PROGRAM with a file system of 16 MiB at ./disk, which only it sees and which goes with it.
mkdir disk
exec unshare --map-root-user --mount \
    sh -c 'mount -t tmpfs -o size=16m tmpfs disk && exec "$PROGRAM" "$@"' sh "$@"
