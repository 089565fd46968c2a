# Shared by the scripts in .ci/parts.
set -euo pipefail
TOOLS=${HUSHGATE_TEST_TOOLS:-$HOME/.cache/hushgate-test-tools}
mkdir -p "$TOOLS"

# debian PACKAGE...: install those that are missing.
debian() {
  dpkg -s "$@" > /dev/null 2>&1 && return
  local sudo=
  [ "$(id -u)" -eq 0 ] || sudo=sudo
  $sudo apt-get -o DPkg::Lock::Timeout=600 update -qq
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -qq -y \
    --no-install-recommends "$@" > /dev/null
}
