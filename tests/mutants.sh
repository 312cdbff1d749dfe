#!/usr/bin/env bash
# Mutation testing of the kernels in .cargo/mutants.toml, on a scratch clone of HEAD. A mutant meets
# its crate's tests and then, if it lives, the Python tests. The options are those of cargo-mutants:
#     tests/mutants.sh .venv/bin --shard 0/200
set -euo pipefail
bin=$(cd "$1" && pwd)
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
git clone --quiet "$(dirname "$0")/.." "$scratch"
cd "$scratch"
export PYO3_PYTHON=$bin/python PYTHONPATH=$scratch/python

# Statuses 2 and 3 only say that some mutants lived or ran out of time.
cargo mutants --workspace --in-place --baseline skip --timeout 120 "$@" || [[ $? = [23] ]]

python_tests() {
    PYO3_BUILD_EXTENSION_MODULE=1 cargo build --release --quiet -p segre-bindings || exit
    cp target/release/lib_native.so python/segre/_native.abi3.so || exit
    timeout 1800 "$bin/python" -m pytest -x -q tests --ignore tests/cli --ignore tests/plot \
        >pytest.log 2>&1
}

python_tests || { cat pytest.log; exit 1; }
"$bin/python" -c '
import json
for outcome in json.load(open("mutants.out/outcomes.json"))["outcomes"]:
    if outcome["summary"] == "MissedMutant":
        mutant = outcome["scenario"]["Mutant"]
        print(mutant["file"], outcome["diff_path"], mutant["name"])
' | while read -r file diff name; do
    patch --quiet "$file" "mutants.out/$diff"
    if python_tests </dev/null; then echo "SURVIVED $name"; else echo "caught from Python $name"; fi
    git checkout --quiet "$file"
done
