#!/bin/sh
# Copies these examples into a folder, with all that they need. Needs Python, npm and Go. Run: sh install.sh DIR
set -eu
mkdir -p "$1"
cp -R "$(dirname "$0")/." "$1"
cd "$1"
python3 -m venv ${UV:+--without-pip} venv
if [ -n "${UV:-}" ]; then
    "$UV" pip install -q -p venv/bin/python -r requirements.txt
else
    venv/bin/pip install -q --disable-pip-version-check -r requirements.txt
fi
npm install --silent --no-package-lock --no-audit --no-fund --no-update-notifier --ignore-scripts --omit=optional
go build -o credit credit.go
