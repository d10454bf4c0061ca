# Every target sets up what it needs, in .venv, .venv-tools or .venv-bench.
# PYTHON=/path/to/python picks the interpreter.
.PHONY: demo test test-builds test-newest-xgboost test-tools lint bench check-release

IN_PARALLEL = --numprocesses auto --maxprocesses 4 --dist loadfile

demo: .venv/.demo
	.venv/bin/python -m examples.flights build/demo

test: .venv/.test
	@command -v "$${JAVA_HOME:+$$JAVA_HOME/bin/}java" >/dev/null || echo "Java is missing: the Spark tests need 17 or later."
	.venv/bin/python -m pytest $(IN_PARALLEL) $(ARGS)

test-builds: .venv/.test
	.venv/bin/python -m pytest -m slow tests/builds $(ARGS)

test-newest-xgboost: .venv/.test .venv/.newest-xgboost
	PYTHONPATH="$(CURDIR)/.venv/newest-xgboost" .venv/bin/python -m pytest $(IN_PARALLEL) -m xgboost $(ARGS)

test-tools: .venv-tools/.tools .venv-tools/.newest-xgboost
	.venv-tools/bin/python -m pytest tests/tools $(ARGS)

lint: .venv/.test
	.venv/bin/python -m ruff check
	.venv/bin/python -m ruff format --check
	.venv/bin/python -m mypy

bench: .venv-bench/.bench
	.venv-bench/bin/python -m benchmarks $(ARGS)

check-release: .venv/.release
	.venv/bin/python -m scripts.check_release $(ARGS)

.venv/.installed .venv-bench/.installed .venv-tools/.installed: pyproject.toml
	python3 scripts/install.py $(@D) $(PYTHON)
	@touch $@

.venv/.demo: .venv/.installed
	.venv/bin/python -m pip install --quiet --no-deps --group demo
	@touch $@

.venv/.release: .venv/.installed
	.venv/bin/python -m pip install --quiet --group release
	@touch $@

.venv/.ptxas: .venv/.installed
	.venv/bin/python -m pip install --quiet --upgrade --target .venv/ptxas --group ptxas
	@touch $@

.venv/.test: .venv/.installed
	.venv/bin/python -m pip install --quiet --editable ".[all,dask,spark]" --group test
	@touch $@

# It goes into a folder that Python does not search unless it is told to.
%/.newest-xgboost: %/.installed
	$*/bin/python -m pip install --quiet --upgrade --no-deps --target $*/newest-xgboost --group newest-xgboost
	@touch $@

.venv-tools/.tools: .venv-tools/.installed
	.venv-tools/bin/python -m pip install --quiet --no-compile --editable ".[arrow,pandas,plot,shap,sklearn,tune]" --group tools
	@touch $@

.venv-bench/.bench: .venv-bench/.installed
	.venv-bench/bin/python -m pip install --quiet --editable ".[all]" --group bench
	.venv-bench/bin/python -m pip install --quiet --no-deps --group newest-xgboost
	@touch $@
