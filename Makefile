SHELL := bash
.SHELLFLAGS := -euo pipefail -c
MAKEFLAGS += --no-print-directory

# Outside the checkout, so that tests see only what the tarball ships. Set WORK to give a run its own copy.
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpushare-mps
WORK := $(CACHE)/checkout-$(firstword $(shell pwd -P | cksum))
INSTALLED := $(WORK)/collections/ansible_collections/gpushare/mps
SCENARIOS := $(patsubst extensions/molecule/%/molecule.yml,%,$(wildcard extensions/molecule/*/molecule.yml))

export PATH := $(CURDIR)/.venv/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/tests
export ANSIBLE_COLLECTIONS_PATH := $(WORK)/collections
# Ansible refuses to start in the C locale of a fresh machine.
export LC_ALL := C.UTF-8

.PHONY: help venv install testbed lint sanity galaxy unit quick integration molecule test matrix demo bench chaos clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "  %-12s %s\n", $$1, $$2}' Makefile

venv: ## Put the development tools in .venv
	@tests/tools/venv.sh

install: venv ## Build the tarball and install it outside the checkout
	ansible-galaxy collection build --force --output-path "$(WORK)/dist"
	ansible-galaxy collection install --force --offline -p "$(WORK)/collections" \
		"$(WORK)/dist/gpushare-mps-$$(sed -n 's/^version: //p' galaxy.yml).tar.gz"

testbed: venv ## Build the image of the test hosts
	python -m testbed build

lint: install ## Run ruff, mypy, the import rules, ansible-lint and the changelog and documentation linters
	ruff check
	ruff format --check
	mypy
	PYTHONPATH=plugins/module_utils lint-imports --no-cache --no-logo
	ansible-lint
	antsibull-changelog lint
	antsibull-docs lint-collection-docs --plugin-docs --skip-rstcheck "$(INSTALLED)"

sanity: install ## Run ansible-test sanity on what the tarball ships
	tests/tools/sanity.sh "$(INSTALLED)" "$(CACHE)/sanity"

galaxy: install ## Run Galaxy's own import checks on the tarball
	tests/tools/galaxy.sh "$(WORK)"/dist/gpushare-mps-*.tar.gz "$(CACHE)/galaxy"

unit: venv ## Run the unit tests, and the GPU tests where there is a GPU (ARGS go to pytest)
	pytest tests/unit tests/gpu $(ARGS)

quick: lint unit ## Run lint and unit, which need no test host

integration: install testbed ## Run the pytest suite on test hosts (ARGS go to pytest)
	pytest tests/integration tests/testbed -n 4 $(ARGS)

molecule: install testbed ## Run the molecule scenarios (SCENARIOS picks some)
	@test -n "$(SCENARIOS)" || { echo "There is no scenario under extensions/molecule." >&2; exit 1; }
	for scenario in $(SCENARIOS); do molecule test --scenario-name "$$scenario"; done

# Two rounds, because the tests on hosts measure time and would suffer beside the CPU-bound linters.
test: install ## Run every check
	$(MAKE) -j3 --output-sync=target -o venv -o install testbed sanity galaxy lint unit
	$(MAKE) -j2 --output-sync=target -o venv -o install -o testbed integration molecule

OLDEST_PYTHON := python3.9
NEWEST_PYTHON := python3.13
matrix: install testbed ## Run the main job on the oldest and newest Ansible, community.docker and host Python
	tests/tools/matrix.sh "$(WORK)/matrix" "$(OLDEST_PYTHON)" "$(NEWEST_PYTHON)"
	MATRIX="$(WORK)/matrix" pytest tests/matrix -n 3 $(ARGS)
	for core in oldest newest; do PATH="$(WORK)/matrix/core-$$core/bin:$$PATH" pytest tests/unit/test_fleet_playbook.py; done

demo: install ## Roll out, deploy, break and repair on two test hosts; needs no GPU
	python tests/demo.py $(ARGS)

bench: install ## Run the benchmarks
	python -m benchmarks $(ARGS)

chaos: install testbed ## Drive test hosts through random faults (ARGS: --seed, --rounds, --hosts, --ticks)
	python -m chaos $(ARGS)

clean: ## Remove the installed collection and this checkout's caches, but not .venv
	rm -rf "$(WORK)/collections" "$(WORK)/dist" .ansible .hypothesis .mypy_cache .pytest_cache .ruff_cache
	find plugins tests -name __pycache__ -prune -exec rm -rf {} +
