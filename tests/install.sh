#!/usr/bin/env bash
# Outside the checkout, `segre tree` must give the checkout's tree when it is installed from a wheel
# and from a git URL (which sees only what is committed). The argument is the checkout's .venv/bin.
set -euo pipefail
bin=$1
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$bin/maturin" build --release --locked --quiet --interpreter "$bin/python" --out "$scratch"
unset VIRTUAL_ENV PYO3_PYTHON
# pip builds its clone elsewhere, and would start from nothing each time without this.
export CARGO_TARGET_DIR="$checkout/target/install"
cp examples/primates.nex "$scratch"
cd "$scratch"
expected=$("$bin/segre" tree primates.nex 2>/dev/null)
for source in ./*.whl "git+file://$checkout"; do
    "$bin/python" -m venv --clear clean
    clean/bin/pip install --quiet "$source"
    [ "$(clean/bin/segre tree primates.nex)" = "$expected" ]
    for file in py.typed _native/phylo.pyi; do test -f clean/lib/*/site-packages/segre/"$file"; done
    echo "installed from $source and ran"
done
