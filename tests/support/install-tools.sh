#!/bin/sh
# Fetch the programs that the tests run against, into .cache/tools/bin. Programs already on PATH are left alone.
# A program that cannot be had is reported and is no error: its tests skip and say why.
# Only Chromium needs root, because it is installed with its libraries.
set -eu

tools="$(cd "$(dirname "$0")/../.." && pwd)/.cache/tools"
mkdir -p "$tools/bin"
PATH="$tools/bin:$PATH"

has() { command -v "$1" >/dev/null; }
is_root() { [ "$(id -u)" = 0 ]; }

refreshed=
refresh_apt() {
    has apt-get || return 1
    if is_root && [ -z "$refreshed" ]; then
        refreshed=yes
        apt-get update -qq
    fi
}

# Unpacked rather than installed, since installing these packages starts their services.
from_debian() { # program, package
    refresh_apt && mkdir -p "$tools/debian" && (
        cd "$tools/debian" &&
            apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$2" &&
            dpkg -x "$2"_*.deb . && rm "$2"_*.deb &&
            ln -sf ../debian/usr/bin/* ../bin/
    )
}

from_conda_forge() { # program
    has micromamba &&
        micromamba create -q -y -p "$tools/conda/$1" -c conda-forge --override-channels "$1" >/dev/null &&
        ln -sf "$(find "$tools/conda/$1" -name "$1" -type f -perm -u+x | head -n 1)" "$tools/bin/$1"
}

system_wide() { # package
    is_root && refresh_apt &&
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$1" fonts-liberation >/dev/null
}

want() { # program, where it comes from, how to get it, package
    has "$1" || "$3" "$1" "${4:-}" || echo "Could not get $1 ($2). The tests that need it will skip." >&2
}

want prometheus "Debian's prometheus" from_debian prometheus
want promtool "part of Debian's prometheus, or in later releases a package of its own" from_debian promtool
want prometheus-alertmanager "Debian's prometheus-alertmanager" from_debian prometheus-alertmanager
want docker-compose "conda-forge, through micromamba" from_conda_forge
want kustomize "conda-forge, through micromamba" from_conda_forge
want chromium "Debian's chromium, installed by root" system_wide
