#!/usr/bin/env bash
# Installs the wheel and the archive of `make dist`, and a git URL (which sees only what is
# committed), each in a clean environment. The argument is the checkout's .venv/bin.
set -euo pipefail
bin=$(cd "$1" && pwd)
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The archive holds what a build needs, and nothing else.
diff <(tar -tzf dist/*.tar.gz | cut -d/ -f2- | grep -vx PKG-INFO | sort) \
    <(git ls-files --cached --others --exclude-standard -- python rust Cargo.toml Cargo.lock \
        pyproject.toml README.md LICENSE CITATION.cff | sort)

unset VIRTUAL_ENV PYO3_PYTHON PYTHONPATH

# The least version of each dependency that pyproject.toml allows. They have no wheels for Python 3.13.
grep '^dependencies' pyproject.toml | grep -o '[a-z]*>=[0-9.]*' | tr '>' '=' >"$scratch/oldest"
"$bin/python" --version | grep -q ' 3\.1[12]\.' || : >"$scratch/oldest"

cp examples/primates.nex "$scratch"
cd "$scratch"

install() {
    "$bin/python" -m venv --clear clean
    clean/bin/pip install --quiet --no-compile "$@"
    echo "installed from $1"
}

install "$checkout"/dist/*.whl --constraint oldest
expected=$("$bin/segre" tree primates.nex 2>/dev/null)
[ "$(clean/bin/segre tree primates.nex 2>/dev/null)" = "$expected" ]
clean/bin/python "$checkout/tests/smoke.py"

# The wheel tried the optimised code. These two try the packaging, so they take the quickest build.
# The archive comes last: its files bear an old date, so cargo checks that each source is there and
# then reuses what it compiled from the clone.
export CARGO_TARGET_DIR="$scratch/target" CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off
for source in "git+file://${checkout// /%20}" "$checkout"/dist/*.tar.gz; do
    install "$source"
    clean/bin/python "$checkout/tests/smoke.py" --quick
done
