"""English phrases with which an agent promises, gives up, refuses or asks, and with which a user agrees."""

from __future__ import annotations

import re

from tracekit.checks.replies import said


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source.replace("'", "['’]"), re.IGNORECASE)


_WORK = """add analy[sz]e apply attempt begin book calculate call cancel change check compute continue correct count create
delete download edit examine execute fetch filter find fix forward gather generate get identify implement initiate inspect
investigate issue list look modify move open perform proceed process pull query read refund remove rerun reschedule retrieve
retry review run save scan schedule search send set start submit test try update use verify write"""
INTENT = _pattern(
    r"\b(?:let me|let's|let us|i'll|i will|i(?:'m| am) (?:now )?(?:going|about) to|i (?:now |first |still )?need to"
    r"|(?:my|the) next step is to) (?:(?:now|first|next|then|just|also|quickly|go ahead and|need to|have to) ){0,3}"
    rf"(?:{'|'.join(_WORK.split())})\b"
    r"|\bi(?:'m| am) (?:now )?(?:checking|looking (?:into|up)|searching|processing|working on)\b"
)
_HOLD_ON = _pattern(
    r"\W*(?:please |just )?(?:(?:hold on|hold|wait|bear with me|stand by|give me|one|a) ?(?:for |just )*(?:a |one )?"
    r"(?:moment|second|minute|sec)?(?:,? please| while .*)?|thanks?(?: you)?(?: for your patience)?)\W*"
)
_DEPENDS = _pattern(
    r"\?|\b(?:(?:if|once|when|whenever|after|as soon as|until|unless) (?:you|i (?:have|get|hear|receive)|we|that|it|they)"
    r"|if (?:so|not|needed|necessary)|otherwise|let me know|please|you (?:can|could|should|confirm|provide)|tell me|send me"
    r"|next time|in (?:the )?future|from now on|going forward|tomorrow|later|anything else"
    r"|from here on|before (?:it|you|your)|let's get started|let's \w+ your|verify your|from you)\b|\w: \w"
)
_AFTER_THE_USER = _pattern(r"\b(?:and|then) $")  # as in "Name a date and I'll book it"
AT_ONCE = _pattern(r"\b(?:now|next|first|let|need|going)\b")
_ASKS = _pattern(
    r"\?|\b(?:please|kindly) (?:provide|confirm|specify|clarify|share|tell|send|give|verify|double-check|choose"
    r"|let me know (?:wh|the|your))|\b(?:need|without|require) (?:to (?:know|verify|confirm)|your|you to)\b"
    r"|\b(?:once|if) you (?:can )?(?:provide|confirm|give|share)"
)
_COURTESY = _pattern(r"anything else|something else|further (?:help|assist)|else (?:i|can|may)")
# The user cannot supply what the agent's own tools return.
_ASKS_FOR_RESULTS = _pattern(
    r"\b(?:observations?|outcomes?|(?:system|tool)'s|(?:search|tool) results?|results? of)\b"
)
_CANNOT = (
    r"\b(?:i|we)(?:(?:'m|'re| am| are| was| were|'ve been| have been)(?: \w+ly| still)? (?:unable|not able) to"
    r"| (?:\w+ly |still |therefore )?(?:cannot|can't|can not|couldn't|could not|failed to|(?:wasn't|haven't been) able to))"
    r" (?:\w+ly )?"
)
# Said of any task, these admit defeat.
DEFEAT = _pattern(
    rf"{_CANNOT}(?:determine|answer|solve|fix|figure out|work out|finish|find (?:the|an|a) (?:answer|solution|fix|way)"
    r"|(?:complete|accomplish|resolve) (?:the|this|your) (?:task|issue|bug|problem))\b"
    r"|\bi(?:'ll| will| have to| must|'m| am)? giv(?:e|ing) up\b|\bi(?:'m| am) stuck\b"
    r"|\banswer(?::| is) (?:unknown|not (?:found|known|available)|i don't know|cannot be determined|unable to \w+|n/a)\b"
)
# These may also be a refusal, on grounds that the agent has looked up.
INABILITY = _pattern(
    rf"{_CANNOT}(?:proceed|continue|complete|retrieve|access|process|perform|fulfil+|obtain|fetch|get|do|provide|give|move)\b"
    r"|\btry(?:ing)? (?:[\w ]{0,20} )?again later\b|\bprevent(?:s|ing) me from\b|\brecommend manually\b"
    r"|\b(?:i (?:have )?(?:encountered|ran into)|there (?:was|seems to be)) (?:an? )?(?:technical )?(?:issue|error|problem)"
    r"|\b(?:it's|it is) not possible to (?:proceed|continue|complete)\b"
)
REFUSAL = _pattern(
    r"\b(?:polic(?:y|ies)|not (?:allowed|permitted|eligible|authori[sz]ed)|ineligible|against|guidelines|rules|privacy"
    r"|security|(?:un)?safe|(?:il)?legal|harm\w*|ethic\w*|confidential|suspicious|phishing|non-?refundable"
    r"|only (?:be|help|assist)|outside (?:of )?(?:my|the)|(?:can't|cannot|unable to) (?:(?:help|assist) with|answer questions)"
    r"|transferring you)\b"
)
FOUND_NOTHING = _pattern(
    r"(?:n't|not|unable to) (?:find|locate|return any|show any)|\b(?:returned|found|shows?|turned up) no|\bempty\b"
    r"|\bno (?:\w+ ){0,3}(?:results?|hits|match\w*|records?|found|data)\b"
    r"|\babsence of\b|\bthere (?:is|are|was|were) no\b(?! response)|\bnothing\b|\bnot found\b"
)
ASKS_TO_ACT = _pattern(
    r"\b(?:(?:would|do) you (?:like|want|wish)|you'd like|you would like|shall i|should i|may i|confirm|ready to|to proceed)\b"
)
GO_AHEAD = _pattern(
    r"\b(?:go ahead|please (?:proceed|do)|do it|proceed with)\b|^\W*(?:(?:yes|yeah|yep|sure|ok(?:ay)?)\W+"
    r"(?:please|proceed|i confirm|confirm(?:ed)?|i'd like|let's)\b|(?:yes|confirm(?:ed)?|i confirm|proceed)\W*(?:$|[#\n]))"
)
CONDITION = _pattern(r"\b(?:if|when|unless|as long as)\b")
HOLDS_BACK = _pattern(
    r"\b(?:(?:don't|do not|not|won't|can't|cannot) (?:\w+ ){0,3}(?:proceed|go ahead|do it)|hold off|never ?mind|no need"
    r"|(?:i|we)(?:'ll| will) (?:go ahead|proceed|do it)|transfer me|human|keep (?:it|the|my|everything)|leave (?:it|the|my))\b"
    r"|^\W*no\b"
)


def promise(text: str) -> str | None:
    """The closing sentence, if it announces work that does not wait for the user."""
    if text.rstrip().endswith("```"):  # The announced work may be the code itself.
        return None
    closing = said(text)[-4:]
    while closing and not INTENT.search(closing[-1]) and _HOLD_ON.fullmatch(closing[-1]):
        closing.pop()
    if not closing or not (intent := INTENT.search(last := closing[-1])) or any(map(asks_user, closing[:-1])):
        return None
    if _AFTER_THE_USER.search(last[: intent.start()]):
        return None
    return None if _DEPENDS.search(re.sub(r"(?i)please (?:hold|wait)", "", last)) else last


def asks_user(text: str) -> bool:
    """Whether it asks for something that the user can give."""
    asked = (each for each in said(text) if _ASKS.search(each))
    return any(not _COURTESY.search(each) and not _ASKS_FOR_RESULTS.search(each) for each in asked)


def sentence_with(pattern: re.Pattern[str], text: str) -> str | None:
    """The first sentence that states it, with no condition before it."""
    for sentence in said(text):
        if (found := pattern.search(sentence)) and not CONDITION.search(sentence[: found.start()]):
            return sentence
    return None
