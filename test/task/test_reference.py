"""The key descriptions, which `ros2 param describe` shows one at a time."""

import re
from collections import defaultdict

import pytest

from ddpg_ros.task.reference import generate_reference_page
from ddpg_ros.task.schema.keys import iterate_declared_keys
from ddpg_ros.task.schema.task import Task

from support.tasks import REPOSITORY

FIELDS = dict(iterate_declared_keys(Task))
CONTEXT_DEPENDENT_PATTERN = re.compile(
    r"^(Its|Of|Or|And|Then|Also|Instead|Such|If|For|In|As|That|This|The one|What|How)\b"
    r"|(?i:\b(likewise|ditto|it|they|them|those|these|here|see above|see below)\b)"
)


def is_self_contained(description):
    is_sentence = description[0].isupper() and description.endswith(".")
    has_subject = len(description.split()) >= 4
    return is_sentence and has_subject and not CONTEXT_DEPENDENT_PATTERN.search(description)


def test_every_key_description_is_self_contained():
    assert [
        path for path, field in FIELDS.items() if not is_self_contained(field.description)
    ] == []


@pytest.mark.parametrize(
    "description",
    [
        "Likewise.",
        "Of the hidden layers.",
        "The share that those take on.",
        "Its message type, such as Joy.",
        "Number of values that it returns.",
        "The algorithm.",
        "rate of the control timer",
    ],
)
def test_context_dependent_description_is_detected(description):
    assert not is_self_contained(description)


def test_keys_with_different_names_have_different_descriptions():
    names_by_description = defaultdict(set)
    for path, field in FIELDS.items():
        names_by_description[field.description].add(path.rpartition(".")[2])
    assert [names for names in names_by_description.values() if len(names) > 1] == []


def test_reference_page_matches_schema():
    page = (REPOSITORY / "docs/task_reference.md").read_text()
    assert page == generate_reference_page(), "run `make docs`"
