from contextlib import ExitStack

import pytest
from standin import StandIn

from pagella.models.opening import open_model


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for variable in ("PAGELLA_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def quick_retries(monkeypatch):
    """The library's own back-off, shortened. Retry-After is not affected."""
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.001)


@pytest.fixture
def serve():
    with ExitStack() as servers:

        def start(script, port=0):
            server = StandIn(script, port)
            servers.callback(server.stop)
            return server

        yield start


@pytest.fixture
def ask():
    def answers(server, *requests, name="tiny", **options):
        model = open_model(name, {"endpoint": server.url} | options)
        try:
            model.prepare()
            outputs = dict(model.answer({str(i): request for i, request in enumerate(requests)}))
        finally:
            model.close()
        return [outputs[str(i)] for i in range(len(requests))]

    return answers


@pytest.fixture
def exam(tmp_path):
    """The arguments that run twelve questions, whose gold is B in every third."""
    rows = [f"Domanda {n}?,sì,no,forse,{'A' if n % 3 else 'B'}" for n in range(1, 13)]
    path = tmp_path / "esame.csv"
    path.write_text("\n".join(["domanda,A,B,C,risposta", *rows]), encoding="utf-8")
    return ["run", "exam", "--data", path, "--out", tmp_path / "run", "--json"]
