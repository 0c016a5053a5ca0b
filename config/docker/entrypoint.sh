#!/bin/sh
# On the first start, puts the configuration and a certificate for the console in the volume.
set -eu
umask 077
volume=$(dirname "$ANGIONODE_CONFIG")

if [ ! -e "$ANGIONODE_CONFIG" ]; then
    if [ ! -e "$volume/console.pem" ]; then
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 825 \
            -subj /CN=angionode -addext subjectAltName=DNS:localhost,IP:127.0.0.1 \
            -addext basicConstraints=critical,CA:FALSE \
            -keyout "$volume/console.key" -out "$volume/console.pem"
    fi
    cat "$(dirname "$0")/angionode.toml" > "$ANGIONODE_CONFIG.new"
    mv "$ANGIONODE_CONFIG.new" "$ANGIONODE_CONFIG"
fi
exec angionode "$@"
