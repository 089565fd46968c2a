#!/usr/bin/env bash
# The official MCP conformance suite, and the Node 22 that it needs.
source "$(dirname "$0")/../lib.sh"
# The `latest` tag is an older line that lacks the newest protocol revision.
VERSION=0.2.0-alpha.12
DIR=$TOOLS/conformance

[ -x "$DIR/node/bin/node" ] || micromamba create -q -y -p "$DIR/node" -c conda-forge nodejs=22
export PATH=$DIR/node/bin:$PATH
npm ls --prefix "$DIR/suite" "@modelcontextprotocol/conformance@$VERSION" > /dev/null 2>&1 ||
  npm install --prefix "$DIR/suite" --silent --no-audit --no-fund --ignore-scripts --save-exact \
    "@modelcontextprotocol/conformance@$VERSION"
