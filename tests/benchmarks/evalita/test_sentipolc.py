import csv
import io
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pagella.core.errors import InputError

HEADER = "idtwitter,subj,opos,oneg,iro,lpos,lneg,top,text"
TEXTS = ['"Che bel film", davvero', 'Il "rapido" è in ritardo', 'Il museo apre alle nove, dice ""']
LABELS = ["1100102", "1011103", "0000000"]


def read_back(dataset):
    return [(text.cells["text"], "".join(text.gold)) for text in dataset.items]


def valid_csv(separator, texts=TEXTS):
    buffer = io.StringIO()
    rows = [[1001 + n, *LABELS[n], text] for n, text in enumerate(texts)]
    csv.writer(buffer, delimiter=separator).writerows(rows)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: f"SENTIPOLC 2016\n\n{HEADER}\n{text}\n,,,\n".replace("\n", "\r\n"),
        lambda text: text.replace('","', '";"'),
        lambda _: f"{HEADER}\n{valid_csv(',')}",
        lambda _: valid_csv(";"),
        lambda _: valid_csv(";", [text.replace('"', '\\"') for text in TEXTS]),
    ],
)
def test_every_form_gives_the_same_tweets(evalita, data, change):
    file = data / "sentipolc/sentipolc16_gold2000_text.csv"
    file.write_text(change(file.read_text()), newline="")
    expected = [(text, labels[:4]) for text, labels in zip(TEXTS, LABELS, strict=True)]
    assert read_back(evalita.read("sentipolc", data)) == expected


def test_a_header_in_another_order_is_obeyed(evalita, write):
    header = "idtwitter,iro,oneg,opos,subj,lpos,lneg,top,text"
    file = write("x.csv", f'{header}\n1001,1,0,0,0,0,0,0,"a \\""b"\n')
    assert evalita.read("sentipolc", file).items[0].gold[3] == "1"


@pytest.mark.parametrize(
    "line", ['"1004","1","0"', '1004,1,0,0,0,0,0,0,"Tronc', '1004,1,0,0,0,0,0,0,"a","b"']
)
def test_a_damaged_line_is_named_and_costs_no_other(evalita, data, line):
    file = data / "sentipolc/sentipolc16_gold2000_text.csv"
    file.write_text(f"{line}\n{file.read_text()}")
    dataset = evalita.read("sentipolc", data)
    assert dataset.size == 3
    assert "(row 1)" in dataset.warnings[0]


@given(st.lists(st.text('aè ,;"\t#', max_size=12), min_size=1), st.sampled_from(["\\", "\\\\"]))
def test_any_tweet_survives_the_organisers_escaping(evalita, write, tweets, escape):
    tweets = ['"a"', *(tweet.strip() for tweet in tweets if tweet.strip())]
    escaped = (tweet.replace('"', escape + '"') for tweet in tweets)
    lines = (f'"1001","1","0","0","1","0","0","2","{tweet}"\n' for tweet in escaped)
    dataset = evalita.read("sentipolc", write("x.csv", "".join(lines)))
    assert read_back(dataset) == [(tweet, "1001") for tweet in tweets]


@given(st.lists(st.sampled_from(['"1001",', '"0",' * 7, '\\"', '"', ",", ";", "\n", "a", HEADER])))
def test_garbage_gives_tweets_or_a_message(evalita, write, parts):
    with suppress(InputError):
        dataset = evalita.read("sentipolc", write("x.csv", "".join(parts)))
        assert all(set(text.gold) <= {"0", "1"} for text in dataset.items)


def test_the_real_files_are_read_whole(evalita, reference):
    folder = reference / "data/evalita/sentipolc"
    tweets = evalita.read("sentipolc", folder).items
    assert len(tweets) == 2000
    assert not any("\\" in tweet.cells["text"] for tweet in tweets)
    training = folder / "sentipolc16_officialdistrib_train.csv"
    with training.open(encoding="utf-8", newline="") as file:
        ids = [row["idtwitter"] for row in csv.DictReader(file)]
    assert [tweet.id for tweet in evalita.read("sentipolc", training).items] == ids
