#!/bin/sh
# Print the path of Python 3.12 or later, which the newest zarr-python needs.
set -eu
cd "$(dirname "$0")/.."

for python in python3.12 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.12*/bin/python python3.13 python3; do
    if "$python" -c 'import sys; assert sys.version_info >= (3, 12); print(sys.executable)' 2>/dev/null; then
        exit
    fi
done

echo "Python 3.12 wasn't found, so uv will download it into .tools" >&2
export UV_PYTHON_INSTALL_DIR="$PWD/.tools/python"
.venv/bin/python -m pip install --quiet uv >&2
.venv/bin/uv python install --no-bin 3.12 >&2
.venv/bin/uv python find --managed-python --no-project 3.12
