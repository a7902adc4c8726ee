"""The root command group, which rejects conflicting values of an option in any subcommand."""

from typing import Any

from typer.core import TyperGroup, TyperOption

from clusterproof.errors import InputError


class RootGroup(TyperGroup):
    """A group that validates repeated options, of which typer would silently keep the last."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, arguments = super().resolve_command(ctx, args)
        leaf, leaf_arguments = command, arguments
        while isinstance(leaf, TyperGroup) and leaf_arguments:
            leaf, leaf_arguments = leaf.get_command(ctx, leaf_arguments[0]), leaf_arguments[1:]
        if leaf is not None:
            options = [parameter for parameter in leaf.params if isinstance(parameter, TyperOption)]
            _validate_repeated_options(options, leaf_arguments)
        return name, command, arguments


def _validate_repeated_options(options: list[TyperOption], arguments: list[str]) -> None:
    """Raise `InputError` if `arguments` give a single-valued option two different values."""
    options_by_flag = {flag: o for o in options if not o.is_flag for flag in o.opts}
    first_values: dict[str | None, str] = {}
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            return
        flag, has_inline_value, value = argument.partition("=")
        if option := options_by_flag.get(flag):
            value = value if has_inline_value else next(remaining, "")
            if (
                first := first_values.setdefault(option.name, value)
            ) != value and not option.multiple:
                raise InputError(f'{flag} accepts one value, but got "{first}" and "{value}"')
