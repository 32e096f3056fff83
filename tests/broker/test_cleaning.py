"""Masks, stack traces and HTML: what goes, and what must stay."""

import json
import subprocess
import sys

import pytest

from broker.results.html import page_text
from broker.results.masking import MASK, Masker, configured_secrets
from broker.results.stacks import REMOVED, without_stacks
from broker.upstream.settings import ServerSettings
from tests.support.world import ROOT

# Put together here, so that no scanner takes this file for a leak.
BODY = "a1B2c3D4e5" * 10
KEY_LINE = "-----{} RSA PRIVATE KEY-----"
TOKENS = [
    *(prefix + BODY[:36] for prefix in ("ghp_", "github_pat_", "glpat-", "sk_live_", "rk_test_", "sk-", "npm_")),
    *(prefix + BODY for prefix in ("sk-ant-api03-", "sk-proj-", "pypi-AgE", "xoxb-1234-", "xapp-1-", "ya29.")),
    "AKIA" + "A1" * 8,
    "AIza" + BODY[:35],
    "hf_" + "aB" * 17,
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
    "\n".join([KEY_LINE.format("BEGIN"), BODY, BODY[:7], KEY_LINE.format("END")]),
]


@pytest.mark.parametrize("token", TOKENS, ids=lambda token: token[:8])
def test_a_token_is_masked_by_its_shape(token):
    assert Masker().text(f'key="{token}" next') == f'key="{MASK}" next'
    assert json.loads(Masker().text(json.dumps(f"first\n{token}"))) == f"first\n{MASK}"


@pytest.mark.parametrize(
    "text",
    [
        "task-0123456789abcdefghijklmnop and risk-admin-dashboard-for-the-whole-team",
        "def network_test_connectionTimeoutRetries(): task_live_migrationcontroller()",
        "SLACK_BOT_TOKEN=xoxb-your-bot-token-here",
        f"The file starts with {KEY_LINE.format('BEGIN')} and goes on for some lines. Keep it safe.",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b, id 123e4567-e89b-12d3-a456-426614174000",
        "ASIAPACIFICREGIONALS password: see the token of the week, 世界",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Masker().text(text) == text


@pytest.mark.parametrize(
    ("server", "secret"),
    [
        ({"env": {"SHOP_TOKEN": "hunter22"}}, "hunter22"),
        ({"env": {"AWS_SECRET_ACCESS_KEY": "/" + BODY[:39]}}, "/" + BODY[:39]),
        ({"env": {"DB_PASSWORD": "-hunter22"}}, "-hunter22"),
        ({"env": {"DB_PASSWORD": "~hunter22"}}, "~hunter22"),
        ({"env": {"DATABASE_URL": "postgresql://ana:hunter%4022@db.invalid/shop"}}, "hunter@22"),
        ({"env": {"CONNECTION": "Server=db;Password=hunter22;Database=shop"}}, "hunter22"),
        ({"env": {"HEADERS": '{"Authorization": "Bearer hunter22"}'}}, "hunter22"),
        ({"env": {"CONNECTION": "Server=db;Uid=ana;Pwd=hunter22;"}}, "hunter22"),
        ({"env": {"API_KEY_2": "hunter22"}}, "hunter22"),
        ({"env": {"DSN": f"https://{BODY[:32]}@errors.invalid/1"}}, BODY[:32]),
        ({"args": ["--config", '{"region": "eu", "apiKey": "hunter22"}']}, "hunter22"),
        ({"args": ["--api-key", "hunter22"]}, "hunter22"),
        ({"args": ["--db=postgresql://ana:hunter22@db.invalid/shop"]}, "hunter22"),
        ({"args": ["--header", "Authorization: Bearer hunter22"]}, "hunter22"),
        ({"args": ["--header", "X-Api-Key:hunter22"]}, "hunter22"),
        ({"url": "https://shop.invalid/mcp?api_key=hunter22"}, "hunter22"),
        ({"url": "https://shop.invalid/mcp", "headers": {"Authorization": "Bearer hunter22"}}, "hunter22"),
    ],
)
def test_a_secret_is_found_in_the_config(server, secret):
    settings = ServerSettings.model_validate(server if "url" in server else {"command": "shop"} | server)
    assert Masker(configured_secrets([settings])).text(f"it is {secret}.") == f"it is {MASK}."


def test_ordinary_settings_are_no_secrets():
    env = {"MAX_TOKENS": "100000", "TOKENIZER": "cl100k_base", "TOKEN_URL": "https://id.invalid/token"}
    env |= {"CREDENTIALS": "/home/ana/.config/key.json", "KEYBOARD": "dvorak", "AUTH": "enabled", "MODE": "production"}
    env |= {"TOKEN_FILE": "token.json", "CONFIG": '{"region": "europe"}', "REPO": "https://ana-b-c@git.invalid/a"}
    args = ["--no-auth", "server.py", "--verbose", "--max-tokens", "200000", "@scope/secret-server:latest"]
    assert configured_secrets([ServerSettings.model_validate({"command": "shop", "env": env, "args": args})]) == set()


def test_a_secret_is_masked_as_json_and_urls_spell_it():
    masker = Masker(['pa"ss wörd'])
    assert masker.text('pa"ss wörd pa\\"ss w\\u00f6rd pa\\"ss wörd pa%22ss%20w%C3%B6rd') == " ".join([MASK] * 4)


@pytest.mark.parametrize("others", [0, 200])
def test_one_secret_does_not_spoil_the_mask_of_another(others):
    masker = Masker(["a-long-secret-of-ours", "a-long", "Toolkeeper", *(f"other-{n}" for n in range(others))])
    assert masker.text("a-long-secret-of-ours, a-long, a-lone") == f"{MASK}, {MASK}, a-lone"


@pytest.mark.parametrize("value", ["4111", 'a "b"', 4111, 1e21, True, ["4111"], {"number": 4111}])
def test_a_sensitive_field_is_masked_in_json_at_any_depth(value):
    masker, row, masked = Masker().for_call(["card"]), {"card": value, "id": 1}, {"card": MASK, "id": 1}
    assert masker.value([row]) == [masked]
    assert json.loads(masker.text(json.dumps([row]))) == [masked]
    assert json.loads(json.loads(masker.text(json.dumps({"body": json.dumps(row)})))["body"]) == masked


@pytest.mark.parametrize(
    "form",
    [
        'Got {"card": "%s", "id": 1}',
        "{'card': '%s', 'id': 1}",
        "id: 1\r\n- card: %s\r\n",
        "card=%s\ndiscard=1",
        '{\n "card": "%s",\n "sum": 1.10\n}',
    ],
)
def test_a_sensitive_field_is_masked_as_servers_print_it(form):
    assert Masker().for_call(["card"]).text(form % "41 11") == form % MASK


def test_a_sensitive_value_in_one_block_is_masked_in_the_others():
    blocks = [{"type": "text", "text": text} for text in ("Charged 41111111.", '{"card": "41111111"}')]
    result = {"content": blocks, "structuredContent": {"ok": True}}
    assert "4111" not in str(Masker().for_call(["card"]).for_result(result).value(result))


STACKS = {
    "python": 'Traceback (most recent call last):\n  File "/srv/app.py", line 3, in f\n    srv\n    ^\nKeyError: BOOM',
    "node": "Error: BOOM\n    at f (/srv/app.js:3:9)\n    at async /srv/b.js:1:1\n    at srv.map (<anonymous>)",
    "coloured": "Error: BOOM\n    at f (/srv/app.js:3:9)\n\x1b[90m    at srv (node:internal/main:1:1)\x1b[39m",
    "java": "java.io.IOException: BOOM\n\tat srv.App.f(App.java:3)\n\tat srv.B.g(Native Method)\n\t... 3 more",
    "dotnet": "System.Exception: BOOM\r\n   at srv.App.F() in C:\\srv\\App.cs:line 3\r\n   at srv.App.Main()\r\n",
    "go": "panic: BOOM\n\ngoroutine 1 [running]:\nsrv.f()\n\t/srv/main.go:3 +0x1d\nsrv.main()\n\t/srv/main.go:9 +0x2",
    "ruby": "BOOM (RuntimeError)\n\tfrom /srv/app.rb:3:in `f'\n\tfrom /srv/app.rb:9:in '<main>'",
    "php": "Exception: BOOM\nStack trace:\n#0 /srv/app.php(3): f()\n#1 {main}",
    "rust": "BOOM\nstack backtrace:\n   0: srv::f\n             at /srv/main.rs:3:5\n   1: srv::main",
}


@pytest.mark.parametrize("language", STACKS)
def test_a_stack_trace_goes_and_its_message_stays(language):
    bare = without_stacks(STACKS[language])
    assert ("BOOM" in bare, "srv" in bare, bare.count(REMOVED)) == (True, False, 1)


@pytest.mark.parametrize("language", ["python", "node", "java", "dotnet"])
@pytest.mark.parametrize("quoted", [json.dumps, repr])
def test_a_stack_trace_goes_from_a_quoted_string(language, quoted):
    bare = without_stacks("The API answered " + quoted({"stack": STACKS[language], "status": 500}))
    assert ("BOOM" in bare, "srv" in bare, bare.endswith("500}")) == (True, False, True)


def test_an_error_in_words_is_no_stack_trace():
    text = "Invalid order:\n  at least one (1) item is needed\n  at 10:30 it closed\n"
    text += "#1 priority is the address\nFile a ticket, line 2 is busy"
    assert without_stacks(text) == text


@pytest.mark.parametrize(
    ("page", "text"),
    [
        (
            "<h1>Tea &amp; cake</h1><script>if (a<b) go('</p>')</script><style>p{}</style><p>Two\n  cups",
            "Tea & cake\nTwo cups",
        ),
        ('<p>Seen<!-- not --></p><div style="display: none"><div>not</div>not</div>too', "Seen\ntoo"),
        ("<ul><li hidden>not<li>one<li hidden>not</ul>two", "one\ntwo"),
        (
            '<a href="https://example.invalid/a">Go</a> <a href="javascript:go()">on</a>',
            "Go (https://example.invalid/a) on",
        ),
        ("<pre>a\n  b</pre><table><tr><td>1<td>2</table>", "a\n  b\n1 2"),
        ("<![if IE]><p>old<![endif]><![x[ ]]> R&D", "old R&D"),
        ("<p>Cut</p><script>never closed", "Cut"),
        ("Ana <ana@example.invalid>\nList<String> a;\n1 < 2", "Ana <ana@example.invalid>\nList<String> a;\n1 < 2"),
    ],
)
def test_a_page_becomes_the_text_that_a_person_sees(page, text):
    assert page_text(page).replace("\n ", "\n") == text.replace("\n ", "\n")


AWKWARD = r"""
import json
from broker.results.html import page_text
from broker.results.masking import Masker
from broker.results.stacks import without_stacks

masker = Masker(["hunter22"], ["card"])
units = ("eyJ", "sk-", "-----BEGIN PRIVATE KEY-----", '"card":"\\', "  at ", " ", "a.", "<a ", "<!--", "</", "<b>")
for unit in (*units, "\\n  at ", "'card':'\\", "- \ncard"):
    text = "<p>.eyJ</p>\n" + unit * (300_000 // len(unit))
    masker.text(text), without_stacks(text), page_text(text)
rows = [{"card": f"4111-{number:08}", "note": f"paid by 4111-{number:08}"} for number in range(20_000)]
result = {"content": [{"type": "text", "text": json.dumps(rows)}]}
assert "4111" not in json.dumps(masker.for_result(result).value(result))
"""


def test_awkward_text_is_cleaned_in_linear_time():
    """It takes about a second. In quadratic time it takes many minutes."""
    subprocess.run([sys.executable, "-c", AWKWARD], cwd=ROOT, check=True, timeout=60)
