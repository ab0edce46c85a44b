PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slurm test-containers bench bench-pods

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: .venv/ready
	@$(BIN)/python examples/demo.py

test: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/pytest -q -n auto

# Needs root. It runs the Slurm under SLURM_PREFIX, or on the PATH, or Debian's, in a network namespace of its own.
test-slurm: .venv/ready
	DB=1 tests/helpers/slurm_up.sh up
	tests/helpers/slurm_up.sh run $(BIN)/pytest -q -m slurm; status=$$?; tests/helpers/slurm_up.sh down; exit $$status

# Needs root and cgroup v1. It unpacks Docker, Podman and Kubernetes, and runs them in namespaces of their own.
# Those have no route out, so the tests that install the Hub's client come first.
test-containers: .venv/ready
	$(BIN)/pytest -q -m hub_client
	PODMAN=1 tests/helpers/docker_up.sh up
	tests/helpers/kube_up.sh up || { tests/helpers/docker_up.sh down; exit 1; }
	tests/helpers/kube_up.sh run $(BIN)/pytest -q -m containers; status=$$?; \
		tests/helpers/kube_up.sh down; tests/helpers/docker_up.sh down; exit $$status

# Measures an ordinary install, beside a peer that has an environment of its own.
bench:
	rm -rf build/lib && $(PYTHON) -m venv build/bench && build/bench/bin/pip install --quiet .
	$(PYTHON) -m venv build/peer && build/peer/bin/pip install --quiet runmedic==0.1.1
	missed=0; for each in "run.py --runmedic build/peer/bin/runmedic" trackers.py auto.py burst.py containers.py; do \
		build/bench/bin/python benchmarks/$$each || missed=1; done; exit $$missed

# Needs what test-containers needs.
bench-pods: .venv/ready
	tests/helpers/kube_up.sh up
	tests/helpers/kube_up.sh run $(BIN)/python benchmarks/pods.py; status=$$?; tests/helpers/kube_up.sh down; exit $$status
