"""The public names and flags of the installed tracekit. Run it at a release to renew names.txt."""

import inspect

import typer

import tracekit
import tracekit.plugins
import tracekit.testing
from tracekit.cli import app


def signature(function):
    """Parameters that go by position keep their order, and an optional one ends in `=`."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return [
        f"{'' if p.kind is p.KEYWORD_ONLY else f'{at}:'}{p.name}{'' if p.default is p.empty else '='}"
        for at, p in enumerate(named)
        if p.name != "self"
    ]


def commands(command, path):
    yield " ".join(path), sorted(flag for each in command.params for flag in each.opts if flag[0] == "-")
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, [*path, name])


def surface():
    """Name -> its parameters, members or flags."""
    found = dict(commands(typer.main.get_command(app), ["tracekit"]))
    found["checks"] = sorted(check["id"] for check in tracekit.list_checks())
    for module in (tracekit, tracekit.plugins, tracekit.testing):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if not inspect.isclass(value):
                found[path] = signature(value)
                continue
            members = {*vars(value), *getattr(value, "__dataclass_fields__", ())}
            found[path] = sorted(member for member in members if member[0] != "_")
            methods = {
                m: getattr(value, m) for m in found[path] if inspect.isfunction(getattr(value, m, None))
            }
            found |= {f"{path}.{member}": signature(method) for member, method in methods.items()}
    return found


if __name__ == "__main__":
    print(*(f"{name} | {' '.join(parts)}".strip() for name, parts in sorted(surface().items())), sep="\n")
