import bz2
import csv
import gzip
import io
import json
import lzma
import random
import re
import tracemalloc

import pytest

from watcher.doctor import files
from watcher.doctor.dataset import cells, column_types, csv_rows, json_cursor, kinds, report, scan

NEW_DATASETS = {"datasets": (5, 2)}
CALL = {"role": "assistant", "tool_calls": [{"type": "function", "function": {"name": "f", "arguments": {}}}]}


def asks(content="Which colour?"):
    return {"role": "user", "content": content}


def answers(content="Blue."):
    return {"role": "assistant", "content": content}


CHAT = {"messages": [asks(), answers()]}
PAIR = {"prompt": "Un café,\u2028s'il vous plaît", "completion": ' Oui; "bien" sûr'}
PREFERENCE = {"prompt": "The sky is", "chosen": " blue", "rejected": " green"}
UNPAIRED = {**PAIR, "label": True}
STEPS = {"prompt": "1+1?", "completions": ["It is", "2"], "labels": [True, False]}


def lines(*rows):
    return "".join((row if isinstance(row, str) else json.dumps(row, ensure_ascii=False)) + "\n" for row in rows)


def table(*rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n", **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


@pytest.fixture
def examine(tmp_path):
    def examine(name, content, versions=NEW_DATASETS):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        assert kinds.is_dataset(path)
        found = report.examine(name, path, versions)
        assert all(finding.fix for finding in found if finding.severity != "ok")
        return found

    return examine


def bad_rows(findings):
    places = ((re.match(r"[\w.]+:(\d+): (.*)", finding.summary), finding.severity) for finding in findings)
    return [(int(place[1]), severity, place[2]) for place, severity in places if place]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"text": "The sky", "label": 1}, "of language modelling, for SFTTrainer"),
        (CHAT, "of conversational language modelling, for SFTTrainer"),
        ({"messages": [asks(), CALL, {"role": "tool", "content": {"a": 1}}], "tools": "[]"}, "for SFTTrainer"),
        ({"messages": [asks(), {**CALL, "content": None}], "tools": [{"type": "function"}]}, "for SFTTrainer"),
        ({"messages": [{"role": "system", "content": ""}, asks(), answers(), asks(), answers()]}, "for SFTTrainer"),
        ({"messages": [asks(), answers("Let me look."), CALL, CALL, answers()]}, "for SFTTrainer"),
        ({"prompt": [asks(), answers("It is")], "solution": ""}, "of conversational prompt-only"),
        ({"messages": [asks([{"type": "image"}]), answers()], "images": ["a.png"]}, "need a vision model"),
        ({"conversations": [{"from": "user", "value": "a"}, {"from": "assistant", "value": "b"}]}, "ShareGPT"),
        ({"input_ids": [1, 2], "labels": [-100, 2], "prompt": "a"}, "of tokenised text, for SFTTrainer"),
        ({"prompt": [asks()], "answer": 4}, "of conversational prompt-only, for GRPOTrainer and RLOOTrainer"),
        (PAIR, "of prompt-completion, for SFTTrainer"),
        ({"prompt": "List them", "completion": '["a", "b"]'}, "of prompt-completion"),
        ({"prompt": [asks()], "completion": [answers()]}, "of conversational prompt-completion"),
        (PREFERENCE, "of preference, for DPOTrainer, RewardTrainer, KTOTrainer"),
        ({"chosen": [asks(), answers()], "rejected": [asks(), answers("No.")]}, "with an implicit prompt, for DPO"),
        (UNPAIRED, "of unpaired preference, for KTOTrainer"),
        ({**PAIR, "label": 0}, "for KTOTrainer"),
        (STEPS, "of stepwise supervision, for PRMTrainer"),
    ],
)
def test_each_format_names_its_trainers(examine, row, words):
    [found] = examine("a.jsonl", lines(row, row))
    assert (found.severity, words in found.summary) == ("ok", True)


@pytest.mark.parametrize(
    ("row", "severity", "words"),
    [
        ({"instruction": "a", "input": "", "output": "b"}, "critical", '"output": "completion"}), and add "input"'),
        ({"Prompt": "a", "Completion ": "b"}, "critical", '{"Prompt": "prompt", "Completion ": "completion"}'),
        ({"conversations": CHAT["messages"]}, "critical", '{"conversations": "messages"}'),
        ({"id": 1, "completion": "b"}, "critical", 'The column "prompt" is missing'),
        ({"english": "a", "french": "b"}, "critical", 'takes its columns: "english", "french"'),
        ({"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]}, "warning", "map human"),
        ({**CHAT, "prompt": "a"}, "warning", 'remove_columns(["prompt"])'),
        ({"prompt": "a", "chosen": [asks(), answers()], "rejected": [asks(), answers("No")]}, "warning", "remove_col"),
        ({"question": "a", "chosen": "b", "rejected": "c"}, "warning", 'rename it to "prompt"'),
        ({"prompt": "a", "chosen": "b"}, "warning", '"rejected" is missing'),
        ({**PAIR, "label": "yes"}, "warning", "KTOTrainer cannot take it"),
        ({"messages": json.dumps(CHAT["messages"])}, "warning", 'json.loads(row["messages"])'),
        ({"prompt": "a", "response": "b"}, "ok", 'rename "response" to "completion"'),
    ],
)
def test_columns_that_need_a_change(examine, row, severity, words):
    found = examine("a.jsonl", lines(row, row))
    assert (found[-1].severity, words in f"{found[-1].summary} {found[-1].fix}") == (severity, True)
    assert not bad_rows(found)


def test_a_label_that_is_a_topic_is_no_verdict(examine):
    [found] = examine("a.jsonl", lines(*({**PAIR, "label": topic} for topic in ("maths", "art", "law"))))
    assert (found.severity, found.summary) == ("ok", "a.jsonl: 3 rows of prompt-completion, for SFTTrainer")


@pytest.mark.parametrize("place", [1, 3, 5])
@pytest.mark.parametrize(
    ("good", "bad", "severity", "words"),
    [
        (PAIR, {"prompt": "a"}, "critical", 'the column "completion" is missing'),
        (PAIR, {"prompt": "a", "completion": None}, "critical", "loads as None"),
        (PAIR, {"prompt": "a", "completion": 4}, "critical", "is a number, not text"),
        (PAIR, {"prompt": "a", "completion": [answers()]}, "critical", "is a list, not text"),
        (PAIR, {"prompt": "a", "completion": " \n"}, "warning", '"completion" is empty'),
        (PAIR, '{"prompt": "a", "completion": "b', "critical", "not valid JSON"),
        (PAIR, '{"prompt": "a",', "critical", "the row is cut off"),
        (CHAT, '{"messages": [', "critical", "the row is cut off"),
        (PAIR, str(PREFERENCE), "critical", "single quotes"),
        (PAIR, "[INFO] saving", "critical", "not valid JSON"),
        (PAIR, "2024 rows were written", "critical", "is a number, not an object"),
        (PAIR, "[1, 2]", "critical", "is a list, not an object"),
        (PAIR, json.dumps(PAIR) + ",", "critical", "a comma follows"),
        (PAIR, json.dumps(PAIR) + "}", "critical", "more text follows"),
        (PAIR, '{"prompt": "a", "prompt": "b", "completion": "c"}', "critical", "same key twice"),
        (PAIR, json.dumps({"prompt": "😀 \\ud83d", "completion": "\ud83d"}), "critical", "half of a character"),
        (PAIR, json.dumps({**PAIR, "score": float("nan")}), "warning", "NaN"),
        (PAIR, '{"prompt": ' + "[" * 100_000, "critical", "not valid JSON"),
        (CHAT, {"messages": []}, "critical", "an empty list"),
        (CHAT, {"messages": "hello"}, "critical", "is text, not a list of messages"),
        (CHAT, {"messages": [asks(), "Blue."]}, "critical", 'message 2 of "messages" is text'),
        (CHAT, {"messages": [{"from": "human", "value": "a"}]}, "critical", 'has no "role"'),
        (CHAT, {"messages": [asks(), {"role": "assistant"}]}, "critical", 'has no "content"'),
        (CHAT, {"messages": [asks(""), answers(4)]}, "critical", "holds a number"),
        (CHAT, {"messages": [asks([{"text": "a"}]), answers()]}, "critical", 'no "type"'),
        (CHAT, {"messages": [asks(), {**CALL, "tool_calls": "f()"}]}, "critical", "tool_calls"),
        (CHAT, {**CHAT, "tools": ""}, "critical", '"tools"'),
        (CHAT, {"messages": [asks(), answers("")]}, "warning", "is an empty answer"),
        (CHAT, {"messages": [asks(), answers([{"type": "text", "text": ""}])]}, "warning", "is an empty answer"),
        (CHAT, {"messages": [asks()]}, "warning", "has no answer"),
        (CHAT, {"messages": [asks(), {"role": "bot", "content": "a"}]}, "warning", 'the role "bot"'),
        (CHAT, {"messages": [asks(), answers(), asks()]}, "warning", "ends with the user's message"),
        (CHAT, {"messages": [answers(), asks()]}, "warning", "ends with the user's message"),
        (CHAT, {"messages": [asks(), asks(), answers()]}, "warning", 'message 2 of "messages" repeats the role'),
        (CHAT, {"messages": [asks(), {**answers(), "tool_calls": 1}]}, "critical", "tool_calls"),
        (CHAT, {"messages": [asks(), {"role": ["assistant"], "content": "a"}]}, "critical", 'has no "role"'),
        ({"prompt": "1+1?", "answer": "2"}, {"prompt": "2+2?", "answer": " "}, "warning", '"answer" is empty'),
        (UNPAIRED | {"label": 1}, {**PAIR, "label": 2}, "critical", "not true or false"),
        (PREFERENCE, {"chosen": "a", "rejected": "b"}, "critical", '"prompt" is missing'),
        (PREFERENCE, {**PREFERENCE, "rejected": " blue"}, "warning", "are the same"),
        (UNPAIRED, {**PAIR, "label": "true"}, "critical", "not true or false"),
        (STEPS, {**STEPS, "labels": [True]}, "critical", "has 2 items"),
        ({"input_ids": [1]}, {"input_ids": ["a"]}, "critical", "not a list of token ids"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_row_is_named_wherever_it_stands(examine, good, bad, severity, words, place):
    rows = [good] * 4
    rows.insert(place - 1, bad)
    found = examine("a.jsonl", lines(*rows))
    [(line, found_severity, summary)] = bad_rows(found)
    assert (line, found_severity, words in summary) == (place, severity, True)
    assert re.search("5 rows of .*; 1 row is bad", found[0].summary)


def test_many_bad_rows_are_counted_and_warnings_hide_no_problem(examine):
    found = examine("a.jsonl", lines(*[{**PAIR, "completion": ""}] * 20, *[{"prompt": "a"}] * 30))
    assert "50 rows of prompt-completion, for SFTTrainer; 50 rows are bad" in found[0].summary
    assert [line for line, _, _ in bad_rows(found)] == [*range(1, 9), *range(21, 29)]


ROWS = [PAIR] * 3
LINES, ARRAY, TABLE = lines(*ROWS), json.dumps(ROWS, indent=2, ensure_ascii=False), table(*ROWS)


def western(text):
    return text.replace("\u2028", " ").encode("cp1252")


@pytest.mark.parametrize(
    ("name", "content", "arguments"),
    [
        ("a.jsonl", LINES.encode("utf-8-sig"), None),
        ("a.ndjson", LINES.replace("\n", "\r\n").rstrip(), None),
        ("a.JSONL", LINES.replace("\n", "\r"), None),
        ("a.jsonl", "\n" + LINES.replace("\n", "\n \n"), None),
        ("a.jsonl", LINES.encode("utf-16"), 'encoding="utf-16")'),
        ("a.jsonl", LINES.encode("utf-16-be"), 'encoding="utf-16-be")'),
        ("a.jsonl", western(LINES), 'encoding="cp1252")'),
        ("a.jsonl", "\n".join(json.dumps(row, indent=2) for row in ROWS), None),
        ("a.jsonl", ARRAY, None),
        ("a.json", LINES, None),
        ("a.json", ARRAY, None),
        ("a.json", json.dumps(ROWS), None),
        ("a.json", json.dumps({"tags": ["a"], "data": ROWS, "test": ROWS, "version": 1}), 'field="data")'),
        ("a.jsonl.gz", gzip.compress(LINES.encode()), None),
        ("a.json.bz2", bz2.compress(ARRAY.encode()), None),
        ("a.csv.xz", lzma.compress(TABLE.encode()), None),
        ("a.csv", TABLE.encode("utf-8-sig"), None),
        ("a.csv", "\n" + TABLE.replace("\n", "\r\r\n"), None),
        ("a.csv", western(table(*ROWS, delimiter=";")), 'sep=";", encoding="cp1252")'),
        ("a.csv", table(*ROWS, delimiter="\t").encode("utf-16"), r'encoding="utf-16", sep="\t")'),
        ("a.tsv", table(*ROWS, delimiter="|", quoting=csv.QUOTE_ALL), 'sep="|")'),
        ("a.csv", "sep=;\n" + table(*ROWS, delimiter=";"), 'sep=";", skiprows=1)'),
        ("a.csv", "Our data,\n\n" + TABLE, "skiprows=2)"),
        ("a.csv", TABLE + ",\n,\n", ".filter(lambda row: any(row.values()))"),
        ("a.csv", "prompt,completion\n" + "a,b,\n" * 3, "usecols=list(range(2)))"),
        ("a.csv", "prompt, completion\n" + 'a, "b, c"\n' * 3, "skipinitialspace=True)"),
        ("a.csv", "prompt,completion\na,b\nc,None\nd,e", "keep_default_na=False)"),
        ("a.csv", "prompt,completion\na,1\nc,2.5\nd,3", 'converters={"completion": str})'),
        ("a.csv", table(PAIR, PAIR, {**PAIR, "completion": "long " * 100_000}), None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_files_as_people_save_them(examine, name, content, arguments):
    [found] = examine(name, content)
    assert (found.severity, found.summary) == ("ok", f"{name}: 3 rows of prompt-completion, for SFTTrainer")
    assert arguments in found.fix if arguments else found.fix is None


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_of_csv_are_the_files_own(examine, end):
    text = 'prompt,completion\n"a\nb",c\n\n,\nd,\ne,f,g\nh\ni,"j\nk,"l"\nm,"n\n'
    assert bad_rows(examine("a.csv", text.replace("\n", end))) == [
        (6, "critical", '"completion" is empty, and loads as None'),
        (7, "critical", "the row has 3 cells, and the header has 2"),
        (8, "critical", 'the column "completion" is missing'),
        (9, "warning", "a stray quote joins the lines up to 10 into one row"),
        (11, "critical", "a quote is not closed before the file ends"),
    ]


@pytest.mark.parametrize(("write", "parser"), [(json.dumps, "json.loads"), (repr, "ast.literal_eval")])
def test_conversations_in_cells(examine, write, parser):
    good, empty = ({"messages": write([asks(), answers(text)])} for text in ("Blue.", ""))
    found = examine("a.csv", table(good, empty, good, {"messages": "[{"}))
    assert f'{parser}(row["messages"])' in found[1].fix
    assert [row[:2] for row in bad_rows(found)] == [(3, "warning"), (5, "critical")]


def test_a_fault_inside_an_indented_row_has_its_own_line(examine):
    row = json.dumps(PAIR, indent=1)
    [(line, _, summary)] = bad_rows(examine("a.jsonl", lines(row, row.replace('",', '"', 1), row)))
    assert (line, summary.endswith("on line 7")) == (5, True)


def test_rows_are_counted_when_none_can_be_read(examine):
    assert "20 of its 20 rows cannot be read" in examine("a.jsonl", lines(*[str(PAIR)] * 20))[0].summary


def test_the_first_row_of_a_one_line_array_has_its_number(examine):
    assert bad_rows(examine("a.json", json.dumps([{"prompt": "a"}, PAIR])))[0][2].startswith("row 1: ")


@pytest.mark.parametrize(("text", "encoding"), [("Привет", "cp1251"), ("你好世界", "gbk"), ("こんにちは", "shift_jis")])
def test_another_script_is_not_taken_for_a_western_one(examine, text, encoding):
    [found] = examine("a.csv", table({"prompt": text, "completion": text}).encode(encoding))
    assert ("name its encoding" in found.fix, "cp1252" in found.fix) == (True, False)


def test_rows_of_one_shape_are_checked_once(examine, monkeypatch):
    checked, check = [], cells.traps
    monkeypatch.setattr(cells, "traps", lambda row, layout: checked.append(row) or check(row, layout))
    examine("a.jsonl", lines(*({"id": each, "messages": [asks(), answers(str(each))]} for each in range(50))))
    assert len(checked) == 1


def test_a_late_fraction_after_whole_numbers(examine, monkeypatch):
    monkeypatch.setattr(column_types, "_TYPED_BY_BYTES", 10)
    found = examine("a.jsonl", lines(*({**PAIR, "score": score} for score in (1, 2.0, 2.5))))
    assert [row[:2] for row in bad_rows(found)] == [(3, "critical")]


def test_one_column_shows_no_separator(examine):
    assert examine("a.csv", table({"text": 'He said "yes", twice'}))[0].fix is None
    [found] = examine("a.tsv", "text\nYes, please\nNo\n")
    assert (found.severity, r'sep="\t"' in found.fix) == ("ok", True)
    assert [row[0] for row in bad_rows(examine("a.csv", 'text\n"Yes, please"\nNo, thanks\n'))] == [3]


def test_a_few_answers_among_prompts(examine):
    _, found = examine("a.jsonl", lines(PAIR, *[{"prompt": "a"}] * 9))
    assert (found.severity, "missing from most rows" in found.summary) == ("warning", True)


def test_labels_in_csv(examine):
    found = examine("a.csv", "prompt,completion,label\na,b,TRUE\na,b,0\na,b,maybe\n")
    assert ("KTOTrainer" in found[0].summary, [row[0] for row in bad_rows(found)]) == (True, [4])


def test_a_column_of_csv_that_turns_to_text_late(examine, monkeypatch):
    monkeypatch.setattr(csv_rows, "_TYPED_BY_ROWS", 2)
    [found] = examine("a.csv", "text,note\na,\nb,1\nc,odd\n")
    assert 'converters={"note": str}' in found.fix


@pytest.mark.parametrize("chunk", [1, 7, 2**16])
def test_lines_of_an_array_at_any_size_of_chunk(examine, monkeypatch, chunk):
    monkeypatch.setattr(json_cursor, "_CHUNK_CHARACTERS", chunk)
    rows = [{**PAIR, "prompt": "😀"}, {"prompt": "a"}, PAIR, 123456.5]
    assert [row[0] for row in bad_rows(examine("a.json", json.dumps(rows, indent=1)))] == [6, 13]
    assert [row[0] for row in bad_rows(examine("a.json", json.dumps({"data": rows}, indent=1)))] == [7, 14]
    assert bad_rows(examine("a.json", json.dumps(rows)))[0] == (
        1,
        "critical",
        'row 2: the column "completion" is missing',
    )


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (ARRAY[:-12], 12, "cut off"),
        (ARRAY[:-1], 13, "cut off"),
        (ARRAY[:-2] + ",\n]", 13, "a comma follows the last row"),
        (ARRAY.replace("},", "}", 1), 6, "a comma is missing"),
        (ARRAY.replace('",', '"', 1), 4, "expecting ','"),
        (ARRAY + "]", 14, "more text follows"),
    ],
    ids=range(6),
)
def test_a_broken_array(examine, text, line, words):
    [(found_line, severity, summary)] = bad_rows(examine("a.json", text))
    assert (found_line, severity, words in summary) == (line, "critical", True)


def test_encodings_beyond_the_first_rows(examine):
    [found] = examine("a.jsonl", lines(*[PREFERENCE] * 3000).encode() + western(lines({**PREFERENCE, "prompt": "é"})))
    assert 'encoding="cp1252"' in found.fix
    mixed = examine("a.jsonl", LINES.encode() + western(lines(PAIR)))
    assert bad_rows(mixed) == [(4, "critical", "the row is not UTF-8, as the others are")]
    assert examine("a.json", western(ARRAY))[-1].fix == "save it as UTF-8"


@pytest.mark.parametrize(
    "rows", [[{**PAIR, "id": 1}, {**PAIR, "id": "a"}], [CHAT, {"messages": [asks([{"type": "image"}]), answers()]}]]
)
def test_the_release_of_datasets_decides_on_mixed_types(examine, rows):
    assert not bad_rows(examine("a.jsonl", lines(*rows)))
    assert [row[:2] for row in bad_rows(examine("a.jsonl", lines(*rows), {"datasets": (4, 6)}))] == [(2, "warning")]


def test_a_column_that_comes_too_late(examine, monkeypatch):
    monkeypatch.setattr(column_types, "_TYPED_BY_BYTES", 100)
    rows = [*[{**PAIR, "score": 0.5}] * 3, {**PAIR, "score": 1}, *[{**PAIR, "id": 1}] * 2]
    assert [row[:2] for row in bad_rows(examine("a.jsonl", lines(*rows)))] == [(5, "critical")]
    assert not bad_rows(examine("a.json", json.dumps(rows)))


@pytest.mark.parametrize(
    ("name", "content", "severity", "words"),
    [
        ("a.jsonl", "", "critical", "no rows"),
        ("a.json", '{"text": "The sky', "critical", "a.json:1: not valid JSON: the row is cut off"),
        ("a.json", "[]", "critical", "no rows"),
        ("a.csv", "prompt,completion\n", "critical", "no rows"),
        ("a.csv", bytes(range(256)), "critical", "not a text file"),
        ("a.parquet", b"PAR1\0\0", "unknown", "Parquet, which is not checked"),
        ("a.xlsx", b"PK\3\4", "unknown", "not checked"),
        ("a.jsonl.gz", gzip.compress(LINES.encode())[:-9], "critical", "cut off or damaged"),
        ("a.jsonl", "version https://git-lfs.github.com/spec/v1\n", "critical", "Git LFS pointer"),
        ("a.json", '{"text": {"0": "a", "1": "b"}}', "critical", "for each column"),
        ("a.json", '[{"english": "a cat", "french": "un chat"}]', "critical", "takes its columns"),
        ("a.json", '[{"x": 1, "y": "a"}]', "critical", "takes its columns"),
        ("a.json", json.dumps([{**PAIR, "made_with": {"learning_rate": 1}}]), "ok", "1 row of prompt-completion"),
        ("a.json", '["a cat", "a dog"]', "ok", "2 rows of language modelling"),
        ("a.json", json.dumps(CHAT, indent=1), "ok", "1 row of conversational"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_file_as_a_whole(examine, name, content, severity, words):
    [found] = examine(name, content)
    assert (found.severity, words in found.summary) == (severity, True)


@pytest.mark.parametrize(
    "text",
    [
        "{}",
        '{"lr": 1,\n "warmup" 2}',
        '{"prompt": "a photo of a dog", "steps": 400}',
        '{"text": ["a", "b"], "push_to_hub": true}',
        '{"prompt": {}, "seed": {}}',
        '{"data": [{"prompt": "a"}], "evaluation_strategy": "steps"}',
        '{"data": [{"path": "my data.jsonl", "weight": 1}]}',
        '{"added_tokens": [{"id": 0, "content": "<s>"}]}',
        '[{"lr": 1e-4, "name": "run a"}, {"lr": 1e-5, "name": "b"}]',
        '{"lr": 1}\n// tuned by hand',
    ],
)
def test_a_config_is_still_a_config(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    assert not kinds.is_dataset(tmp_path / "a.json")


def test_an_array_pasted_from_a_chat_is_no_config(examine):
    assert bad_rows(examine("a.json", f"```json\n{ARRAY}\n```"))[0][:2] == (1, "critical")


def test_a_long_line_is_streamed(tmp_path):
    path = tmp_path / "a.json"
    path.write_text(json.dumps({"data": [{"text": "word " * 2000}] * 4000}))
    tracemalloc.start()
    [found] = report.examine("a.json", path, {})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert ("4,000 rows" in found.summary, peak < path.stat().st_size / 2) == (True, True)


@pytest.mark.parametrize(
    ("name", "module", "start"), [("a.jsonl", json_cursor, '{"text": "'), ("a.csv", csv_rows, 'text\n"')]
)
def test_an_endless_row_is_unread(examine, monkeypatch, name, module, start):
    monkeypatch.setattr(json_cursor, "_CHUNK_CHARACTERS", 100)
    monkeypatch.setattr(module, "MAX_ROW_CHARACTERS", 1000)
    limit = csv.field_size_limit()
    [found] = examine(name, start + "a" * 5000)
    csv.field_size_limit(limit)
    assert (found.severity, "the rest is not checked" in found.summary) == ("unknown", True)


def test_any_bytes_give_findings(tmp_path):
    chance = random.Random(0)
    samples = {"a.jsonl": lines(CHAT, STEPS, UNPAIRED), "a.json": json.dumps({"data": [CHAT] * 2}), "a.csv": TABLE}
    for _ in range(300):
        name = chance.choice(list(samples))
        data = bytearray(samples[name].encode())
        for _ in range(3):
            at = chance.randrange(len(data))
            data[at : at + chance.randrange(9)] = bytes(chance.choices(b'{}[]",:\n\\\0\xe91', k=chance.randrange(3)))
        (tmp_path / name).write_bytes(data)
        assert report.examine(name, tmp_path / name, {})


def test_a_long_wait_is_announced(examine, monkeypatch, capsys):
    examine("a.jsonl", LINES)
    monkeypatch.setattr(report, "_SLOW_BYTES", 10)
    examine("b.jsonl", LINES)
    assert re.fullmatch(r"Reading all .* of b\.jsonl.*\n", capsys.readouterr().err)


def test_a_path_that_is_no_file(user):
    [found] = files.examine(["gone.jsonl"], [], None)
    assert (found.check, found.severity, "No such file" in found.summary) == ("dataset", "unknown", True)


def test_from_the_command_line(user):
    role = "\x1b[2J\nhf_" + "a1" * 20 + "x" * 500
    user.write("train.jsonl", lines(CHAT, {"messages": [{"role": role, "content": "a"}]}, {}, {}, CHAT))
    user.write("config.json", '{"evaluation_strategy": "steps"}')
    done = user.run("doctor", "train.jsonl", "config.json")
    words = " ".join(done.stdout.split())
    assert done.returncode == 2
    assert "PROBLEM dataset train.jsonl: 5 rows of conversational language modelling, for SFTTrainer; 3 rows" in words
    assert r'WARNING dataset train.jsonl:2: message 1 of "messages" has the role "[2J\nhf_***"' in words
    assert words.count("add it, or remove the row") == 1
    assert "file config.json:1: " in words


def test_shapes_change_no_finding(examine, monkeypatch):
    chance = random.Random(0)
    monkeypatch.setattr(column_types, "_TYPED_BY_BYTES", 1000)
    monkeypatch.setattr(scan, "_MAX_NAMED", 100)
    values = [None, "", " ", "a", " blue", True, 0, 2, 1.0, 1.5, [], {}, ["ab"], [1], [asks()], CHAT["messages"]]
    values += [[asks(), answers(odd)] for odd in values[:6]] + [[asks(), {**answers(), "name": "a"}], [answers()]]
    for good in [CHAT, PAIR, PREFERENCE, UNPAIRED, STEPS, {"prompt": [asks()], "answer": "a"}] * 5:
        names = [*good, "id", "tools"]
        text = lines(*[good] * 5, *({**good, chance.choice(names): chance.choice(values)} for _ in range(80)))
        with monkeypatch.context() as patch:
            patch.setattr(scan, "_MAX_SHAPES", 0)
            in_full = examine("a.jsonl", text, {})
        assert examine("a.jsonl", text, {}) == in_full
