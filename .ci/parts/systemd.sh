#!/usr/bin/env bash
# systemd-analyze, which checks the unit that `hushgate service install` writes.
source "$(dirname "$0")/../lib.sh"
debian systemd
