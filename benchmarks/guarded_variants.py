"""Guarded with a part taken away."""

from diet_core import Settings, register_method
from diet_core.methods.guarded import Guarded


class WithoutGate(Guarded):
    """Guarded with the same push for every image."""

    levelling = 0.0

    def gate(self, concept):
        gate, threshold = super().gate(concept)
        return 0 * gate, 0 * threshold - 1


class WithoutSaturation(Guarded):
    """Guarded with a push that goes on growing with the gate."""

    def units(self, concept):
        return super().units(concept)[:1]


class WithoutLevelling(Guarded):
    levelling = 0.0


class WithoutVocabulary(Guarded):
    """Guarded with a push that holds only the kept names."""

    look_alike_weight = parent_weight = vocabulary_weight = 0.0


def _registered(name, method_class):
    """Register a variant with Guarded's defaults, and return the settings that choose it."""
    guarded = Settings(method="guarded")
    register_method(name, learning_rate=guarded.default_rate, epochs=guarded.epochs)(method_class)
    return {"method": name}


ABLATIONS = {
    "without the gate": _registered("guarded-without-gate", WithoutGate),
    "without saturation": _registered("guarded-without-saturation", WithoutSaturation),
    "without levelling": _registered("guarded-without-levelling", WithoutLevelling),
    "holding only kept names": _registered("guarded-without-vocabulary", WithoutVocabulary),
}
