"""The policy file: building one, and running one."""
