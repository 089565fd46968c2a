#!/usr/bin/env bash
# PostgreSQL's programs. Each test run starts a cluster of its own with them, on a free port.
source "$(dirname "$0")/../lib.sh"
debian postgresql
