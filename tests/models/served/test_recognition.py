"""A served model is known by what it does, and ordinary variation makes no other."""

from random import Random

import pytest
from commands import pagella
from standin import is_probe, listing, text_of, written


@pytest.fixture
def asked(exam):
    """How many items a run puts to the server."""

    def asked(server, query=""):
        server.bodies.clear()
        url = server.url + query
        options = ["--method", "written", "--max-tokens", 200, "--endpoint", url]
        assert pagella(*exam, "-m", "tiny", *options).status == 0
        return len(server.asked)

    return asked


def saying(words, **fields):
    return lambda body: written(body, f"{words} {len(text_of(body))}") | fields


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (saying("prima"), saying("dopo")),
        (saying("prima", model="tiny-2025"), saying("prima", model="tiny-2026")),
        (lambda body: listing(body, {"B": 0.5}), lambda body: listing(body, {"B": 0.6})),
    ],
)
def test_other_replies_are_another_model_and_the_first_is_known_again(serve, asked, before, after):
    server, counts = serve(None), []
    for server.script in before, before, after, after, before:
        counts.append(asked(server))
    assert counts == [12, 0, 12, 0, 0]


def test_the_later_weights_count_and_have_a_signature_of_their_own(serve, asked, tmp_path):
    asked(server := serve(lambda body: written(body, "A")))
    server.script = lambda body: written(body, "B")
    asked(server)
    rows = [
        row for row in pagella("show", tmp_path / "run", "--json").json["scores"] if row["headline"]
    ]
    assert [(row["value"], row["superseded"]) for row in rows] == [(4 / 12, False), (8 / 12, True)]
    assert rows[0]["signature"] != rows[1]["signature"]


def test_another_root_or_deployment_is_another_model_and_another_key_is_not(serve, asked):
    server = serve(saying("uguale"))
    server.pages["/v1/models"] = {"data": [{"id": "tiny", "root": "/ckpt/100", "created": 1}]}
    assert asked(server, "?deployment=uno&key=vecchia-chiave") == 12
    server.pages["/v1/models"]["data"][0]["created"] = 2
    assert asked(server, "?deployment=uno&key=nuova-chiave") == 0
    assert asked(server, "?deployment=due") == 12
    server.pages["/v1/models"]["data"][0]["root"] = "/ckpt/200"
    assert asked(server, "?deployment=due") == 12


@pytest.mark.parametrize(("share", "variants"), [(0.3, 2), (0.3, 1000), (1, 1000)])
def test_a_hosted_apis_variation_does_not_start_a_run_over(serve, asked, share, variants):
    random = Random(0)

    def script(body):
        varies = is_probe(body) and random.random() < share
        return listing(body, {f"B{random.randrange(variants) * varies}": random.uniform(0.4, 0.6)})

    server = serve(script)
    assert [asked(server) for _ in range(8)] == [12] + [0] * 7


def test_a_run_that_never_probed_its_model_keeps_its_answers(serve, asked, tmp_path, monkeypatch):
    server = serve(saying("prima"))
    with monkeypatch.context() as earlier:
        earlier.setattr("pagella.models.served.Endpoint.recognise", lambda *_, keep: None)
        assert asked(server) == 12
    assert asked(server) == 0
    server.script = saying("dopo")
    assert asked(server) == 12


def test_probes_that_get_no_answer_are_no_other_model(serve, asked):
    asked(server := serve(saying("prima")))
    server.script = lambda body: written(body, "Erro", "insufficient_system_resource")
    assert asked(server) == 0


def test_a_model_that_hides_its_thought_is_probed_with_room_for_it(serve, asked):
    def thinking(words):
        return lambda b: saying(words)(b) if b["max_tokens"] > 100 else written(b, None, "length")

    asked(server := serve(thinking("prima")))
    server.script = thinking("dopo")
    assert asked(server) == 12
