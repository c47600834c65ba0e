"""Guarded with a part taken away."""

from diet_core import Settings, register_method
from diet_core.methods.guarded.method import Guarded


class WithoutLevelling(Guarded):
    """Guarded with the same push for every image that opens the gate."""

    def amount(self, concept, fall, push):
        slope, offset = super().amount(concept, fall, push)
        return 0 * slope, 0 * offset + 1


class WithoutGate(WithoutLevelling):
    """Guarded with the same push for every image."""

    def gate(self, concept):
        gate, threshold = super().gate(concept)
        return 0 * gate, 0 * threshold - 1


class WithoutSaturation(Guarded):
    """Guarded with a push that goes on growing with the gate."""

    def units(self, concept, fall):
        return super().units(concept, fall)[:1]


def _registered(name, method_class):
    """Register a variant with Guarded's defaults, and return the settings that choose it."""
    guarded = Settings(method="guarded")
    register_method(name, learning_rate=guarded.default_rate, epochs=guarded.epochs)(method_class)
    return {"method": name}


ABLATIONS = {
    "without the gate": _registered("guarded-without-gate", WithoutGate),
    "without saturation": _registered("guarded-without-saturation", WithoutSaturation),
    "without levelling": _registered("guarded-without-levelling", WithoutLevelling),
}
