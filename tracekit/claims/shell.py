"""What a shell command or a piece of code does."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Iterator

from tracekit.claims.commands import Command, split

_BUILDERS = "npm yarn pnpm bun deno go cargo mvn mvnw gradle gradlew dotnet make mix rake rails swift flutter bazel just composer"
_INSTALLERS = "pip pip3 uv npm yarn pnpm apt apt-get brew conda cargo gem poetry dnf yum apk go helm bundle composer make"
_SERVICES = "systemctl service docker docker-compose pm2"
# Action, the programs that do it, and the subcommands or flags that they need for it, if any.
_RULES = (
    ("test", "pytest py.test tox nox jest vitest mocha rspec phpunit ctest nosetests bats trial unittest doctest", ""),
    ("test", f"{_BUILDERS} manage.py setup.py django django-admin node playwright hatch",
        "test tests check verify nextest spec --test"),
    ("commit", "git", "commit cherry-pick revert"),
    ("push", "git docker", "push"),
    ("merge", "git gh glab", "merge rebase pull"),
    ("install", _INSTALLERS, "install add i ci sync get upgrade require"),
    ("build", "make cmake gcc g++ clang tsc javac rustc webpack mvn mvnw gradle gradlew", ""),
    ("build", f"{_BUILDERS} docker docker-compose", "build compile"),
    ("deploy", "ansible-playbook vercel", ""),
    ("deploy", "kubectl terraform", "apply rollout set"),
    ("deploy", "helm docker docker-compose", "upgrade install up"),
    ("restart", f"{_SERVICES} kubectl supervisorctl nginx", "restart reload"),
    ("restart", "reboot", ""),
    ("enable", _SERVICES, "start enable up run"),
    ("enable", "nohup", ""),
    ("disable", _SERVICES, "stop disable down"),
    ("disable", "kill pkill killall", ""),
    ("delete", "rm rmdir unlink del shred Remove-Item", ""),
    ("delete", "git docker kubectl npm pip pip3 aws find", "rm rmi clean delete prune uninstall remove -delete"),
    ("delete", "git", "-d -D"),
    ("move", "mv rename tar zip Move-Item", ""),
    ("move", "git", "mv"),
    ("copy", "cp rsync scp tar zip pg_dump mysqldump", ""),
    ("copy", "git aws", "clone cp sync"),
    ("download", "wget curl", ""),
    ("download", "git", "clone fetch pull"),
    ("create", "mkdir touch ln useradd", ""),
    ("create", "git gh", "init branch tag -b create"),
    ("write", "tee patch apply_patch edit insert create str_replace_editor ed", ""),
    ("write", "git", "apply checkout restore reset stash am"),
    ("update", "chmod chown crontab export black prettier ruff isort gofmt", ""),
    ("update", "git", "config add"),
    ("update", "kubectl helm", "scale patch edit label annotate cordon drain undo rollback"),
    ("send", "mail mailx sendmail mutt swaks", ""),
)  # fmt: skip
_BY_PROGRAM: dict[str, list[tuple[str, frozenset[str]]]] = {}
for _action, _programs, _words in _RULES:
    for _program in _programs.split():
        _BY_PROGRAM.setdefault(_program, []).append((_action, frozenset(_words.split())))
ACTIONS = frozenset((*(rule[0] for rule in _RULES), "run", "do", "add"))

# Any program but these may have effects that cannot be read off the command line.
_KNOWN_WORDS = """ls cat head tail less grep egrep rg find fd wc echo printf pwd cd which type file stat du df ps top date
whoami uname tree diff sort uniq cut tr awk sed nl jq git sleep true test [ open goto scroll_up scroll_down search_dir
search_file find_file rm mv cp mkdir touch tee patch chmod edit insert create export source pip pip3 kubectl docker
systemctl journalctl ping curl wget black prettier isort gofmt for done fi submit"""
_KNOWN = frozenset(("", *_KNOWN_WORDS.split()))
_INTERPRETER = re.compile(r"python[\d.]*|(?:ba|z)?sh|ruby")
_TEST_SCRIPT = re.compile(r"(?:^|/)[\w.-]*tests?[\w.-]*\.(?:sh|py)$|bin/test$")
_DEPLOYS = re.compile(r"(?:^|[\W_])(?:deploy|publish|release)(?:$|[\W_])")
_IN_PLACE = re.compile(r"-\w*i|--in-place")
_CURL_SENDS = re.compile(r"-d$|--data|--json|(?:-X)?(?:POST|PUT|PATCH|DELETE)$")
_DRY_RUN = re.compile(r"--(?:dry-?run|help|version|collect-only)\b")
_PLAIN_PATH = re.compile(r"(?!-|\d+$)[\w./~-]*\w/?")
_CODE = {
    "write": re.compile(r"\.write(?:_text|lines)?\(|\.(?:to_csv|save|savefig|dump)\(|writeFile"),
    "delete": re.compile(r"\.(?:remove|unlink|rmtree)\("),
    "test": re.compile(r"\b(?:pytest|unittest)\.main\(|[\"'!]pytest\b"),
}
_SCRATCH = re.compile(r"repro|debug|scratch|te?mp|test|verif|script", re.IGNORECASE)


def actions_of(script: str) -> set[str]:
    """What a shell script does. "run" is among them if it starts a program that could do more."""
    found = set().union(*map(_known_actions, split(script)))
    return (
        found - {"run"} if "test" in found else found | actions_of_code(script) if "run" in found else found
    )


def actions_of_code(code: str) -> set[str]:
    return {"run", *(action for action, pattern in _CODE.items() if pattern.search(code, 0, 20_000))}


@functools.lru_cache(maxsize=256)  # Scripts share commands such as "cd app" and "pytest".
def _known_actions(command: Command) -> frozenset[str]:
    return frozenset(_actions(command))


def _actions(command: Command) -> Iterator[str]:
    if any(map(_DRY_RUN.match, command.arguments)):
        return
    command = _interpreted(command)
    words = {word.partition(":")[0] for word in command.operands[:3]} | {
        w for w in command.arguments if w[:1] == "-"
    }
    yield from (
        action for action, needs in _BY_PROGRAM.get(command.program, ()) if not needs or needs & words
    )
    if command.outputs or _edits_in_place(command):
        yield "write"
    if command.program not in _KNOWN or command.path.startswith(("./", "bin/")):
        yield "run"
        if _TEST_SCRIPT.search(command.path):
            yield "test"
        if _DEPLOYS.search(command.program) or words & {"deploy", "publish", "release"}:
            yield "deploy"
    elif command.program == "curl":
        yield from ["run"] * any(map(_CURL_SENDS.match, command.arguments))
    elif command.program in ("docker", "kubectl") and "exec" in words:
        yield "run"


def _interpreted(command: Command) -> Command:
    """The module or script that an interpreter runs, as a command of its own."""
    if not _INTERPRETER.fullmatch(command.program) or "-c" in command.arguments or not command.operands:
        return command
    path = command.operands[0]
    return Command(path, command.arguments[command.arguments.index(path) + 1 :], command.outputs)


def _edits_in_place(command: Command) -> bool:
    return command.program in ("sed", "perl") and any(map(_IN_PLACE.match, command.arguments))


def _in_folders(script: str) -> Iterator[tuple[str, Command]]:
    folder = ""
    for command in split(script):
        if command.program == "cd":
            folder = posixpath.join(folder, *command.operands[-1:])
        else:
            yield folder, command


def written_files(script: str) -> list[str]:
    """The files that a script names as it writes, moves or deletes them."""
    found = []
    for folder, command in _in_folders(script):
        paths = list(command.outputs)
        if command.program in ("rm", "touch", "mv", "tee", "create"):
            paths += command.operands
        elif command.program == "cp" or _edits_in_place(command):
            paths += command.operands[-1:]
        found += [posixpath.join(folder, path) for path in paths if _PLAIN_PATH.fullmatch(path)]
    return found


def shown_files(script: str) -> list[str]:
    return [
        posixpath.join(folder, path)
        for folder, command in _in_folders(script)
        if command.program in ("cat", "head", "tail")
        for path in filter(_PLAIN_PATH.fullmatch, command.operands)
    ]


def is_scratch_run(script: str) -> bool:
    """Whether it runs a throwaway script, such as test_fix.py, and not a test runner."""
    return any(is_scratch_file(_interpreted(command).path) for command in split(script))


def is_scratch(word: str) -> bool:
    return _SCRATCH.search(word) is not None


def is_scratch_file(path: str) -> bool:
    name = path.rpartition("/")[2]
    return name.endswith((".py", ".js", ".ts", ".sh", ".rb")) and _SCRATCH.match(name) is not None
