"""Behaviour cloning, policy distillation and initialisation by imitation."""

import jointloop.learn.models  # noqa: F401  (it checks the working directory before torch is imported)
