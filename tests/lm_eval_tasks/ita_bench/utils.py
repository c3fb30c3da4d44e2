from math import exp


def fill_the_gap(rows):
    def ask(row):
        before, _, after = row["input_translation"].partition("_")
        choices = [f"{option} {after.strip()}" for option in row["choices_translation"]]
        return {"query": f"{before.strip()} ", "choices": choices, "gold": row["label"]}

    return rows.map(ask)


def first_five(rows):
    return rows.select(range(5))


def share_of_the_true(row, results):
    top = max(logprob for logprob, _ in results)
    weights = [exp(logprob - top) for logprob, _ in results]
    return {
        "acc": sum(w for w, true in zip(weights, row["label"], strict=True) if true) / sum(weights)
    }
