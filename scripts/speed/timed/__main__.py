"""Call a function and print its figures: python -m scripts.speed.timed MODULE.NAME '[ARGUMENT, ...]'"""

import json
import sys
from importlib import import_module

module, name = sys.argv[1].split(".")
print(json.dumps(getattr(import_module(f"scripts.speed.timed.{module}"), name)(*json.loads(sys.argv[2])) or {}))
