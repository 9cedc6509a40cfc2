"""The built-in reinforcement learning and evolutionary algorithms."""

import jointloop.learn.models  # noqa: F401  (it checks the working directory before torch is imported)
