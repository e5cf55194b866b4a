"""Builds the command line from the settings, and turns any mistake in either into one line."""

import argparse
from collections.abc import Sequence
from typing import Any, Literal, NoReturn, get_args, get_origin

from pydantic import ValidationError

from exporter import __version__
from exporter.cli.settings import CheckSettings, ServeSettings, SourceSettings, default_of, flag_of, variable_of
from exporter.model.errors import InputError

COMMANDS: dict[str, tuple[type[SourceSettings], str]] = {
    "serve": (ServeSettings, "Serve metrics, findings and a status page."),
    "check": (CheckSettings, "Diagnose once. Exits 1 on a finding above info, else 2 if something could not be read."),
    "snapshot": (SourceSettings, "Save what diagnosis needs to a new folder, for check --from."),
}
_SHORT_FLAGS = {"namespace": "-n", "output": "-o"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def _parser() -> _Parser:
    parser = _Parser(prog="knative-exporter", description="Says what is broken in Knative, why, and what to do.")
    parser.add_argument("--version", action="version", version=f"knative-exporter {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (settings, summary) in COMMANDS.items():
        epilog = "Each flag is also an environment variable: --grace is KNATIVE_EXPORTER_GRACE."
        command = commands.add_parser(name, help=summary, description=summary, epilog=epilog, allow_abbrev=False)
        for field_name, field in settings.model_fields.items():
            default = f" Default: {default_of(field)}." if field.default else ""
            options: dict[str, Any] = {"dest": field_name, "help": f"{field.description}{default}"}
            if field.annotation is bool:
                options["action"] = argparse.BooleanOptionalAction
            elif get_origin(field.annotation) is Literal:
                options["choices"] = get_args(field.annotation)
            else:
                options["metavar"] = "PATH" if field_name == "source" else field_name.rpartition("_")[2].upper()
                options["action"] = "append" if get_origin(field.annotation) is list else "store"
            flags = filter(None, (_SHORT_FLAGS.get(field_name), flag_of(field_name)))
            command.add_argument(*flags, default=argparse.SUPPRESS, **options)
        if name == "check":
            command.add_argument(
                "operand", nargs="?", default="", metavar="RESOURCE", help="NAME or KIND/NAME to report on."
            )
        elif name == "snapshot":
            command.add_argument("operand", metavar="DIR", help="A folder that does not exist yet.")
    return parser


def parse(argv: Sequence[str]) -> tuple[SourceSettings, str]:
    """The command's settings, whose class tells the command, and its operand."""
    given = vars(_parser().parse_args(argv))
    settings, operand = COMMANDS[given.pop("command")][0], given.pop("operand", "")
    if given.get("source") == "":
        # An unset shell variable must not send a look at a file to the live cluster.
        raise InputError("--from needs a path")
    try:
        values = {settings.model_fields[name].alias or name: value for name, value in given.items()}
        return settings(**values), operand
    except ValidationError as error:
        first = error.errors()[0]
        why = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            raise InputError(why) from error
        name = str(first["loc"][0])
        origin = flag_of(name) if name in given else variable_of(name)
        value = ",".join(first["input"]) if isinstance(first["input"], list) else first["input"]
        raise InputError(f"{origin}: {value!r} is not valid: {why[0].lower()}{why[1:]}") from error
