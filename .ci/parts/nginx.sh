#!/usr/bin/env bash
# nginx, which the fault test puts in front of three replicas.
source "$(dirname "$0")/../lib.sh"
debian nginx
