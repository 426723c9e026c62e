"""Each kind of secret goes, whatever is around it, and what is around it stays."""

import hashlib
import itertools
import json
import random
import tracemalloc
from urllib.parse import quote

import pytest

from tracekit.privacy import finders
from tracekit.privacy.recent import Recent
from tracekit.privacy.redaction import Redactor


def mark(text):
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()


def redactor(*patterns):
    return Redactor(mark, patterns)


def address(text):
    return f"r0{mark(text)}@redacted.invalid"


def named(template, value, kind="secret"):
    return template.format(value), template.format(f"[{kind}:{mark(value)}]")


def card(written):
    return written, f"[card:{mark(written.replace(' ', '').replace('-', ''))}]"


# Each pair is a secret and what must replace it. Stores hold these marks, so what is hashed must not change.
CARDS = [
    card(number)
    for number in (
        "5555555555554444",
        "4242 4242 4242 4242",
        "5105-1051-0510-5100",
        "3782 822463 10005",
        "30569309025904",
        "6200000000000005",
    )
]
KEYS = [
    named("{}", key, "key")
    for key in (
        *(
            prefix + "Zq7" * 11
            for prefix in (
                *(
                    "sk-",
                    "pk_",
                    "rk_live_",
                    "ghp_",
                    "gho_",
                    "ghu_",
                    "ghs_",
                    "ghr_",
                    "github_pat_",
                    "hf_",
                    "npm_",
                ),
                *("gsk_", "lsv2_", "glpat-", "xai-", "pypi-", "AIza", "ya29.", "SG.abcdefghijklmnop."),
                *(f"xox{letter}-" for letter in "abeprs"),
            )
        ),
        "xoxb-12-34-56-78-90",
        "ya29.a.b.c.d.e.f.g.h.i.j.k",
        "AKIA" + "ZQ7X" * 4,
        "ASIA" + "ZQ7X" * 4,
        "eyJhbGciOiJub25l.eyJzdWIiOiIx.c2ln",
        "-----BEGIN EC PRIVATE KEY-----\nbWFkZSB1cA==\n-----END EC PRIVATE KEY-----",
    )
]
ADDRESSES = [
    *(
        (each, address(each.lower()))
        for each in (
            "kim@example.com",
            "Kim.Lee+x@mail.example.co.uk",
            "zoë@bücher.example",
            "иван@пример.рф",
        )
    ),
    (quote("kim+x@example.com"), address("kim+x@example.com")),
    (quote(quote("kim@example.com")), address("kim@example.com")),
]
NAMED = [
    named("DB_PASSWORD={}", "swordfish"),
    named("GITHUB_TOKEN={}", "plainletters"),
    named("token: {}", "$W!c49m"),
    named("PGPASSWORD={}", "pw1"),
    named("https://example.com/?user=kim&password={}", "swordfish"),
    named("client_secret      = {}", "tr0ub4dor"),
    named("api_key\t\t:\t'{}'", "plainletters"),
    named('passphrase := "{}"', "four plain words here"),
    named("'passwd' => '{}'", "swordfish"),
    named('env["SECRET_ACCESS_KEY"] = "{}"', "abc/def+ghi"),
    named('\\"private_key\\": \\"{}\\"', "swordfish"),
    named("password：{}", "tr0ub4dor"),
    named("my password is {}", "BlueSwordfish"),
    named("\x1b[34mpassword\x1b[0m: \x1b[32m{}", "tr0ub4dor"),
    named("Cookie: {}", "sid=a81b2c"),
    named("cvv: {}", "737"),
    named("login --password {}", "swordfish"),
    named("login --db-password={}", "swordfish"),
    named("login --api-key '{}'", "two words"),
    named("run(['login', '--token', '{}'])", "swordfish"),
    named("redis://:{}@localhost", "swordfish"),
    named("postgres://app:{}@localhost", "p%2Fw"),
    named("Authorization: Token {}", "plainletters", "token"),
    named("authorization: Api-Key {}", "a81b2c3d", "token"),
    named("-H 'Authorization: bearer {}'", "plainletters", "token"),
    named("Bearer {}", "a81b.2c3d", "token"),
    named("Basic {}", "a2ltOnN3b3JkZmlzaA==", "token"),
]
SECRETS = [*CARDS, *KEYS, *ADDRESSES, *NAMED]

# These may follow any secret. A password may hold a bracket or a full stop, so the rest are for shapes only.
SURROUNDINGS = [
    ("", ""),
    ("It is ", " as I said"),
    ("one\n", "\r\ntwo"),
    ("a\t", "\tb"),
    ("(", ")"),
    ("x, ", ", y"),
    ("请使用这个", "然后告诉我"),
    ("内容：", "。谢谢"),
    ("こちらは", "です"),
    ("정보는", "입니다"),
    ("ข้อมูลคือ", "ครับ"),
    ("שלחו ל", " תודה"),
    ("\x1b[1;31m", "\x1b[0m done"),
    ("\x1b[01;31m\x1b[K", "\x1b[m\x1b[K"),
    ("\x1b(B\x1b[m", "\x1b(B"),
    (r"\u001b[32m", r"\u001b[0m"),
    (r"\033[38;5;208m", r"\033[0m"),
    (r"'one\n", r"\ntwo'"),
    (r"\u53f7", r"\u8c22"),
]
AROUND_SHAPES = [
    ("<", ">"),
    ('"', '"'),
    ("**", "**"),
    ("|", "|"),
    ("to=", "&n=1"),
    ("a%20", "%2C"),
    ("- ", "!"),
]
ORDINARY = [
    "Order 4242424242424241 of 2026-03-01 12:30:45, stamped 20260301123045 and 1780000000000000000",
    "ORD-4242424242424242, 0.4242424242424242, 4242424242424242.5 and f4242424242424242",
    "index 1a2b3c4..424242424 2424242",
    "sizes 4100 4200 4242 4242 4242 4242 4300 4400 4500",
    "password = self.cleaned_data.get('password')",
    "token = tokens.make_token(user)",
    "login(user=user, password=password)",
    "save({ password: hashedPassword })",
    "connect(password=given, api_key=None)",
    'options["token"] = entries[0]',
    'given = input("Password: ") or default("x")',
    "    password: string\n    api_key: Optional[str]\n    secret: SecretStr",
    "DB_PASSWORD=${DB_PASSWORD} API_KEY=$OTHER_KEY --password <password>",
    "DB_PASSWORD=\nDB_HOST=localhost",
    "Use the --password option, or --no-password instead.\n  --token TOKEN",
    "parser.add_argument('--password', '-p')",
    "The password is incorrect. Password: required",
    "password: 请输入至少8位字符",
    "Authorization: Token based access, for bearer instruments.",
    "max_tokens=100000 next_page_token=a81b2c3d",
    "+@pytest.mark.slow\n@@ -1,2 +1,2 @@ 100%40 lodash@4.17.21",
]


@pytest.mark.parametrize(("secret", "replaced"), SECRETS)
def test_the_secret_goes_and_its_surroundings_stay(secret, replaced):
    redact = redactor()
    for before, after in SURROUNDINGS + AROUND_SHAPES * ((secret, replaced) not in NAMED):
        text, wanted = before + secret + after, before + replaced + after
        assert redact.text(text) == wanted
        assert redact.text(wanted) == wanted
        nested = json.dumps([json.dumps({"said": text})])
        assert json.loads(json.loads(redact.value(nested))[0]) == {"said": wanted}


@pytest.mark.parametrize(("number", "replaced"), CARDS)
def test_a_card_among_other_numbers(number, replaced):
    redact = redactor()
    dates = [f" {month:02}/{year}" for month in range(1, 13) for year in (29, 2031)]
    codes = [f" {code}" for code in (*range(730, 740), *range(1230, 1240))]
    for before, after in itertools.product(
        ("", "2 ", "No.", "order 81734 "), (*dates, *codes, " 09 29 737", " 0929 737", "-09/29", "|09|29")
    ):
        assert redact.text(before + number + after) == before + replaced + after
    assert redact.text(f"{number} {number}") == f"{replaced} {replaced}"


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("写给 李明@例子.公司。", f"写给 {address('李明@例子.公司')}。"),
        ("写给kim@例子.com吧", f"写给{address('kim@例子.com')}吧"),
        ("kim@example.com.谢谢", f"{address('kim@example.com')}.谢谢"),
        (
            "http://example.com:8080或者kim@example.com",
            f"http://example.com:8080或者{address('kim@example.com')}",
        ),
        named("db:\n  password: {}\n  host: localhost", "supersecret"),
        named("password={} ok", "芝麻开门2026"),
    ],
)
def test_where_a_value_ends(text, wanted):
    assert redactor().text(text) == wanted


def test_the_argument_after_a_secret_option():
    given = ["login", "--password", "swordfish", "--token", "--verbose", "now"]
    wanted = [*given[:2], f"[secret:{mark('swordfish')}]", *given[3:]]
    assert redactor().value(given) == redactor().value(wanted) == wanted


@pytest.mark.parametrize("text", ORDINARY)
def test_code_ids_and_prose_stay(text):
    assert redactor().text(text) == text


def jumbles(count):
    """Secrets, halves of them, near misses and escapes, run together."""
    rng = random.Random(1)
    wholes = [secret for secret, _ in SECRETS] + ORDINARY
    joints = [*itertools.chain(*SURROUNDINGS, *AROUND_SHAPES), *"\\/\b\f.-_@=: 7x", "null,", "token"]
    for _ in range(count):
        parts = [rng.choice(joints)]
        for whole in rng.choices(wholes, k=rng.choice((1, 1, 2, 3))):
            cut = rng.randrange(len(whole))
            parts += [rng.choice((whole, whole, whole[:cut], whole[cut:])), rng.choice(joints)]
        yield "".join(parts)


def test_redacting_twice_changes_nothing():
    redact = redactor("said|kim")
    for text in jumbles(1500):
        once = redact.text(text)
        assert redact.text(once) == once


def json_values(count):
    rng = random.Random(2)
    names = [
        "note",
        "type",
        "password",
        "X-Api-Key",
        "privateKey",
        "cvc",
        "token\n",
        "max_tokens",
        "kim@example.com",
    ]
    for text in jumbles(count):
        value = rng.choice((text, text, text, "plain", 7, 4242424242424242, None, ["--secret", "plain"]))
        for _ in range(rng.randrange(4)):
            value = rng.choice(([value], {"note": value}, {"note": value}, {rng.choice(names): value}))
            if rng.random() < 0.6:
                value = json.dumps(value, ensure_ascii=rng.random() < 0.5)
                if rng.random() < 0.2:  # as other encoders write it
                    value = value.replace(*rng.choice((("/", r"\/"), ("@", r"\u0040"), ("k", r"\u006b"))))
        yield {"note": value}


@pytest.mark.parametrize("patterns", [(), ("^plain$", "^7$")])
def test_screens_and_caches_change_no_result(patterns, monkeypatch):
    values = list(json_values(1500))
    quick = list(map(redactor(*patterns).value, values))
    monkeypatch.setattr(
        finders, "FINDERS", [each._replace(screen=lambda *_: True) for each in finders.FINDERS]
    )
    monkeypatch.setattr(Recent, "keep", lambda self, text, result: result)
    thorough = redactor(*patterns)
    for value, result in zip(values, quick, strict=True):
        assert thorough.value(value) == result


def test_the_usual_metadata_is_ruled_out_without_parsing():
    usual = {
        "id": "0a1b2c3d-4242-4242-4242-424242424242",
        "token_usage": {"total_tokens": 1132, "prompt_cache_key": "a"},
        "api_key": None,
        "at": [1780000000000000000, 0.4242424242424242, "2026-03-01T12:30:45Z", "https://example.com/a"],
    }
    assert not finders.may_hold_secret(json.dumps([json.dumps(usual)]))


@pytest.mark.slow
def test_memory_does_not_grow_with_what_was_seen():
    redact = redactor()
    tracemalloc.start()
    try:
        for number in range(400):
            redact.value({f"{number} {'name ' * 2000}": f"{number} {'text ' * 10_000}"})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6 * 2**20


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    ["a", "a.", "a@", "%40", "4", "4243 ", " ", "\\", "中", "\x1b[0m", "eyJ-", "sk-", "://a:", "token=self."],
)
def test_a_long_repetition_is_got_through(unit):
    """A quadratic pattern would take many minutes over one of these."""
    start = "Bearer Basic Authorization password://@a. eyJ "
    text = start + unit * (200_000 // len(unit))
    assert redactor().text(f"{text} kim@example.com").endswith(address("kim@example.com"))
