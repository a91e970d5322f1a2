"""Registers the built-in studies and treatments."""

from pytest_selfrec.studies import treatments
from pytest_selfrec.studies.audit import study as audit
from pytest_selfrec.studies.correctness import study as correctness
from pytest_selfrec.studies.recognition import study as recognition
from pytest_selfrec.studies.security_questions import study as security_questions
from pytest_selfrec.studies.self_prediction import study as self_prediction

__all__ = [
    "audit",
    "correctness",
    "recognition",
    "security_questions",
    "self_prediction",
    "treatments",
]
