"""Import replies, marks or predicted classes that were made elsewhere."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from pagella.core import finish_reasons
from pagella.core.digests import file_digest
from pagella.core.errors import InputError, listing
from pagella.core.options import Options
from pagella.core.requests import Generated, Labelled, Output, Prompt, Request, ScoreRequest
from pagella.core.stages import Records, Stage
from pagella.core.task import Task
from pagella.data.dataset import Dataset
from pagella.data.tables import Row, RowError, Table, class_index, is_table, read_table, unstyled
from pagella.data.tables.lines import read_lines
from pagella.data.text import storable
from pagella.scorers.user import SCORE, marks_to_store
from pagella.task.columns import (
    ID,
    column_roles,
    find_columns,
    has_content,
    holds_classes,
    read_in_layouts,
)
from pagella.task.conversations import as_list
from pagella.task.items import Item, Question, count_turns, render_question, render_turn
from pagella.task.joining import join
from pagella.task.labels import Label, apply_label_options, class_key, labels_of
from pagella.task.layout import PREDICTION_ROLES
from pagella.task.plan import (
    Plan,
    request_name,
    sample_numbers,
    scored_turns,
    turn_name,
    turn_stages,
    written_replies,
)

_LINE = "response_line"  # the column of a plain file, which has one reply a line
_RESPONSE = (
    *("response", "reply", "completion", "generation", "model_output"),
    "response.body.choices[0].message.content",  # the results of OpenAI's batches
    "choices[0].turns",  # MT-Bench's answers
    _LINE,
)
_FINISH_REASON = ("finish_reason", "finishreason", "done_reason", "stop_reason", "stopreason")
_NO_REASON = re.compile(r"|none|null|nan|n/?a|-|\d+|<.*>", re.IGNORECASE)  # or the token that ended
_PREDICTION = ("prediction", "pred", "predicted", "predicted_label", "y_pred", "predizione")
_NUMBER = re.compile(r"([-+]?\d{0,15}[.,]?\d{1,20}(?:[eE][-+]?\d{1,2})?) ?(%)?")
_WORD_MARKS = dict.fromkeys(["true", "vero", "yes", "sì", "si"], 1.0)
_WORD_MARKS |= dict.fromkeys(["false", "falso", "no"], 0.0)

Imported = tuple[Plan, Mapping[str, Output]]


def imported(task: Task, dataset: Dataset[Item], options: Options, path: Path) -> Imported:
    """Return a plan for the items, and the outputs that the file at `path` has for its requests."""
    if len(task.prompts) > 1:
        raise InputError(f"{task.name} has several prompts: say which one with --prompt N.")
    if task.kind == "label":
        if not options.is_written:
            return _import_classes(task, dataset, options, path)
        if not task.prompts[0].labels:
            raise InputError(
                f"To read written replies, {task.name} needs --label NAME=word for each class "
                f"(the data has {listing(_data_classes(task, dataset)) or 'none'})."
            )
    return _import_replies(task, dataset, options, path)


def columns_of_predictions(options: Options) -> dict[str, str]:
    """Parse the --column options that name a column of the predictions."""
    pairs = [pair for pair in options.column if pair.partition("=")[0].strip() in PREDICTION_ROLES]
    return column_roles(pairs, PREDICTION_ROLES)


def with_prompts(plan: Plan, records: Records) -> Iterator[tuple[str, Question, Prompt, Generated]]:
    """Yield the replies for a reader or a judge, each with the prompt that stands for its own."""
    for name, question, _, reply in written_replies(plan, records):
        passage = question.item.cells.get(plan.task.passage, "") if question.item.form else ""
        yield name, question, Prompt(reply.prompt, passage=(0, len(passage))), reply


def _import_replies(task: Task, dataset: Dataset[Item], options: Options, path: Path) -> Imported:
    named_columns = columns_of_predictions(options)
    table = _read_replies_file(path, dataset, named_columns)
    column = find_columns(table, {"response": _RESPONSE}, named_columns).get("response")
    mark = named_columns.get("mark")
    mark = mark and table.require(mark, remedy="check --column mark")
    if not (column or mark):
        raise InputError(table.lacks("response", "pass --column response=NAME"))
    if not column:  # marks alone will do, and then nothing else is scored
        task = task.changed(metrics=())
    [prompt], samples = task.prompts, _split_samples(table, dataset, named_columns.get("sample"))
    options = options.changed(samples=len(samples)) if samples[1:] else options
    rows, items, warnings = {}, {}, list[str]()
    try:
        answers = [*filter(None, [column, mark]), named_columns.get("sample", "sample")]
        for number, sample in enumerate(samples, 1):
            match, warnings = join(task, sample, dataset, answers, "reply")
            for item in dataset.items:
                name = request_name(prompt, item.row, number)
                rows[name], items[name] = match[item.row], item
        reason = column and _finish_reason_column(table, column)
        # A model that only thinks, or is blocked, does leave every reply empty.
        is_empty = column and len(rows) > 1 and not has_content(table, column)
        if is_empty and all(_is_finished(row.text(reason)) for row in table.rows):
            raise InputError(
                f"In {path}, {column} is empty in every row: write the file again, or pass "
                "--column response=NAME."
            )
        replies = {
            turn_name(name, turn): reply
            for name, row in rows.items()
            for turn, reply in enumerate(_read_replies(task, items[name], row, column, reason), 1)
        }
    except RowError as error:
        raise InputError(f"{path} has a reply that cannot be read: {error}.") from None
    plan = _plan(task, dataset, options, column or str(mark), [] if column == _LINE else warnings)
    if mark:
        marks = {
            turn_name(name, turn): {SCORE: _read_mark(row, mark, path)}
            for name, row in rows.items()
            for turn in scored_turns(task, items[name])
        }
        plan = replace(plan, mark=lambda _: marks_to_store(marks))
    return plan, replies


def _read_replies_file(path: Path, dataset: Dataset[Item], named: Mapping[str, str]) -> Table:
    """Read a table of replies or, from a plain file that is none, one reply a line."""
    expected = [*_RESPONSE, *named.values()]
    if named.keys() & {"response", "mark"} or is_table(path):
        return read_table(path, [*expected, "row", *ID])
    with suppress(InputError):
        if (table := read_table(path, [*expected, "row", *ID])).find(*expected):
            return table
    assert dataset.table is not None
    count = len(dataset.table.rows_in_use)
    if len((table := read_lines({_LINE: path}, count)).rows) != count:
        raise InputError(
            f"{path} has {len(table.rows):,} lines, and {dataset.source.name} has {count:,} "
            "items: give one line for each, in the same order, or a table with a column response."
        )
    return table


def _split_samples(table: Table, dataset: Dataset[Item], named: str | None) -> list[Table]:
    """Make a table of each value in the column `sample`, where an item has several replies."""
    assert dataset.table is not None
    column = table.require(named, remedy="check --column sample") if named else table.find("sample")
    by_sample = defaultdict(list)
    for row in table.rows:
        by_sample[None if row.problem else str(row.cell(column))].append(row)
    # Otherwise the column names each item, or is one of the data's own.
    is_repeated = len(by_sample) < len(table.rows) or len(table.rows) > len(dataset.table.rows)
    if not (named or (is_repeated and not dataset.table.find("sample"))):
        return [table]
    renumbered = (
        [replace(r, number=n) for n, r in enumerate(rows, 1)] for rows in by_sample.values()
    )
    return [replace(table, rows=rows) for rows in renumbered]


def _finish_reason_column(table: Table, response: str) -> str | None:
    """Find the finish reason: a column, or a field of one of the objects that hold the reply."""
    steps = response.split(".")
    levels = ["".join(f"{step}." for step in steps[:n]) for n in reversed(range(len(steps)))]
    names = (level + name for name in _FINISH_REASON for level in levels)
    return next((name for name in names if table.find(name) and has_content(table, name)), None)


def _is_finished(reason: str) -> bool:
    return bool(_NO_REASON.fullmatch(reason)) or finish_reasons.is_finished(reason)


def _read_replies(
    task: Task, item: Item, row: Row, column: str | None, reason_column: str | None
) -> Iterator[Generated]:
    """Yield an item's reply, or that to each of its turns."""
    [prompt], reason = task.prompts, row.text(reason_column)
    blocked, turns = finish_reasons.is_blocked(reason), count_turns(prompt, item)
    if not column:
        texts = [""] * turns
    elif turns > 1 or (prompt.turns and isinstance(row.cell(column), list)):
        texts = as_list(row.text_or_json(column), column)
    else:
        texts = [unstyled(row.text(column))]
    if len(texts) != turns or not all(isinstance(text, str) for text in texts):
        raise RowError(f"row {row.number} needs a list of {turns} replies, one for each turn")
    for turn, text in enumerate(map(storable, texts)):
        # The prompt that the other system saw is not known, so the question stands for it.
        if item.form:
            shown = "\n\n".join(filter(None, [item.cells["passage"], item.cells["question"]]))
        elif prompt.turns:
            shown = render_turn(task, prompt, item, texts[:turn]).text
        else:
            shown = render_question(task, prompt, item, True).text
        yield Generated(shown, text, not _is_finished(reason) and not blocked, blocked=blocked)


def _read_mark(row: Row, column: str, path: Path) -> float:
    """Read a number, with a point or a comma, or a word for right or wrong."""
    cell = row.cell(column)
    text = unstyled(cell) if isinstance(cell, str) else ""
    if text.casefold() in _WORD_MARKS:
        return _WORD_MARKS[text.casefold()]
    if not (number := _NUMBER.fullmatch(text.replace("−", "-"))):
        raise InputError(
            f"In row {row.number} of {path}, {column} is {repr(text[:40]) if text else 'empty'}: "
            "give every item a mark, as a number or as true or false."
        )
    return float(number[1].replace(",", ".")) / (100 if number[2] else 1)


def _data_classes(task: Task, dataset: Dataset[Item]) -> list[str]:
    """List the classes of the whole data, since a sample may lack one."""
    assert dataset.table is not None
    column = dataset.columns.get(task.gold[0])
    cells = (row.cell(column) for row in dataset.table.rows_in_use if not row.problem)
    classes = {gold for item in dataset.items for gold in item.gold}
    if len(dataset.items) < dataset.size:
        classes |= {class_key(cell) for cell in cells if cell and isinstance(cell, str)}
    return sorted(classes)


def _plan(
    task: Task,
    dataset: Dataset[Item],
    options: Options,
    column: str,
    warnings: Sequence[str],
) -> Plan:
    role = "response" if options.is_written else "prediction"
    dataset = replace(
        dataset, columns={**dataset.columns, role: column}, warnings=[*dataset.warnings, *warnings]
    )

    def requests(turn: int, _: Records) -> dict[str, Request]:
        """The file's checksum identifies the model, so the column and the item are all there is."""
        prompt = task.prompts[0]
        return {
            turn_name(request_name(prompt, item.row, n), turn): ScoreRequest(
                Prompt(f"{column}: {item.key}"), ()
            )
            for item, n in product(dataset.items, sample_numbers(options))
            if turn <= count_turns(prompt, item)
        }

    names = enumerate(turn_stages(task, dataset.items), 1)
    stages = [Stage(name, "score", partial(requests, turn)) for turn, name in names]
    return Plan(task.changed(version=1), options, dataset, stages)


def _import_classes(task: Task, dataset: Dataset[Item], options: Options, path: Path) -> Imported:
    items = dataset.items
    if not items[0].gold:
        raise InputError("The data has no gold column to score against: pass --column label=NAME.")
    options = options.changed(method="imported")
    if not task.prompts[0].labels:
        numbered = tuple(f"{name}={n}" for n, name in enumerate(_data_classes(task, dataset)))
        options = options.changed(label=numbered)
        task = task.changed(prompts=(apply_label_options(task, task.prompts[0], numbered),))
    labels, form = labels_of(task, task.prompts[0]), task.submission_layout
    bare = tuple(column for column in form.columns if column in (*ID, *task.gold))
    layouts = list(dict.fromkeys([form.columns, *task.layouts, bare]))
    named_columns = columns_of_predictions(options)
    names = [name for role in (*task.gold, "text") for name in task.columns.get(role, (role,))]
    table = read_in_layouts(
        task, [path], [*ID, "row", *names, *_PREDICTION, *named_columns.values()], layouts
    )
    columns = _attempted_labels(table, task, dataset, labels, named_columns)

    faults: defaultdict[str, list[int]] = defaultdict(list)
    predicted, class_names = {}, _class_names(task, dataset)
    for row in table.rows:
        try:
            predicted[row.number] = {
                label.name: _read_class(row, c, label, class_names) for c, label in columns
            }
        except RowError as error:
            faults[str(error)].append(row.number)
    if faults:
        details = "; ".join(f"{fault} (row {listing(rows)})" for fault, rows in faults.items())
        raise InputError(f"{path} cannot be scored, as {details}: correct the file.")
    answers = {name for name, _ in columns} | {*form.columns} - {*ID, "text"}
    rows, warnings = join(task, table, dataset, answers, "prediction")
    outputs = {
        request_name(task.prompts[0], item.row): Labelled(predicted[rows[item.row].number])
        for item in items
    }
    return _plan(task, dataset, options, ", ".join(name for name, _ in columns), warnings), outputs


def _class_names(task: Task, dataset: Dataset[Item]) -> dict[str, str]:
    """Map the numbers of a ClassLabel gold to its names, since a classifier predicts numbers."""
    assert dataset.table is not None
    cells = (row.cells.get(dataset.columns[task.gold[0]]) for row in dataset.table.rows)
    return {class_index(cell): cell for cell in cells if isinstance(cell, str)}


def _read_class(row: Row, column: str, label: Label, class_names: Mapping[str, str]) -> str:
    if not (text := row.text(column)):
        raise RowError(f"{column} is empty")
    if (name := label.find(text) or label.find(class_names.get(text, text))) is None:
        raise RowError(f"{column} is not one of {listing(label.classes)}")
    return name


def _attempted_labels(
    table: Table,
    task: Task,
    dataset: Dataset[Item],
    labels: Sequence[Label],
    named_columns: Mapping[str, str],
) -> list[tuple[str, Label]]:
    """Pair each label with its column. A subtask whose columns are empty was not attempted."""
    filled = {}
    for label in labels:
        column = _prediction_column(table, task, dataset, label, named_columns)
        if column and (has_content(table, column) or any(row.problem for row in table.rows)):
            filled[label.name] = column
    subtasks = task.subtasks.values() or [task.gold]
    begun = {name for names in subtasks if filled.keys() & set(names) for name in names}
    if absent := sorted((begun or set(task.gold)) - filled.keys()):
        remedy = ", or pass --column prediction=NAME" if len(labels) == 1 else ""
        raise InputError(
            f"{table.path} has no predictions for {listing(absent)}: "
            f"write the columns {listing(task.submission_layout.columns)}{remedy}."
        )
    return [(filled[label.name], label) for label in labels if label.name in filled]


def _prediction_column(
    table: Table, task: Task, dataset: Dataset[Item], label: Label, named_columns: Mapping[str, str]
) -> str | None:
    """Find a label's predictions. The file may be the data, with the gold under that name."""
    name, is_alone = label.name, len(task.gold) == 1
    if named_columns and not is_alone:
        raise InputError(f"{task.name} has several labels: call each one's column LABEL_pred.")
    names = [f"{a}_{b}" for word in _PREDICTION for a, b in [(name, word), (word, name)]]
    names += _PREDICTION if is_alone else ()
    if column := find_columns(table, {"prediction": names}, named_columns).get("prediction"):
        return column
    gold_names = task.columns.get(name, (name,))
    column = find_columns(table, {"prediction": gold_names}, {}).get("prediction")
    assert dataset.table is not None
    is_the_data = file_digest(table.path) in map(file_digest, dataset.source.files)
    expected = {column, *task.submission_layout.columns, *task.ignore, *ID}.union(*task.layouts)
    expected.update(() if is_the_data else dataset.table.columns)
    rivals = [n for n in table.columns if n not in expected and holds_classes(table, n, label)]
    if column and rivals:
        raise InputError(
            f"In {table.path}, {column} may be the gold and not a system's answer: name the "
            f"predictions' column, as in --column prediction={rivals[0]}."
        )
    if column and is_the_data:
        raise InputError(
            f"{table.path} is the gold file, byte for byte: pass a system's predictions, "
            f"or --column prediction={column} if it really made no mistake."
        )
    return column or (rivals[0] if is_alone and len(rivals) == 1 else None)
