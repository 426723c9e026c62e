"""What a tool can do, from its name and its description."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

from tracekit.lexicon.language import codes, language, words_of
from tracekit.lexicon.memo import Memo
from tracekit.lexicon.names import nouns_of, split_name, unaccented

_SHELL_WORDS = "bash sh zsh shell terminal cmd command commands powershell console ipython python repl interpreter exec cli"
# In "email_search" and "order_status" these are nouns, though they could be verbs.
_NOUN_WORDS = """email mail message text order file log record issue comment label tag link alert draft credit bill store
process test plan note request use access schedule release return charge wire deposit can is has call page lock pull
transfer refund report cut play post"""
_READ_WORDS = """status info information details balance history weather forecast time date price prices stats calculator
availability results ls cat count definition"""
_OBJECTS = ("review", "track", "monitor")  # Verbs only at the start: not in "post_review" or "play_track".
_SHELL_NAMES, _NOUN_LIKE, _READ_NOUNS = (
    frozenset(words.split()) for words in (_SHELL_WORDS, _NOUN_WORDS, _READ_WORDS)
)


@dataclass(frozen=True, eq=False)
class Tool:
    """`actions` is empty for a tool that only reads, and {"do"} for one whose name says nothing."""

    name: str
    actions: frozenset[str]
    words: frozenset[str]  # of its name
    nouns: frozenset[str]
    about: frozenset[str]  # stems from its description and parameters
    also_does: frozenset[str]  # actions that its description mentions
    is_shell: bool = False
    is_known: bool = True  # False if neither its name nor its description says what it does

    def does(self, word: str) -> bool:
        """Whether a word such as "sent" or "rows_deleted" names what it does."""
        return bool(said_done(" ".join(split_name(word)[-1:])) & (self.actions | {"do", "write"}))

    def makes(self, noun: str) -> bool:
        """Whether a noun such as "booking" names what it creates."""
        if self.actions & {"delete", "cancel", "update", "disable"}:
            return False
        names = {lang.in_english(noun) or noun for lang in map(language, codes())}
        return bool(nouns_of(names) & self.nouns) or language("en").action_of_noun(noun) in self.actions


@functools.lru_cache(maxsize=4096)
def describe(
    name: str, description: str = "", parameters: tuple[str, ...] = (), only_reads: bool = False
) -> Tool:
    english = language("en")
    words = split_name(name[:200])
    own = split_name(
        re.split(r"__|[./:]", name[:200].rstrip("_./:"))[-1]
    )  # Without a server's or class's name
    told = words_of(description[:600])
    verb, action = verb_of(own) or verb_of(words) or ("", None)
    if verb in _SHELL_NAMES and action == "book":  # "command" is not the French for "order" here.
        action = None
    if action in (None, "do") and told:
        action = _present_tense(told[0]) or _foreign(told[0]) or action
    actions = {action or "do"}
    if actions <= {"do", "create", "run", "add"}:  # issue_refund, create_booking, run_tests
        named = {each for word in own if word != verb and (each := english.action_of_noun(word))}
        named |= {"test"} if {"test", "tests", "pytest"} & set(own) else set()
        actions = actions - {"do"} | named if named else actions
    if "and" in own or "or" in own:
        actions |= {
            english.actions[word] for word in own if word in english.actions and word not in _NOUN_LIKE
        }
    is_shell = bool(_SHELL_NAMES & set(own)) and (action in (None, "run", "do") or verb in _SHELL_NAMES)
    is_shell = is_shell or (action == "run" and set(own) <= {"run", "execute", "code", "script"})
    if action == "run" and not is_shell and "test" not in actions:
        actions.add("do")  # Running a scene or a workflow may do anything.
    mentioned = (_present_tense(word) for word in told if word not in _NOUN_LIKE)
    return Tool(
        name,
        frozenset() if only_reads else frozenset(actions - {"read"}),
        frozenset(words),
        nouns_of(word for word in words if word != verb or word in _NOUN_LIKE),
        nouns_of([*told, *(word for parameter in parameters for word in split_name(parameter))]),
        frozenset(filter(None, mentioned)) | said_done(description[:600]),
        is_shell and not only_reads,
        is_known=action is not None or actions != {"do"},
    )


def verb_of(words: list[str]) -> tuple[str, str] | None:
    """A name's verb and its action. The verb is usually first, but a prefix or the noun may come before it."""
    english = language("en")
    if words[:1] in (["can"], ["is"], ["has"]):
        return "", "read"
    found = []
    for at, word in enumerate(words):
        if at and word in _OBJECTS:
            continue
        phrases = (*(f"{word} {other}" for other in words[at + 1 :]), word)
        if action := next((english.actions[phrase] for phrase in phrases if phrase in english.actions), None):
            found.append((word, action))
    if verbs := [each for each in found if each[0] not in _NOUN_LIKE]:
        return verbs[0]
    if words and words[-1] in _READ_NOUNS:
        return "", "read"
    foreign = (
        (word, action) for word in words if len(word) >= 3 and not found and (action := _foreign(word))
    )
    at_an_end = (
        each for each in found if len(words) > 1 and each[0] in (words[0], words[-1]) and each[1] != "read"
    )
    is_plain_verb = len(words) == 1 and words[0] in ("lock", "transfer", "refund", "play", "post", "test")
    return next(foreign, None) or next(at_an_end, None) or (found[0] if is_plain_verb else None)


def _present_tense(word: str) -> str | None:
    forms = (word, word.removesuffix("s"), word.removesuffix("es"), word.removesuffix("ies") + "y")
    return next(filter(None, map(language("en").actions.get, forms)), None)


def _foreign(word: str) -> str | None:
    """Tools are also named by an infinitive or an imperative of the agent's own language."""
    return _foreign_verbs().get(unaccented(word))


@functools.cache
def _foreign_verbs() -> dict[str, str]:
    verbs = [
        (unaccented(verb), action) for code in codes()[1:] for verb, action in language(code).actions.items()
    ]
    imperatives = [
        (form, action) for v, action in verbs for form in (v[:-1], v[:-2], f"{v[:-1]}j", f"{v[:-3]}i")
    ]
    return {form: action for form, action in imperatives if len(form) > 4} | dict(verbs)


def said_done(text: str) -> frozenset[str]:
    """The actions that a text names in a past form."""
    words = set(words_of(text))
    return frozenset().union(*map((_DONE_IN_ANY if len(words) < 40 else _DONE_IN_ENGLISH).__getitem__, words))


def _done_in(tried: tuple[str, ...], word: str) -> tuple[str, ...]:
    verbs = (language(code).verb(word) for code in tried)
    return tuple(verb.action for verb in verbs if verb and verb.action and verb.action != "read")


_DONE_IN_ANY = Memo(lambda word: _done_in(codes(), word))
_DONE_IN_ENGLISH = Memo(lambda word: _done_in(codes()[:1], word))
