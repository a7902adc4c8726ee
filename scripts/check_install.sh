#!/usr/bin/env bash
# Install the package as a user would, outside the checkout, and run the example.
# Usage: check_install.sh wheel|git|lowest. `git` takes what is committed, and
# `lowest` the wheel with the oldest dependencies that it allows.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
uv=$checkout/.tools/uv/bin/uv
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

if [ "$1" != git ]; then
    "$uv" build --quiet --wheel --out-dir dist "$checkout"
    package=$(echo dist/*.whl)
else
    package=git+file://$checkout
fi
"$uv" venv --quiet --python "$checkout/.venv/bin/python" env
if [ "$1" = lowest ]; then
    "$uv" pip install --quiet --python env --only-binary :all: --resolution lowest-direct \
        -r "$checkout/pyproject.toml"
fi
if [ "$1" = git ]; then
    "$uv" pip install --quiet --python env "$package"
else
    "$uv" pip install --quiet --python env --only-binary :all: "$package"
fi
if [ "$1" = wheel ]; then
    # Every dependency must also have a wheel on the other supported platforms.
    for platform in aarch64-manylinux_2_28 aarch64-apple-darwin; do
        MACOSX_DEPLOYMENT_TARGET=14.0 "$uv" pip compile --quiet --python env --only-binary :all: \
            --python-platform "$platform" "$checkout/pyproject.toml" >/dev/null
    done
fi
# `make redis` may have put it only into the checkout's environment.
ln -s "$(PATH=$PATH:$checkout/.venv/bin command -v redis-server valkey-server | head -1)" env/bin/

env/bin/python "$checkout/scripts/demo.py" >/dev/null
env/bin/clusterproof segregate demo/counts.csv --samples demo/samples.csv \
    --gene-sets demo/sets.gmt --reference control --test treated --out local
cmp local/segregation.csv demo/results/segregation.csv
test -s local/report.html -a -s demo/results/report.html
env/bin/clusterproof study demo/counts.csv --samples demo/samples.csv --by condition \
    --gene-sets demo/sets.gmt --no-report --out study
env/bin/clusterproof compare demo/a.csv demo/b.csv --out matches
echo "From $1, the example runs locally and through the service."
