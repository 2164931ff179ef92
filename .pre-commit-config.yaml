# The hooks use the tools that `make install` puts in .venv, so they agree with `make lint`.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, markdown]
      - id: lint-imports
        name: import rules
        entry: .venv/bin/lint-imports
        language: system
        files: ^(mmcos/.*\.py|pyproject\.toml)$
        pass_filenames: false
