#!/bin/sh
# Fetch the programs that the tests run against, into .cache/tools/bin. Programs already on PATH are left alone.
# A program that cannot be had is reported and is no error: its tests skip and say why.
set -eu

tools="$(cd "$(dirname "$0")/../.." && pwd)/.cache/tools"
mkdir -p "$tools/bin"
PATH="$tools/bin:$PATH"

has() { command -v "$1" >/dev/null; }

refreshed=
refresh_apt() {
    has apt-get || return 1
    if [ "$(id -u)" = 0 ] && [ -z "$refreshed" ]; then
        refreshed=yes
        apt-get update -qq
    fi
}

# Unpacked rather than installed, which needs no root and starts no service.
unpack() { # packages
    mkdir -p "$tools/debian" && (
        cd "$tools/debian" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$@" &&
            for package in *.deb; do dpkg -x "$package" . && rm "$package" || exit 1; done
    )
}

from_debian() { # program, package
    [ -x "$tools/debian/usr/bin/$1" ] || { refresh_apt && unpack "$2"; } || return 1
    ln -sf "../debian/usr/bin/$1" "$tools/bin/"
}

# Debian's build reads its templates from a fixed place, so this one step needs root.
alertmanager() { # program, package
    templates=usr/share/prometheus/alertmanager
    from_debian amtool "$2" && {
        [ -f "/$templates/default.tmpl" ] || install -D -m 644 -t "/$templates" "$tools/debian/$templates"/*.tmpl
    } && from_debian "$@"
}

from_conda_forge() { # program
    has micromamba &&
        micromamba create -q -y -p "$tools/conda/$1" -c conda-forge --override-channels "$1" >/dev/null &&
        ln -sf "$(find "$tools/conda/$1" -name "$1" -type f -perm -u+x | head -n 1)" "$tools/bin/$1"
}

# With the libraries that this machine lacks, and a font.
browser() {
    refresh_apt &&
        unpack fonts-liberation $(apt-get install -s --no-install-recommends chromium | awk '/^Inst/ {print $2}') &&
        echo '<fontconfig><dir prefix="relative">usr/share/fonts</dir><cachedir prefix="xdg">fontconfig</cachedir>
            <match><edit name="family" mode="append_last"><string>Liberation Sans</string></edit></match>
            </fontconfig>' >"$tools/debian/fonts.conf" &&
        cat >"$tools/bin/chromium" <<'LAUNCHER' && chmod +x "$tools/bin/chromium"
#!/bin/sh
debian="$(dirname "$0")/../debian"
libraries="$debian/usr/lib/$(uname -m)-linux-gnu"
export LD_LIBRARY_PATH="$libraries:$libraries/pulseaudio:$debian/lib/$(uname -m)-linux-gnu"
export FONTCONFIG_FILE="$debian/fonts.conf"
exec "$debian/usr/lib/chromium/chromium" "$@"
LAUNCHER
}

want() { # program, where it comes from, how to get it, package
    has "$1" || "$3" "$1" "${4:-}" || echo "Could not get $1 ($2). The tests that need it will skip." >&2
}

want prometheus "Debian's prometheus" from_debian prometheus
want promtool "part of Debian's prometheus, or in later releases a package of its own" from_debian promtool
want prometheus-alertmanager "Debian's prometheus-alertmanager, as root" alertmanager prometheus-alertmanager
want amtool "Debian's prometheus-alertmanager" from_debian prometheus-alertmanager
want docker-compose "conda-forge, through micromamba" from_conda_forge
want kustomize "conda-forge, through micromamba" from_conda_forge
want chromium "Debian's chromium" browser
