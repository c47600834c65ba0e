"""The questions that an audit can ask. Tables, JSON, flags and the page follow from them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from diet_core.audit.evidence import Concept, Evidence, FunctionT, is_per_concept, needs_of
from diet_core.audit.finding import Answer, Bound, Finding, NotApplicable, Unmeasured
from diet_core.progress import Work


@dataclass(frozen=True)
class Question:
    """A registered function. Most checks are one question, and a few ask theirs in several ways."""

    check: str
    key: str
    text: str
    measure: str
    bound: Bound
    shows_forgetting: bool
    is_optional: bool  # its check can have a verdict where this has nothing to measure on
    function: Callable[..., Any]

    @property
    def is_per_concept(self) -> bool:
        return is_per_concept(needs_of(self.function))

    def ask(self, evidence: Evidence, concept: Concept | None) -> Work[Finding]:
        """Return the finding on a concept, or on the whole edit."""
        try:
            found = yield from evidence.call(self.function, concept)
        except Unmeasured as reason:
            applies = not isinstance(reason, NotApplicable)
            sentence = f"{'Not measured' if applies else 'Does not apply'}: {reason}."
            found = Answer(status="unmeasured", sentence=sentence, applies=applies)
        return Finding(
            check=self.check,
            key=self.key,
            concept=concept.name if concept else None,
            question=self.text,
            measure=self.measure,
            bound=self.bound,
            **vars(found),
        )


QUESTIONS: dict[str, Question] = {}  # by key


def check(
    name: str,
    question: str,
    measure: str,
    *,
    key: str | None = None,
    bound: Bound = "at most",
    shows_forgetting: bool = True,
    is_optional: bool = False,
) -> Callable[[FunctionT], FunctionT]:
    """Register a function from evidence to an Answer. `key` parts the questions of one check."""

    def register(function: FunctionT) -> FunctionT:
        QUESTIONS[key or name] = Question(
            name, key or name, question, measure, bound, shows_forgetting, is_optional, function
        )
        return function

    return register
