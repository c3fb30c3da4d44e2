"""A served model is known by what it does, and ordinary variation makes no other."""

from random import Random

import pytest
from commands import pagella
from standin import is_probe, listing, text_of, written


@pytest.fixture
def count_requests(exam):
    """Run the exam, and count the items that reach the server."""

    def count_requests(server, query=""):
        server.bodies.clear()
        url = server.url + query
        options = ["--method", "written", "--max-tokens", 200, "--endpoint", url]
        assert pagella(*exam, "-m", "tiny", *options).status == 0
        return len(server.asked)

    return count_requests


def replying(words, **fields):
    return lambda body: written(body, f"{words} {len(text_of(body))}") | fields


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (replying("prima"), replying("dopo")),
        (replying("prima", model="tiny-2025"), replying("prima", model="tiny-2026")),
        (lambda body: listing(body, {"B": 0.5}), lambda body: listing(body, {"B": 0.6})),
    ],
)
def test_other_replies_are_another_model_and_the_first_is_known_again(
    serve, count_requests, before, after
):
    server, counts = serve(None), []
    for server.script in before, before, after, after, before:
        counts.append(count_requests(server))
    assert counts == [12, 0, 12, 0, 0]


def test_the_later_weights_count_and_have_a_signature_of_their_own(serve, count_requests, tmp_path):
    count_requests(server := serve(lambda body: written(body, "A")))
    server.script = lambda body: written(body, "B")
    count_requests(server)
    rows = [
        row for row in pagella("show", tmp_path / "run", "--json").json["scores"] if row["headline"]
    ]
    assert [(row["value"], row["superseded"]) for row in rows] == [(4 / 12, False), (8 / 12, True)]
    assert rows[0]["signature"] != rows[1]["signature"]


def test_another_root_or_deployment_is_another_model_and_another_key_is_not(serve, count_requests):
    server = serve(replying("uguale"))
    server.pages["/v1/models"] = {"data": [{"id": "tiny", "root": "/ckpt/100", "created": 1}]}
    assert count_requests(server, "?deployment=uno&key=vecchia-chiave") == 12
    server.pages["/v1/models"]["data"][0]["created"] = 2
    assert count_requests(server, "?deployment=uno&key=nuova-chiave") == 0
    assert count_requests(server, "?deployment=due") == 12
    server.pages["/v1/models"]["data"][0]["root"] = "/ckpt/200"
    assert count_requests(server, "?deployment=due") == 12


@pytest.mark.parametrize(("share", "variants"), [(0.3, 2), (0.3, 1000), (1, 1000)])
def test_a_hosted_apis_variation_does_not_start_a_run_over(serve, count_requests, share, variants):
    random = Random(0)

    def script(body):
        varies = is_probe(body) and random.random() < share
        return listing(body, {f"B{random.randrange(variants) * varies}": random.uniform(0.4, 0.6)})

    server = serve(script)
    assert [count_requests(server) for _ in range(8)] == [12] + [0] * 7


def test_a_run_that_never_probed_its_model_keeps_its_answers(
    serve, count_requests, tmp_path, monkeypatch
):
    server = serve(replying("prima"))
    with monkeypatch.context() as earlier:
        earlier.setattr("pagella.models.served.Endpoint.recognise", lambda *_, keep: None)
        assert count_requests(server) == 12
    assert count_requests(server) == 0
    server.script = replying("dopo")
    assert count_requests(server) == 12


def test_probes_that_get_no_answer_are_no_other_model(serve, count_requests):
    count_requests(server := serve(replying("prima")))
    server.script = lambda body: written(body, "Erro", "insufficient_system_resource")
    assert count_requests(server) == 0


def test_a_model_that_hides_its_thought_is_probed_with_room_for_it(serve, count_requests):
    def thinking(words):
        return lambda b: replying(words)(b) if b["max_tokens"] > 100 else written(b, None, "length")

    count_requests(server := serve(thinking("prima")))
    server.script = thinking("dopo")
    assert count_requests(server) == 12
