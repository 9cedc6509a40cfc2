"""The `jointloop` command: argument parsing and printing.

Each command imports its implementation when it runs, so that the start-up of all others stays fast.
"""
