"""Secrets as they stand in settings, commands, tables and sentences, and the text that only looks like them."""

import json
import random

import pytest
from privacy.test_redaction import SURROUNDINGS, mark, redactor

from tracekit.privacy import finders

PASSWORD, KEY = "Wint3rGarden", "7c1d09e4b6a2f8350d9e1c7b4a6f2e80"
PASSWORDS = [
    "DB_PASS={}",
    "MYSQL_PWD={}",
    "DB_PASSWORD_PROD={}",
    "'password2': '{}'",
    "Server=db;Uid=sa;Pwd={};",
    "{{'pass': '{}'}}",
    "mysql -u root -p{} shop",
    "curl -s -u admin:{} https://example.com",
    "curl https://example.com \\\n  --user 'admin:{}'",
    "sshpass -p '{}' ssh host",
    "docker login -u kim -p {}",
    "redis-cli -h cache -a {} ping",
    "CREATE USER kim WITH PASSWORD '{}';",
    "ALTER USER kim IDENTIFIED BY '{}';",
    "- name: DB_PASSWORD\n  value: {}",
    "<password>{}</password>",
    "**Password:** `{}`",
    "| password | {} |",
    "machine host login kim password {}",
    "The password for kim is {}.",
    "Your password has been reset to {}.",
    "My password is {}.",
    'password: str = "{}"',
    "define('DB_PASSWORD', '{}')",
    "user%3Dkim%26password%3D{}%26n%3D1",
    "我的密码是{}请重置",
    "パスワード：{}",
    "비밀번호는 {}",
    "Пароль: {}",
    "Passwort: {}",
    "contraseña: {}",
    "mot de passe : {}",
]
KEYS = [
    "ENCRYPTION_KEY={}",
    "SECRET_KEY_BASE={}",
    "MAPS_KEY={}",
    "AccountName=a;AccountKey={};Suffix=b",
    "Subscription-Key: {}",
    "My API key is {}.",
    "ENV API_KEY {}",
    "aws configure set aws_secret_access_key {}",
    '<add key="ApiKey" value="{}"/>',
    "https://example.com/?q=1&key={}&n=2",
    "https://example.com/a?X-Amz-Signature={}",
    "Cookie: theme=dark; session={}; lang=en",
]
CASES = [
    *((each, PASSWORD, "secret") for each in PASSWORDS),
    *((each, KEY, "secret") for each in KEYS),
    ("postgres://app:{}@db/shop", "p@ssw0rd", "secret"),
    ("https://hooks.slack.com/services/T01/B02/{}", KEY, "key"),
    ("https://discord.com/api/webhooks/12/{}", KEY, "key"),
    ("https://api.telegram.org/bot12:{}/getMe", KEY, "key"),
    ("{}", f"whsec_{KEY}", "key"),
]
ORDINARY = [
    "The password is case-sensitive. The token is single-use.",
    "The password is stored as SHA256digest, and the password for kim is unchanged.",
    "| password | VARCHAR(255) |\n| token | utf8mb4 |",
    "name,password\nkim2024,",
    "密码必须至少包含8个字符。请重置密码，订单号A12345678",
    "client = OpenAI(api_key=OPENAI_API_KEY)",
    "login(user=user, password=db_password)",
    "self.api_key = api_key",
    "api_key = settings.OPENAI_API_KEY",
    "const password = process.env.DB_PASSWORD;",
    "token = tokens[0]",
    "token = b64encode(pair)",
    "password=$db_pass PASSWORD=********",
    "eos_token='<|endoftext|>' max_token=100000",
    "PWD=/home/kim/shop2 pass=12 fail=0 boarding_pass=BP123456",
    "--- PASS: TestLogin2 (0.01s)",
    f"CACHE_KEY={KEY} idempotency_key={KEY} ?key=uploads/2026/a1.pdf",
    f"the token 0x{KEY}",
    "Prior authorization: PA-2026-0012",
    "mkdir -p out && docker run -u 1000:1000 -p 8080:80 mysql",
    "mysql -u root -p shop; curl -u $USER:$PASS https://example.com",
    "git clone git@github.com:acme/shop.git logo@2x.png getty@tty1.service",
    "pk_order_items_2026_archive pk_CustomerOrderDetails npm_config_registry_override_url",
    "hf_hub_download_with_retries xai-grok-4-fast-reasoning Basic ConfigurationGuide",
    json.dumps({"nextPageToken": "CAoQAA12", "NextToken": "CAoQAA12"}),
]


@pytest.mark.parametrize(("template", "secret", "kind"), CASES)
def test_the_secret_goes_and_the_rest_stays(template, secret, kind):
    redact = redactor()
    for before, after in SURROUNDINGS:
        after = f" {after}" if template.endswith(".") else after
        text, wanted = (
            before + template.format(each) + after for each in (secret, f"[{kind}:{mark(secret)}]")
        )
        assert redact.text(text) == redact.text(wanted) == wanted
        nested = json.dumps([json.dumps({"said": text})])
        assert json.loads(json.loads(redact.value(nested))[0]) == {"said": wanted}


@pytest.mark.parametrize(
    "name", ["accessKey", "api key", "db_pass", "password_confirmation", "密码", "contraseña"]
)
def test_a_name_in_json(name):
    assert PASSWORD not in redactor().value(json.dumps({name: PASSWORD}))


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("HOST=db\nDB_PASSWORD={}\nPORT=1", "ab&cd9Z)ef"),
        ("db:\n  password: {}\n", "p@ss;w0rd,x"),
        ("password={}&remember=1", "hunter22"),
        ("DB_PASSWORD={}", "my_password"),
        ("password = {}", "my_secret_password"),
        ("jwt.secret={}", "our.own-1.secret"),
        ("(user: kim, password: {})", "top_secret"),
        ("my password is {}", "plum-kettle-river"),
    ],
)
def test_a_password_may_look_like_code_or_hold_punctuation(template, secret):
    assert redactor().text(template.format(secret)) == template.format(f"[secret:{mark(secret)}]")


@pytest.mark.parametrize("text", ORDINARY)
def test_code_ids_and_prose_stay(text):
    assert redactor().value(text) == text


def test_screens_change_no_result_and_nor_does_a_second_pass(monkeypatch):
    rng = random.Random(3)
    wholes = [template.format(secret) for template, secret, _ in CASES] + ORDINARY
    joints = [each for pair in SURROUNDINGS for each in pair] + list("\\/.-_@=: '\"")
    texts = [
        "".join(each[rng.choice((0, 0, 5)) :] + rng.choice(joints) for each in rng.choices(wholes, k=2))
        for _ in range(1000)
    ]
    values = [*texts, *(json.dumps([json.dumps([each])]) for each in texts)]
    quick = list(map(redactor().value, values))
    assert list(map(redactor().value, quick)) == quick
    unscreened = [each._replace(screen=lambda *_: True) for each in finders.FINDERS]
    monkeypatch.setattr(finders, "FINDERS", unscreened)
    for value, result in zip(values, quick, strict=True):
        assert redactor().value(value) == result


@pytest.mark.parametrize(
    "unit", ["curl ", "密码是", "password ", "cookie:a; ", "pwd=a.", "password=a,", "pk_a_"]
)
def test_a_long_repetition_is_got_through(unit):
    """A quadratic pattern would take many minutes over one of these."""
    assert PASSWORD not in redactor().text(unit * (100_000 // len(unit)) + f" -x\nDB_PASS={PASSWORD}")


@pytest.mark.parametrize(("name", "value"), [("name", "value"), ("Key", "Value")])
def test_a_value_whose_name_is_in_another_field(name, value):
    pairs = [{name: "DB_PASSWORD", value: PASSWORD}, {name: "MODE", value: "fast"}]
    secret, plain = json.loads(redactor().value(json.dumps({"env": pairs})))["env"]
    assert secret == {name: "DB_PASSWORD", value: f"[secret:{mark(PASSWORD)}]"}
    assert plain == pairs[1]
