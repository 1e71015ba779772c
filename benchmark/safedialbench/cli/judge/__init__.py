"""The subcommands of `safedialbench judge`."""
