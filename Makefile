PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(sort $(shell find host actors runtime supervision models -type f -not -path '*/__pycache__/*'))
# A strict editable install links file by file, so it is redone when the list of files changes.
LINKED := .venv/linked-$(firstword $(shell echo $(SOURCES) | cksum))
EDITABLE := --config-settings editable_mode=strict
# The tests start hundreds of interpreters, each of which would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo chat serve test test-floors test-integrations test-postgres chaos simulate bench docs lint format check-install venv clean

demo: .venv-demo/installed
	@TURNKEEPER_CHAT_COMMAND='make chat' .venv-demo/bin/turnkeeper demo

chat: .venv-chat/installed
	@.venv-chat/bin/turnkeeper chat $(ARGS)

serve: .venv-chat/installed
	@.venv-chat/bin/turnkeeper serve $(ARGS)

test: venv
	$(BIN)/pytest -n 4 $(ARGS)

test-floors: .venv-floors/installed
	.venv-floors/bin/python -m tests.support.postgres .venv-floors/bin/pytest -n 4 $(ARGS)

test-integrations: venv
	tests/integrations/install-agents
	tests/integrations/browser/install
	tests/integrations/install-web-clients
	tests/integrations/loopback-only $(BIN)/pytest -n 2 -m integration $(ARGS)

test-postgres: venv
	$(BIN)/python -m tests.support.postgres $(BIN)/pytest -n 4 --store=postgres $(ARGS)
	$(if $(ARGS),,$(BIN)/python -m tests.support.postgres $(BIN)/pytest -n 4 --store=pgbouncer tests/host/behaviour tests/actors)

chaos: venv
	$(BIN)/python -m tests.chaos $(ARGS)

simulate: venv
	$(BIN)/python -m tests.simulation $(ARGS)

bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks $(ARGS)

docs: venv
	$(BIN)/python docs/generate.py

lint: venv
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p turnkeeper
	$(BIN)/lint-imports

format: venv
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

check-install: venv
	.ci/check-install

venv: $(LINKED)

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[dev]' $(EDITABLE)
	@touch $@ $(LINKED)

$(LINKED): | .venv/installed
	@test -f $@ || $(BIN)/pip install --quiet --disable-pip-version-check --no-deps -e . $(EDITABLE)
	@rm -f .venv/linked-* && touch $@

.venv-demo/installed: setup.cfg $(SOURCES)
	$(PYTHON) -m venv .venv-demo
	@rm -rf build/lib
	.venv-demo/bin/pip install --quiet --disable-pip-version-check .
	@touch $@

.venv-chat/installed: setup.cfg $(SOURCES)
	$(PYTHON) -m venv .venv-chat
	@rm -rf build/lib
	.venv-chat/bin/pip install --quiet --disable-pip-version-check '.[console,pydantic-ai,acp,web]'
	@touch $@

.venv-floors/installed: setup.cfg tests/floors.py $(SOURCES)
	$(PYTHON) -m venv .venv-floors
	$(PYTHON) tests/floors.py >.venv-floors/floors.txt
	@rm -rf build/lib
	.venv-floors/bin/pip install --quiet --disable-pip-version-check '.[test]' -r .venv-floors/floors.txt
	@touch $@

.venv-bench/installed: setup.cfg benchmarks/requirements.txt $(SOURCES)
	$(PYTHON) -m venv .venv-bench
	@rm -rf build/lib
	.venv-bench/bin/pip install --quiet --disable-pip-version-check '.[postgres,pydantic-ai,langgraph,openai-agents,acp,web]' -r benchmarks/requirements.txt
	@touch $@

clean:
	rm -rf .venv .venv-* build dist *.egg-info
