"""The entry point of the `jointloop` command. It imports nothing before it can handle Ctrl-C."""


def main() -> None:
    try:
        from jointloop.errors import exit_on_error
        from jointloop.utils.interrupts import defer_interrupts_during_imports

        with exit_on_error(), defer_interrupts_during_imports():
            from jointloop.cli.commands import run_command

            run_command()
    except KeyboardInterrupt:
        # This is `errors.INTERRUPTED_EXIT_STATUS`. The import of `errors` may be what was interrupted.
        raise SystemExit(130) from None
