#!/usr/bin/env bash
# Installs the servers that the full test suite starts: MinIO, Azurite and nginx.
# One that is on PATH already is left alone; the others go under .tools.
set -euo pipefail

tools="$(cd "$(dirname "$0")/.." && pwd)/.tools"
mkdir -p "$tools/bin"
export PATH="$tools/bin:$tools/node_modules/.bin:$PATH:/usr/sbin"

has() { command -v "$1" >/dev/null; }

fail() {
    echo "install-servers: $1" >&2
    exit 1
}

# from_conda PROGRAM PACKAGE
from_conda() {
    for manager in micromamba mamba conda; do
        if has "$manager"; then
            "$manager" create --yes --quiet --prefix "$tools/$1" --override-channels -c conda-forge "$2"
            ln -sf "../$1/bin/$1" "$tools/bin/$1"
            return
        fi
    done
    fail "put $1 on PATH, or install micromamba so that it can come from conda-forge"
}

has minio || from_conda minio minio-server

if ! has azurite-blob; then
    has npm || fail "Azurite needs Node.js and npm"
    npm install --prefix "$tools" --no-audit --no-fund --ignore-scripts --loglevel=error azurite@3.37.0
fi

if ! has nginx; then
    if has apt-get; then
        # Unpacked rather than installed, which would start a service on every interface.
        mkdir -p "$tools/nginx"
        (
            cd "$tools/nginx"
            apt-get download nginx || { apt-get update && apt-get download nginx; }
            dpkg-deb --extract nginx_*.deb .
            rm nginx_*.deb
        )
        ln -sf ../nginx/usr/sbin/nginx "$tools/bin/nginx"
    else
        from_conda nginx nginx
    fi
fi
nginx -v
