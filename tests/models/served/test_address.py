import traceback
from base64 import b64encode
from urllib.parse import quote

import pytest
from commands import pagella
from hypothesis import given
from hypothesis import strategies as st
from standin import Fault, written

import pagella as api
from pagella.models.opening import open_model
from pagella.models.served.address import find_credentials, parse_address

KEY = "sk-4f9Qx7Lm2Zr8Tb6Vn1Hc"


@pytest.mark.parametrize(
    "url",
    [
        "http://localhost:8000",
        "http://localhost:8000/v1/",
        " HTTP://LocalHost:8000/v1 ",
        "http://localhost:8000/v1/chat/completions",
        "http://anna:segreto@localhost:8000/v1?key=segreto",
    ],
)
def test_spellings_of_one_address_are_one_model(url):
    assert parse_address(url).url == "http://localhost:8000/v1"


def test_a_served_model_is_known_by_its_name_and_address(serve):
    server = serve(None)
    server.pages["/v1/models"] = {"data": [{"id": "org/Tiny", "owned_by": "vllm"}]}
    assert open_model("org/Tiny", {"endpoint": server.url}).identity == {
        "name": "org/Tiny",
        "label": "Tiny",
        "origin": f"org/Tiny at {server.url}",
        "endpoint": server.url,
        "replies": 2,
    }


@pytest.mark.parametrize(
    "url",
    [
        "localhost:8000",
        "ftp://localhost",
        "http://",
        "http://localhost:segreto",
        "http://[::1",
        "http://local host",
        "http://anna:12/segreto@localhost",
        "http://anna:12?segreto@localhost",
        "http://anna:12#segreto@localhost",
    ],
)
def test_a_malformed_address_is_refused_and_not_repeated(url):
    with pytest.raises(api.InputError, match="--endpoint is not a URL") as refusal:
        parse_address(url)
    assert "segreto" not in str(refusal.value)


@given(st.text(st.characters(codec="utf-8"), max_size=20))
def test_any_encoded_password_stays_out_of_the_stored_address(password):
    address = parse_address(f"http://anna:{quote(password, safe='')}@localhost/v1")
    assert (address.url, address.login) == ("http://localhost/v1", f"anna:{password}")


@pytest.mark.parametrize(
    ("url", "gets_it"),
    [
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://127.0.0.1:8000", False),
        ("http://[::1]:8000", False),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://models.example/v1", False),
    ],
)
def test_which_hosts_would_get_openais_key(monkeypatch, url, gets_it):
    """Addresses are only parsed here: nothing is sent."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    expected = f"Bearer {KEY}" if gets_it else ""
    assert find_credentials(parse_address(url)).authorization == expected
    monkeypatch.setenv("PAGELLA_API_KEY", "own-key\n")
    assert find_credentials(parse_address(url)).authorization == "Bearer own-key"


def test_the_library_adds_no_credentials_of_its_own(serve, exam, monkeypatch):
    for variable in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(variable, KEY)
    server = serve(lambda body: written(body, "B"))
    # The stand-in plays a third party's server.
    monkeypatch.setattr("pagella.models.served.address.Address.is_loopback", False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert pagella(*exam, "-m", "tiny", "--method", "written", "--endpoint", server.url).status == 0
    assert not any(KEY in str(request.headers) for request in server.requests)
    assert "Authorization" not in server.requests[-1].headers


@pytest.mark.parametrize("source", ["environment", "login", "query"])
def test_a_secret_is_sent_and_never_stored_or_printed(serve, exam, tmp_path, monkeypatch, source):
    echo = f"Bad key '{KEY}', {KEY[:12]}... or {KEY[:5]}*****{KEY[-4:]}."
    server = serve(lambda _: Fault(401, echo))
    url = {
        "login": server.url.replace("//", f"//anna:{KEY}@"),
        "query": f"{server.url}?key={KEY}",
    }.get(source, server.url)
    if source == "environment":
        monkeypatch.setenv("PAGELLA_API_KEY", KEY)
    command = [*exam, "-m", "tiny", "--method", "written", "--endpoint", url]
    refused = pagella(*command)
    with pytest.raises(api.PagellaError) as failure:
        pagella(*command, "--debug")
    server.script = lambda body: written(body, "B")
    finished = pagella(*command)

    sent = server.requests[-1]
    basic = b64encode(f"anna:{KEY}".encode()).decode()
    expected = {"environment": f"Bearer {KEY}", "login": f"Basic {basic}"}
    assert sent.headers["Authorization"] == expected.get(source)
    assert sent.path.endswith(f"?key={KEY}") == (source == "query")
    assert (refused.status, finished.status) == (1, 0)
    assert "Bad key" in refused.err
    files = [path.read_text() for path in (tmp_path / "run").rglob("*") if path.is_file()]
    shown = [refused.err, finished.out, finished.err, *traceback.format_exception(failure.value)]
    for part in (KEY[:5], KEY[-4:], basic):
        assert not any(part in text for text in [*files, *shown])


def test_a_placeholder_key_leaves_the_servers_words_whole(monkeypatch):
    monkeypatch.setenv("PAGELLA_API_KEY", "x")
    credentials = find_credentials(parse_address("http://127.0.0.1"))
    assert credentials.hide("Key 'x': use max_tokens") == "Key '[hidden]': use max_tokens"


def test_a_key_that_cannot_be_a_header_is_refused_unseen(monkeypatch):
    monkeypatch.setenv("PAGELLA_API_KEY", "segreto\nsu due righe")
    with pytest.raises(api.InputError, match="PAGELLA_API_KEY holds") as refusal:
        find_credentials(parse_address("http://127.0.0.1"))
    assert "segreto" not in str(refusal.value)


@pytest.mark.parametrize(
    "option",
    [("--dtype", "float32"), ("--device", "cpu"), ("--workers", 2), ("--max-length", 99)],
)
def test_options_of_a_local_model_are_refused(serve, exam, option):
    finished = pagella(*exam, "-m", "tiny", "--endpoint", serve(None).url, *option)
    assert finished.status == 2
    assert f"{option[0]} has no effect with --endpoint" in finished.err


def test_a_revision_is_the_users_tag_for_new_weights(serve, tmp_path, exam, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server = serve(lambda body: written(body, "B"))
    options = {"data": exam[3], "method": "written", "endpoint": server.url}
    runs = [api.run("exam", "tiny", revision=tag, **options) for tag in ("a", "step-2000", "a")]
    assert [results.runs[0].name for results in runs] == ["tiny@a", "tiny@step-2000", "tiny@a"]
    assert [body["model"] for body in server.asked] == ["tiny"] * 24
    assert "model:tiny@step-2000|" in runs[1].to_dict()["scores"][0]["signature"]


def test_a_study_files_endpoint_gets_only_the_key_named_after_its_host(
    serve, exam, tmp_path, monkeypatch
):
    server = serve(lambda body: written(body, "B"))
    (study := tmp_path / "study.toml").write_text(
        f'models = [{{ model = "tiny", endpoint = "{server.url}" }}]\n'
        'tasks = ["exam"]\ndata = "esame.csv"\nmethod = "written"\n'
    )

    def keys(*options):
        server.requests.clear()
        assert pagella("study", study, "--dry-run", *options).status == 0
        sent = (request.headers for request in server.requests)
        return {headers["Authorization"] for headers in sent} | {
            server.requests[-1].headers["X-Key"]
        }

    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    monkeypatch.setenv("PAGELLA_API_KEY", "typed")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: segreto")
    assert keys() == {None}
    monkeypatch.delenv("OPENAI_CUSTOM_HEADERS")
    assert keys("--endpoint", server.url) == {"Bearer typed", None}
    monkeypatch.setenv("PAGELLA_API_KEY_127_0_0_1", "for-this-host")
    assert keys() == keys("--endpoint", server.url) == {"Bearer for-this-host", None}
