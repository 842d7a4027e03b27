#!/bin/sh
# Installs the system libraries that Qt needs on Linux where that takes no password;
# otherwise prints the command that does. The argument is `window` or `offscreen`.
set -eu
[ "$(uname)" = Linux ] || exit 0
PATH=$PATH:/sbin:/usr/sbin

# A library, then its package on Debian and Ubuntu, on Fedora, and on Arch.
needs="libGL.so.1 libgl1 libglvnd-glx libglvnd
libEGL.so.1 libegl1 libglvnd-egl libglvnd
libglib-2.0.so.0 libglib2.0-0 glib2 glib2
libfontconfig.so.1 libfontconfig1 fontconfig fontconfig
libdbus-1.so.3 libdbus-1-3 dbus-libs dbus
libxkbcommon.so.0 libxkbcommon0 libxkbcommon libxkbcommon
font fonts-dejavu-core dejavu-sans-fonts ttf-dejavu"
if [ "$1" = window ]; then
    needs="$needs
libxkbcommon-x11.so.0 libxkbcommon-x11-0 libxkbcommon-x11 libxkbcommon-x11
libxcb-cursor.so.0 libxcb-cursor0 xcb-util-cursor xcb-util-cursor
libxcb-icccm.so.4 libxcb-icccm4 xcb-util-wm xcb-util-wm
libxcb-keysyms.so.1 libxcb-keysyms1 xcb-util-keysyms xcb-util-keysyms
libxcb-shape.so.0 libxcb-shape0 libxcb libxcb"
fi

if command -v apt-get >/dev/null; then
    column=2 install="apt-get install -y --no-install-recommends"
elif command -v dnf >/dev/null; then
    column=3 install="dnf install -y"
elif command -v pacman >/dev/null; then
    column=4 install="pacman -S --needed --noconfirm"
else
    column=1 install=""
fi

present=$(ldconfig -p 2>/dev/null | awk '{ print $1 }')
if find /usr/share/fonts /usr/local/share/fonts -name '*.[ot]t[fc]' 2>/dev/null | grep -q .; then
    present="$present
font"
fi
missing=$(echo "$needs" | while read -r row; do
    echo "$present" | grep -qxF "${row%% *}" || echo "$row" | cut -d ' ' -f "$column"
done | sort -u | xargs)
[ -n "$missing" ] || exit 0

if [ -z "$install" ]; then
    # Such a system may keep its libraries where ldconfig does not look, so let Qt try.
    echo "If Qt does not start, install the packages that provide: $missing" >&2
    exit 0
fi

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}
if as_root true 2>/dev/null; then
    echo "Installing what Qt needs: $missing" >&2
    [ "$column" != 2 ] || as_root apt-get update -qq || true
    # shellcheck disable=SC2086
    as_root env DEBIAN_FRONTEND=noninteractive $install $missing && exit 0
fi
echo "Qt needs system packages that are missing. Install them, then try again:" >&2
echo "    sudo $install $missing" >&2
exit 1
