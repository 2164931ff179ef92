PYTHON ?= python3
BIN := .venv/bin
EXTRAS := .venv-extras/bin/python
SITE := "import sysconfig; print(sysconfig.get_path('purelib'))"

.PHONY: install demo lint test test-slow

install: .venv/.installed

# pysodmetrics, the tests' reference, would bring an older numpy and a second OpenCV.
.venv/.installed: pyproject.toml setup.py
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e '.[test]'
	$(BIN)/python -m pip install --no-deps pysodmetrics==1.6.2
	touch $@

# The libraries of the priors and of SAM bring some 50 packages, so they get a layer of their own over .venv.
.venv-extras/.installed: .venv/.installed
	$(BIN)/python -m venv --without-pip .venv-extras
	echo "import site; site.addsitedir('$$($(BIN)/python -c $(SITE))')" > "$$($(EXTRAS) -c $(SITE))/base.pth"
	$(EXTRAS) -m pip install --quiet --no-compile open_clip_torch pyiqa==0.1.16 icecream "transformers>=5.27,<6"
	touch $@

demo: install
	$(BIN)/mmcos demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest -m 'not slow and not gpu'
	$(BIN)/pytest -m gpu tests/test_gpu.py tests/nn/test_mamba.py

test-slow: .venv-extras/.installed
	$(EXTRAS) -m pytest -m slow tests/nn/test_priors.py tests/nn/test_sam.py
	$(BIN)/pytest -m slow --ignore tests/nn/test_priors.py --ignore tests/nn/test_sam.py
