"""The Memory Network: its scores against the paper's, its world, bAbI files and its commands."""

import re

import numpy as np
import pytest
import tensorflow as tf
from helpers import assert_error, npl
from hypothesis import given, settings
from hypothesis import strategies as st

import npl_tf
from npl_tf import InputError
from npl_tf.memory import MemoryNetwork, QuestionFile, SimulatedWorld
from npl_tf.memory.batches import stack
from npl_tf.memory.tasks.babi import read_questions, read_story

STORY = (
    "Joe went to the kitchen.\nJoe took the milk.\nJoe went to the office.\nJoe left the milk.\n"
)
STORY += "Joe went to the garden.\nMary went to the bedroom.\n"
FILE = (
    "1 Mary went to the garden.\n2 Where is Mary? \tgarden\t1\n3 Mary took the milk.\n"
    "4 Where is the milk?\tgarden\t3 1\n1 Joe moved to the office.\n2 Where is Joe?\toffice\t1\n"
)


def by_the_paper(model, example):
    """The loss, the retrieved slots and the answer, from explicit feature vectors."""
    config, tables = model.get_config(), {weight.name: weight.numpy() for weight in model.weights}

    def bag(text):
        words = re.findall(r"\w+", text.lower())
        return np.array([0] + [words.count(word) for word in config["vocabulary"]])

    sentences = [0 * bag(""), *map(bag, example["story"].splitlines())]
    candidates = [np.eye(len(sentences[0]))[0], *sentences[1:]]

    def embed(part, facts):
        retrieved = sum((sentences[fact] for fact in facts), sentences[0])
        question = bag(example["question"])
        return question @ tables[f"{part}_question"] + retrieved @ tables[f"{part}_retrieved"]

    def prefer(facts, one, other):
        last = facts[-1] if facts else np.inf
        times = np.where([last < one, last < other, one < other], 1, -1) @ tables["o_time"]
        words = (candidates[one] - candidates[other]) @ tables["o_candidate"]
        return embed("o", facts) @ (words + times)

    labelled, found, loss = [*example["supports"], 0, 0][: model.hops], [], 0.0
    for hop, fact in enumerate(labelled):
        for rival in set(range(len(sentences))) - {fact} if 0 not in labelled[:hop] else ():
            loss += max(0, 0.1 - prefer(labelled[:hop], fact, rival))
            loss += max(0, 0.1 + prefer(labelled[:hop], rival, fact))
        winner = 0
        for slot in range(1, len(sentences)) if 0 not in found else ():
            winner = slot if prefer(found, slot, winner) > 0 else winner
        found.append(winner)
    scores = tables["r_candidate"] @ embed("r", labelled)
    right = config["answers"].index(example["answer"])
    loss += np.maximum(0, 0.1 + np.delete(scores, right) - scores[right]).sum()
    return loss, found, config["answers"][np.argmax(tables["r_candidate"] @ embed("r", found))]


def test_losses_and_retrieval_follow_the_papers_scores():
    world, rng = SimulatedWorld(length=9), np.random.default_rng(0)
    model, examples = world.new_model(hops=3, units=4), list(world.split("train", 7))
    batch = tf.nest.map_structure(tf.constant, stack(examples, model.example_spec))
    for _ in range(5):
        model.set_weights([rng.normal(size=weight.shape) / 2 for weight in model.weights])
        losses, slots, answers = zip(*(by_the_paper(model, e) for e in examples), strict=True)
        np.testing.assert_allclose(model.losses_of(model.encode(batch, True)[0]), losses, rtol=1e-4)
        outputs = model(batch)
        np.testing.assert_array_equal(outputs["supports"], slots)
        assert [answer.decode() for answer in outputs["answer"].numpy()] == list(answers)


@given(seed=st.integers(0, 2**32), length=st.integers(1, 40), difficulty=st.integers(1, 5))
def test_the_worlds_answers_follow_from_its_stories(seed, length, difficulty):
    rng = np.random.default_rng(seed)
    (example,) = SimulatedWorld().examples(rng, [(length, difficulty)], "train")
    sentences, place = example["story"].splitlines(), {}
    for sentence in sentences:
        person, verb, thing = re.fullmatch(r"(\w+) (.+) the (\w+)(?: there)?\.", sentence).groups()
        if verb.endswith("to"):
            place[person] = thing
        elif place.get(thing) == person:
            place[thing] = place[person]
        else:
            assert place.get(thing, place[person]) == place[person]
            place[thing] = person
    asked = re.fullmatch(r"Where is (?:the )?(\w+)(?: now)?\?", example["question"])[1]
    assert example["answer"] == place.get(place[asked], place[asked])
    assert asked in " ".join(sentences[-difficulty:])
    assert asked in sentences[example["supports"][0] - 1]
    assert example["answer"] in sentences[example["supports"][-1] - 1]


def questions_in(folder, data):
    (folder / "qa.txt").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_questions(folder / "qa.txt")


def test_supporting_lines_become_places_in_the_story(tmp_path):
    examples = [question.example() for question in questions_in(tmp_path, FILE)]
    assert [example["supports"].tolist() for example in examples] == [[1], [2, 1], [1]]
    assert examples[1]["story"] == "Mary went to the garden.\nMary took the milk."
    assert QuestionFile(tmp_path / "qa.txt").new_model().hops == 2


@settings(max_examples=25)
@given(
    start=st.sampled_from(["", "\ufeff", "\ufeff\r\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\n\n", " \r\n \r\n", "\t\n"]),
    case=st.sampled_from([str, str.upper, str.lower, str.swapcase]),
    last=st.booleans(),
)
def test_files_as_users_save_them_give_the_same_numbers(
    tmp_path_factory, start, ending, case, last
):
    def numbers(text):
        examples = [question.example() for question in questions_in(folder, text)]
        task = QuestionFile(folder / "qa.txt")
        model = task.new_model()
        batch = tf.nest.map_structure(tf.constant, stack(examples, model.example_spec))
        encoded = {key: t.numpy().tolist() for key, t in model.encode(batch, True)[0].items()}
        return repr(task), model.get_config()["vocabulary"], encoded

    folder = tmp_path_factory.getbasetemp()
    assert numbers(start + case(ending.join(FILE.splitlines())) + ending * last) == numbers(FILE)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("3 Mary took", "Mary took", "line 3: expected a number"),
        ("3 Mary took", "7 Mary took", "line 3: it is numbered 7"),
        ("\t3 1", "\t3 2", "line 4: the supporting fact 2 "),
        ("\t3 1", "\t3 5", "line 4: the supporting fact 5 "),
        ("\t3 1", "\t0", "line 4: the supporting fact 0 "),
        ("\t3 1", "\t-1", "line 4: the supporting fact -1 "),
        ("\t3 1", "\tx", "line 4: the supporting fact x "),
        ("\t3 1", "", "line 4: a question needs a tab"),
        ("\t", "    ", "line 2: a question needs a tab"),
        ("Mary took the milk", "", "line 3: a sentence needs 1 to 128 words"),
        ("took", "took " * 200, "line 3: a sentence needs 1 to 128 words"),
        ("\n", "\r", "line 1: save the file as UTF-8, with lines that end in LF or CRLF"),
        (FILE, "", "has no question"),
        (FILE, "".join(f"{n} A b.\n" for n in range(1, 2050)), "line 2049: the story is over"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_a_bad_line_is_reported(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        questions_in(tmp_path, FILE.replace(old, new))


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(InputError, match="line 1: not UTF-8"):
        questions_in(tmp_path, FILE.encode("utf-16"))


@given(st.lists(st.sampled_from([*"12 \t\n\n?.", "\n1 ", "\n2 ", "a", "é", "²"])).map("".join))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    try:
        questions = questions_in(tmp_path_factory.getbasetemp(), f"1 a\n2 {text}")
    except InputError as error:
        assert "qa.txt" in str(error)
    else:
        assert all(1 <= place <= one.told for one in questions for place in one.supports)


def test_a_story_is_lines_a_paragraph_or_one_numbered_story(tmp_path):
    path, sentences = tmp_path / "story.txt", ["Mary went to the garden.", "Mary took the milk."]
    for text in ("\r\n".join(sentences), " ".join(sentences), FILE[: FILE.index("1 Joe")]):
        path.write_text(text)
        assert read_story(path) == sentences
    path.write_text(FILE)
    with pytest.raises(InputError, match="more than one story"):
        read_story(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Joe left. Mary went to\nthe office.", ["Joe left.", "Mary went to the office."]),
        ("joe left. mary went\nto\nthe office.", ["joe left.", "mary went to the office."]),
        ("Mary went to\nthe office", ["Mary went to the office"]),
        ('"Joe left." "Mary left!"', ['"Joe left."', '"Mary left!"']),
        ("“Joe left.” (Mary left.)", ["“Joe left.”", "(Mary left.)"]),
        ("Joe left.Mary took 3.5 apples...", ["Joe left.", "Mary took 3.5 apples..."]),
        ("Joe left\nMary left", ["Joe left", "Mary left"]),
        ("joe left\nmary left", ["joe left", "mary left"]),
    ],
)
def test_plain_stories_split_into_their_sentences(text, expected, tmp_path):
    (tmp_path / "story.txt").write_text(text, "utf-8")
    assert read_story(tmp_path / "story.txt") == expected


def test_a_line_break_that_may_end_a_sentence_is_not_guessed_at(tmp_path):
    (tmp_path / "story.txt").write_text("Joe left.\nMary gave the milk to\nJoe.")
    with pytest.raises(InputError, match="line 2: 'Mary gave the milk to' may end here"):
        read_story(tmp_path / "story.txt")


def test_words_keep_their_accents_and_lose_their_case():
    model = MemoryNetwork(["où", "zoë"], ["ici"])
    encoded, status = model.encode(
        {"story": tf.constant(["ZOË!"]), "question": tf.constant(["Où?"])}, False
    )
    assert (status[0], encoded["story"][0, 0, 0], encoded["question"][0, 0]) == ("ok", 2, 1)


def write_questions(path, split, count):
    with path.open("w") as file:
        for example in SimulatedWorld(length=16).split(split, count):
            supports = " ".join(map(str, example["supports"]))
            asked = f"{example['question']}\t{example['answer']}\t{supports}"
            lines = [*example["story"].splitlines(), asked]
            file.writelines(f"{number} {line}\n" for number, line in enumerate(lines, 1))
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qa")
    data = write_questions(folder / "train.txt", "train", 2000)
    result = npl("memory", "train", "qa", "--data", data, "--steps", 600, "--out", folder / "run")
    assert "2 hops" in result.err
    (folder / "story.txt").write_text(STORY)
    return folder / "run"


@pytest.mark.long
@pytest.mark.xdist_group("qa")
class TestATrainedNetwork:
    def test_answers_unseen_questions_without_their_supports(self, run, tmp_path):
        test = write_questions(tmp_path / "test.txt", "test", 200)
        scores = npl("memory", "eval", run, test, "--json").json
        assert scores["solved"] > 0.95
        test.write_text(re.sub(r"\t[\d ]+\n", "\t1\n", test.read_text()))
        assert npl("memory", "eval", run, test, "--json").json["solved"] == scores["solved"]
        assert_error(npl("memory", "eval", run), "give a file")

    def test_keras_evaluates_and_predicts_on_a_dataset(self, run):
        model, examples = npl_tf.load(run), list(SimulatedWorld(length=16).split("test", 5))
        batches = tf.data.Dataset.from_tensor_slices(stack(examples, model.example_spec)).batch(3)
        model.compile("adam")
        losses = [by_the_paper(model, example)[0] for example in examples]
        assert model.evaluate(batches, verbose=0) == pytest.approx(np.mean(losses), abs=1e-4)
        answers = model.predict(batches, verbose=0)["answer"]
        assert [answer.decode() for answer in answers] == [e["answer"] for e in examples]

    def test_counts_a_question_that_it_cannot_read_as_failed(self, run, tmp_path):
        (tmp_path / "test.txt").write_text(FILE.replace("Where is Joe", "Where is Zed"))
        result = npl("memory", "eval", run, tmp_path / "test.txt", "--json")
        assert (result.json["solved"], result.json["unreadable"]) == (2 / 3, 1)
        assert "line 6: the question has the unknown word 'zed'" in result.err

    def test_prints_the_answer_and_its_supports(self, run):
        story = run.with_name("story.txt")
        out = npl("memory", "ask", run, story, "WHERE is the milk").out
        assert out == "office\nJoe left the milk.\nJoe went to the office.\n"
        out = npl("memory", "ask", run, story, "Where is Joe?").out
        assert out == "garden\nJoe went to the garden.\n"

    def test_names_unknown_words(self, run, tmp_path):
        story = run.with_name("story.txt")
        assert_error(npl("memory", "ask", run, story, "Where is the cheese?"), "'cheese'")
        assert_error(npl("memory", "ask", run, story, "?"), "no word")
        (tmp_path / "story.txt").write_text(STORY.replace("office", "cellar"))
        result = npl("memory", "ask", run, tmp_path / "story.txt", "Where is the milk?")
        assert_error(result, "sentence 3", "'cellar'")

    def test_is_served_with_a_status_for_each_row(self, run, tmp_path, loader):
        assert npl("export", run, tmp_path).status == 0
        path = tmp_path / "1"
        assert loader.faults(path) == []
        stories = STORY.replace("\n", "\r\n\r\n"), "", "Joe flew.", "Joe\n" * 2049, "Joe " * 129
        rows = [{"story": story, "question": "Where is the milk?"} for story in stories]
        good, *bad = loader.predict(path, "serving_default", rows)
        assert good == {"status": "ok", "answer": "office", "supports": [4, 3], "warning": ""}
        causes = "is empty", "'flew'", "over 2,048 sentences", "over 128 words"
        for row, cause in zip(bad, causes, strict=True):
            assert cause in row["status"]
            assert row["answer"] == ""
        (alone,) = loader.predict(path, "serving_default", [{"story": "", "question": ""}])
        assert "no word" in alone["status"]
