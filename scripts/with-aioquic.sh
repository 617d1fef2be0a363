#!/usr/bin/env bash
# Runs a command with REDAN_AIOQUIC_PYTHON set to a Python that has aioquic, the HTTP/3 client of
# the tests. It installs that into .tools/, together with ruff and mypy, which it puts on PATH.
# Usage: scripts/with-aioquic.sh COMMAND [ARGUMENT...]
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

requirements=$root/scripts/aioquic/requirements.txt
installed=$tools/aioquic

if ! cmp --silent "$requirements" "$installed/installed.txt"; then
    say "Installing aioquic into $installed."
    # Debian's Python can make an environment without the python3-venv package, but not put pip in it.
    {
        python3 -m venv --clear --without-pip "$installed" &&
            python3 -m pip --python "$installed/bin/python" install --quiet --no-deps \
                --only-binary :all: --requirement "$requirements"
    } >&2 || fail "the HTTP/3 tests need Python 3.11 or later, with pip 22.3 or later."
    cp "$requirements" "$installed/installed.txt"
fi

export REDAN_AIOQUIC_PYTHON=$installed/bin/python
export PATH=$PATH:$installed/bin
exec "$@"
