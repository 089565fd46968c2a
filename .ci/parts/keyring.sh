#!/usr/bin/env bash
# A real OS keyring, and the session bus that it is reached over.
source "$(dirname "$0")/../lib.sh"
debian dbus-daemon dbus-session-bus-common gnome-keyring
