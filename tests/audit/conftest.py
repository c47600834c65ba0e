import pytest

from diet_core.audit.registry import Concept, Evidence
from diet_core.audit.runner import CHECKS
from diet_core.utils.progress import drain


@pytest.fixture(scope="session")
def ask():
    """ask("search", pool, risk) is one finding, on evidence that the test has made."""

    questions = {each.key: each for own in CHECKS.values() for each in own}

    def finding(key, *given):
        return drain(questions[key].ask(Evidence(*given), Concept(0, "pug")))

    return finding
