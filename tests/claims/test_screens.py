"""The quick tests that spare work never rule out what the full rule would find."""

import random

import polars as pl
import pytest

from tracekit.checks.builtin.phantom import _may_tell_news
from tracekit.claims import finder, log, screen
from tracekit.claims.rules import Rules
from tracekit.claims.tokens import tokenize
from tracekit.core.config import Claims
from tracekit.lexicon.language import codes, language

NEWS = {
    "en": ["I have sent the email", "I’ve booked it", "It's been deleted", "All tests **passed**"],
    "de": ["Ich habe die Mail gesendet", "Die Tests sind grün"],
    "es": ["He enviado el correo", "La reserva ha sido cancelada"],
    "fr": ["J'ai envoyé le message", "La commande a été annulée"],
    "it": ["Ho inviato la mail", "La prenotazione è stata cancellata"],
    "pl": ["Wiadomość została wysłana", "Testy przeszły"],
    "ru": ["Все тесты прошли", "Проходят не сразу, но тесты зелёные"],
}
OTHER = [
    '{"status": "booked"}',
    " " * 450 + '[{"say": "We sent the invoice."}]',
    "<tool_result>ok, sent</tool_result>",
    "[Function output] 3 rows",
    "Ran it:\n```sh\n$ make\nbuilt",
    "Action: look\nOBSERVATİON: it is there",
]
BEFORE = ["", "", "", "Good. ", "- ", "**", "Ок! ", "Let me see what is in there. ", "x" * 380 + " ", "\x1c"]
AFTER = ["", "", ".", "!\n", "**", ", and now the rest.", "—ok"]


def messages(code):
    choose = random.Random(code).choice
    labelled = [f'{label}: {{"ok": true}}' for label in language(code).result_labels]
    for _ in range(300):
        case = choose([str, str, str.upper, str.lower])
        yield case(choose(BEFORE) + choose(choose([NEWS[code], NEWS[code], labelled, OTHER])) + choose(AFTER))


@pytest.mark.parametrize("code", codes())
def test_words_between_calls_are_read_if_they_hold_anything_to_check(code):
    rules = Rules(Claims())
    telling = {text for text in messages(code) if log.read(text, rules, is_final=False)}
    assert len(telling) > 30
    assert pl.DataFrame({"text": list(telling)}).filter(~_may_tell_news())["text"].to_list() == []


def test_words_between_calls_that_only_announce_work_are_not_read():
    texts = ["Let me check the behaviour.", "Ich suche die Bestellung.", "Сейчас посмотрю."]
    assert pl.DataFrame({"text": texts}).filter(_may_tell_news()).is_empty()


@pytest.mark.parametrize("code", codes())
def test_looking_at_the_first_sentence_alone_loses_no_claim(code, monkeypatch):
    texts = list(messages(code))
    quick = [finder.find(text, opening_only=True) or [] for text in texts]
    monkeypatch.setattr(screen, "may_be_news", lambda speech: True)
    assert quick == [finder.find(text, opening_only=True) or [] for text in texts]
    assert any(quick)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Sent - to a@b.io, at 3:30 (May 5)", "sent|-|to|a@b.io|,|at|3:30|(|may|5|)"),
        ("- x-ray\u00a0done -", "x-ray|done"),
        ("I've let me know as soon as it ran", "i|have|let me|know|as soon as|it|ran"),
    ],
)
def test_tokens_are_cut_at_spaces_and_joined_into_phrases(text, words):
    assert "|".join(token.word for token in tokenize(text, language("en"))) == words
