"""python -m benchmarks [SECTION...]. Everything is made under .planemark/bench."""

import sys
from importlib import import_module

from tasks.environment import prepare_for_training

SECTIONS = [
    "repro",
    "commands",
    "calls",
    "batches",
    "service",
    "targets",
    "stages",
    "history",
    "overhead",
    "navigation",
    "markings",
]

if unknown := set(sys.argv[1:]) - set(SECTIONS):
    sys.exit(f"No section is called {', '.join(unknown)}. Give any of: {', '.join(SECTIONS)}.")
prepare_for_training()
for section in sys.argv[1:] or SECTIONS:
    print(f"\n## {section}\n", flush=True)
    import_module(f"benchmarks.{section}").main()
