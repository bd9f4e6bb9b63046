import os

# Hundreds of tests start the command. Without cached bytecode, each would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
