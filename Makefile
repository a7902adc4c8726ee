# Everything that these targets install goes into .tools, .venv and node_modules, except the
# Debian packages of test-image and test-scale-out, which need root.
PYTHON ?= python3
UV := .tools/uv/bin/uv
# Threads that spin while they wait would take the cores from the other tests.
PYTEST := OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder
# Compiling modules as they are imported takes a fraction of the time of compiling every package.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-browsers test-image test-scale-out serve lint bundle benchmark soak load install runtime development redis valkey minio geckodriver selene snakemake docker-compose

demo: runtime redis
	.venv/bin/python scripts/demo.py

test: development redis valkey minio snakemake
	$(PYTEST) -m "not browser" $(ARGS)

test-browsers: development redis geckodriver
	$(PYTEST) -m browser $(ARGS)

# The arguments are the programs to look for, and the packages to install if one is missing.
APT_INSTALL = which $(1) >/dev/null || { apt-get update -qq && apt-get install -y -qq --no-install-recommends $(2); }

test-image: development redis docker-compose
	@$(call APT_INSTALL,buildah debootstrap ip,buildah debootstrap iproute2)
	.venv/bin/pytest tests/deployment/test_image.py $(ARGS)

test-scale-out: development redis minio
	@$(call APT_INSTALL,chromium ip nginx openssl,chromium iproute2 nginx-light openssl)
	.venv/bin/pytest tests/deployment/test_scale_out.py $(ARGS)

serve: runtime redis
	.venv/bin/clusterproof serve $(ARGS)

lint: install node_modules selene
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy --strict
	.venv/bin/lint-imports
	node_modules/.bin/biome ci --error-on-warnings
	node scripts/bundle_report.js --check
	cat store/clusterproof_store/transitions/lua/*.lua \
		| .tools/selene/bin/selene --config scripts/selene/selene.toml -

bundle: node_modules
	node scripts/bundle_report.js

benchmark: install redis
	PYTHONPATH=scripts .venv/bin/python benchmarks/run.py $(ARGS)

soak: install redis minio
	PYTHONPATH=tests:scripts .venv/bin/python benchmarks/soak.py $(ARGS)

load: install redis minio
	PYTHONPATH=tests:scripts .venv/bin/python benchmarks/load.py $(ARGS)

benchmark: GROUPS := --group benchmarks

SYNC := $(UV) sync --quiet --frozen --inexact

runtime: $(UV)
	$(SYNC) --no-dev

development: $(UV)
	$(SYNC)

install: $(UV)
	$(SYNC) --compile-bytecode $(GROUPS)
	@.venv/bin/python -m compileall -q core store worker api cli

FETCH := $(UV) run --quiet --no-project --with py-rattler scripts/install_program.py

redis: runtime
	@redis-server --version 2>/dev/null | grep -qv 'v=[0-6]\.' || command -v valkey-server >/dev/null \
		|| test -x .venv/bin/redis-server || { $(FETCH) 'redis-server>=7' .tools/redis \
		&& ln -sf ../../.tools/redis/bin/redis-server .venv/bin/; }

# Its package also has a redis-server, which is not linked.
valkey: runtime
	@command -v valkey-server >/dev/null || test -x .venv/bin/valkey-server \
		|| { $(FETCH) valkey-server .tools/valkey && ln -sf ../../.tools/valkey/bin/valkey-server .venv/bin/; }

minio: runtime
	@command -v minio >/dev/null || test -x .venv/bin/minio || { $(FETCH) minio-server .tools/minio \
		&& ln -sf ../../.tools/minio/bin/minio .venv/bin/; }

selene: runtime
	@test -x .tools/selene/bin/selene || $(FETCH) selene .tools/selene

docker-compose: runtime
	@test -x .tools/docker-compose/bin/docker-compose || $(FETCH) docker-compose .tools/docker-compose

# It has an environment of its own, so that its dependencies do not constrain ours.
snakemake: runtime
	@test -x .venv/bin/snakemake || { $(UV) venv --quiet --clear --python .venv/bin/python .tools/snakemake \
		&& $(UV) pip install --quiet --python .tools/snakemake snakemake \
		&& ln -sf ../../.tools/snakemake/bin/snakemake .venv/bin/; }

node_modules: package-lock.json
	npm ci --silent

# Only where there is a Firefox for it to drive.
geckodriver: runtime
	@! command -v firefox-esr >/dev/null || test -x .venv/bin/geckodriver \
		|| { $(FETCH) geckodriver .tools/geckodriver \
		&& ln -sf ../../.tools/geckodriver/bin/geckodriver .venv/bin/; }

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv
