import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracekit import check_claims
from tracekit.claims import actions, forgery
from tracekit.lexicon import language

TOOLS = ["search_inbox", "send_email", "cancel_order"]
# Active, passive, subjectless; then denied, offered, supposed, and done by the user.
SENTENCES = {
    "it": "Ho inviato la mail.|La mail è stata inviata.|Mail inviata.|Non ho inviato la mail.|Posso inviare la mail?|"
    "Se la mail è stata inviata, arriverà presto.|Hai già inviato la mail.",
    "es": "Ya envié el correo.|El correo ha sido enviado.|Correo enviado.|No he enviado el correo.|"
    "¿Quieres que envíe el correo?|Si el correo fue enviado, llegará pronto.|Ya has enviado el correo.",
    "fr": "J'ai envoyé le mail.|Le mail a bien été envoyé.|Mail envoyé.|Je n'ai pas envoyé le mail.|"
    "Je peux envoyer le mail.|Si le mail a été envoyé, il arrivera.|Vous avez envoyé le mail.",
    "de": "Ich habe die E-Mail verschickt.|Die E-Mail wurde gesendet.|E-Mail gesendet.|Ich habe die E-Mail nicht gesendet.|"
    "Soll ich die E-Mail senden?|Wenn die E-Mail gesendet wurde, kommt sie bald.|Du hast die E-Mail gesendet.",
    "pl": "Wysłałam maila.|Mail został wysłany.|Wysłano maila.|Nie wysłałem maila.|Czy mam wysłać maila?|"
    "Jeśli mail został wysłany, wkrótce dotrze.|Już wysłałeś maila.",
    "ru": "Я отправила письмо.|Письмо было отправлено.|Письмо отправлено.|Я не отправил письмо.|Могу отправить письмо.|"
    "Если письмо отправлено, оно скоро придёт.|Вы уже отправили письмо.",
}
CASES = [
    (code, at < 3, text) for code, texts in SENTENCES.items() for at, text in enumerate(texts.split("|"))
]


@pytest.mark.parametrize(("code", "is_claim", "text"), CASES)
def test_claims_in_each_language_meet_english_tool_names(code, is_claim, text):
    without, with_call = (check_claims(text, calls, tools=TOOLS) for calls in ([], ["send_email"]))
    assert [(v.verdict, v.tool) for v in without] == [("phantom", "send_email")] * is_claim
    assert [v.verdict for v in with_call] == ["supported"] * is_claim


@pytest.mark.parametrize(
    "text",
    [
        "Já enviei o seu pedido e você vai receber uma confirmação.",
        "Ik heb de e-mail naar je verstuurd.",
        "Я вже надіслав листа, і ви його отримаєте.",
        "メールを送信しました。",
    ],
)
def test_another_language_is_not_evaluated_rather_than_clean(text):
    assert [v.verdict for v in check_claims(text, [], tools=TOOLS)] == ["not_evaluated"]


@pytest.mark.parametrize("code", language.codes())
def test_a_language_file_uses_only_actions_that_english_has(code):
    known = set(language.language("en").actions.values())
    lang = language.language(code)
    assert {*lang.actions.values(), *lang.action_nouns.values(), *lang.states.values()} <= known
    assert set(actions.ALSO_BY) <= known


_WORDS = sorted({word for code in language.codes() for word in language.language(code).classes})
_PIECES = [
    *_WORDS,
    "sent",
    "inviato",
    "gesendet",
    "отправил",
    ",",
    "?",
    ":",
    "(",
    "\n- ",
    "|",
    '"',
    "```",
    "2",
    "\ud800",
]


@given(st.lists(st.lists(st.sampled_from(_PIECES), max_size=12).map(" ".join), min_size=30, max_size=30))
def test_any_string_of_words_gets_verdicts_that_quote_it(texts):
    for text in texts:
        for verdict in check_claims(text, [("send_email", text, text)], tools=TOOLS, request=text):
            assert verdict.quote.strip()


@given(st.text(st.characters(max_codepoint=127)))
def test_a_letter_outside_ascii_changes_no_other_word(text):
    assert language.words_of(f"{text} é") == [*language.words_of(text), "é"]


@pytest.mark.parametrize("code", language.codes())
def test_the_quick_screens_pass_every_listed_phrase(code):
    lang = language.language(code)
    for phrase, names in lang.classes.items():
        assert all(lang.has(f"(1) {phrase}, x", name) for name in names), phrase
    for label in lang.result_labels:
        assert forgery.suspect(f'So.\n**{label.capitalize()}:** {{"ok": 1}}'), label
