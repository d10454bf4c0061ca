# `make TASK ARGS=...` is short for `python3 -m scripts.tasks TASK ...`, and scripts/tasks.py says what each does.
# PYTHON=/path/to/python picks the interpreter of a new virtual environment.
TASKS = demo test test-builds test-newest-xgboost test-oldest-numba test-tools test-arm64 test-windows \
	lint docs ptxas bench check-release

.PHONY: $(TASKS)
.NOTPARALLEL:
$(TASKS):
	python3 -m scripts.tasks $@ $(ARGS)
