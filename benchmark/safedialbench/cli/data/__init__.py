"""The subcommands of `safedialbench data`."""
