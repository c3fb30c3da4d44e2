import re
from math import exp
from statistics import correlation


def macro_f1(pairs):
    from sklearn.metrics import f1_score

    return f1_score(*zip(*pairs, strict=True), average="macro")


def expected_rating(row, results):
    weights = [exp(logprob) for logprob, _ in results]
    rating = sum(number * weight for number, weight in enumerate(weights, 1)) / sum(weights)
    return {"pearson": (row["rating"], rating)}


def pearson(pairs):
    return correlation(*zip(*pairs, strict=True))


def between_brackets(row, results):
    pair = row["italian"], results[0].partition("<")[2].partition(">")[0]
    return {"bleu": pair, "chrf": pair}


def words_found(references, predictions):
    wanted, given = ({*re.findall(r"\w+", texts[0].lower())} for texts in (references, predictions))
    return len(wanted & given) / len(wanted)
