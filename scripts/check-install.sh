#!/bin/sh
# Installs rlgui outside the checkout, from a wheel and from a git URL, and runs the headline jobs there.
# Run it through `make check-install`, which sets UV.
set -eu
root=$(pwd)
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT

# The wheel is built from the source archive, so a file that git ignores is missed here as it is by users.
"$UV" build --quiet --out-dir "$temporary_directory"
"$UV" venv --quiet "$temporary_directory/venv"
cd "$temporary_directory"
for source in ./*.whl "git+file://$root"; do
    "$UV" pip install --quiet --python venv --constraints "$root/constraints.txt" --reinstall-package rlgui "$source"
    QT_QPA_PLATFORM=offscreen venv/bin/python "$root/scripts/check_installed.py" "$root"
done
