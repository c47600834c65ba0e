import pytest

from diet_core.audit.registry import Concept, Evidence
from diet_core.audit.runner import CHECKS
from diet_core.utils.progress import drain


@pytest.fixture(scope="session")
def ask():
    """ask("search", pool, alpha) is one finding, on evidence that the test has made."""

    questions = {question.key: question for check in CHECKS.values() for question in check}

    def finding(key, *evidence):
        return drain(questions[key].ask(Evidence(*evidence), Concept(0, "pug")))

    return finding
