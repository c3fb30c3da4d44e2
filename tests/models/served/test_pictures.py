import base64
import io

import pytest
from PIL import Image
from standin import Fault, written

from pagella import InputError, run
from pagella.benchmarks.own.figures import draw_exam
from pagella.models.served.ollama import _translate_turn


def parts_of(body):
    content = body["messages"][-1]["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def counting_script(tokens_a_picture):
    def script(body):
        types = [part["type"] for part in parts_of(body)]
        reply = written({"messages": [{"content": "x" * 3000}]}, "Risposta: A")
        reply["usage"]["prompt_tokens"] += tokens_a_picture * types.count("image_url")
        return reply

    return script


@pytest.fixture
def run_exam(tmp_path):
    data = draw_exam(tmp_path / "figure", 1, 2)
    return lambda server, **options: run(
        "exam",
        "tiny",
        endpoint=server.url,
        data=data,
        out=tmp_path / str(server.server_port),
        **options,
    )


def test_a_picture_is_sent_before_its_question_and_is_not_stored_in_the_prompt(
    serve, run_exam, tmp_path
):
    results = run_exam(server := serve(counting_script(64)), method="written")
    picture, question = parts_of(server.bodies[-1])
    header, _, sent = picture["image_url"]["url"].partition(",")
    assert header == "data:image/png;base64" and "figura?" in question["text"]
    drawn = Image.open(tmp_path / "figure/1.png")
    assert Image.open(io.BytesIO(base64.b64decode(sent))).tobytes() == drawn.tobytes()
    assert all("[picture " in prompt and "base64" not in prompt for prompt in results.items.prompt)
    turn = _translate_turn(server.bodies[-1]["messages"][-1])
    assert (turn["content"], turn["images"]) == (question["text"], [sent])  # as Ollama takes it


def test_a_server_that_drops_or_refuses_pictures_is_not_scored(serve, run_exam):
    with pytest.raises(InputError, match=r"ignores pictures.*--skip-pictures"):
        run_exam(serve(counting_script(0)), method="written")
    refusing = lambda body: Fault(400) if parts_of(body)[1:] else counting_script(0)(body)  # noqa: E731
    with pytest.raises(InputError, match=r"takes no picture.*--skip-pictures"):
        run_exam(serve(refusing), method="written")


def test_likelihood_is_refused_before_any_request(serve, run_exam):
    with pytest.raises(InputError, match="--method written"):
        run_exam(serve(counting_script(64)))
