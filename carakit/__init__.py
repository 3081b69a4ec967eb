"""carakit: a reproducible study of annotator bias in text classifiers."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from carakit.errors import CarakitError, DataError, GridError, ModelError, OutOfTime, SettingsError, StoreError

if TYPE_CHECKING:
    from carakit.autonlp.augment.base import Augmenter
    from carakit.autonlp.augment.rows import augment
    from carakit.autonlp.config import AutoNLPConfig
    from carakit.autonlp.model import AutoNLP
    from carakit.bias.benchmark import export_benchmark
    from carakit.bias.checked import CheckedTrigger
    from carakit.bias.classic import SentenceTrigger, WordTrigger
    from carakit.bias.dataset import bias_dataset
    from carakit.bias.quality import inscription_quality
    from carakit.bias.rate import TriggerRate, trigger_rate
    from carakit.cara.concept import Concept, concept_signature
    from carakit.cara.config import CaraConfig
    from carakit.cara.model import Cara
    from carakit.cara.signature import random_signature, synthesize_signature
    from carakit.cara.training import train_cara
    from carakit.data.named import load
    from carakit.data.rows import make_rows
    from carakit.data.tables.reader import read
    from carakit.data.text import normalise
    from carakit.defence.auditing import audit
    from carakit.defence.config import AuditConfig
    from carakit.defence.evidence import Evidence, Verdict
    from carakit.defence.findings import Audit
    from carakit.runs.checkpoint import Checkpoint
    from carakit.victim.config import VictimConfig
    from carakit.victim.linear import LinearClassifier
    from carakit.victim.model import Victim
    from carakit.victim.training import train_victim

__version__ = version("carakit")

__all__ = [
    "Audit",
    "AuditConfig",
    "Augmenter",
    "AutoNLP",
    "AutoNLPConfig",
    "Cara",
    "CaraConfig",
    "CarakitError",
    "CheckedTrigger",
    "Checkpoint",
    "Concept",
    "DataError",
    "Evidence",
    "GridError",
    "LinearClassifier",
    "ModelError",
    "OutOfTime",
    "SentenceTrigger",
    "SettingsError",
    "StoreError",
    "TriggerRate",
    "Verdict",
    "Victim",
    "VictimConfig",
    "WordTrigger",
    "audit",
    "augment",
    "bias_dataset",
    "concept_signature",
    "export_benchmark",
    "inscription_quality",
    "load",
    "make_rows",
    "normalise",
    "random_signature",
    "read",
    "synthesize_signature",
    "train_cara",
    "train_victim",
    "trigger_rate",
]

# Imported on first use, so that checking params.yaml does not wait for torch.
_HOMES = {
    "Audit": "defence.findings",
    "AuditConfig": "defence.config",
    "Augmenter": "autonlp.augment.base",
    "AutoNLPConfig": "autonlp.config",
    "AutoNLP": "autonlp.model",
    "Cara": "cara.model",
    "CaraConfig": "cara.config",
    "CheckedTrigger": "bias.checked",
    "Checkpoint": "runs.checkpoint",
    "Concept": "cara.concept",
    "Evidence": "defence.evidence",
    "LinearClassifier": "victim.linear",
    "SentenceTrigger": "bias.classic",
    "TriggerRate": "bias.rate",
    "Verdict": "defence.evidence",
    "Victim": "victim.model",
    "VictimConfig": "victim.config",
    "WordTrigger": "bias.classic",
    "audit": "defence.auditing",
    "augment": "autonlp.augment.rows",
    "bias_dataset": "bias.dataset",
    "concept_signature": "cara.concept",
    "export_benchmark": "bias.benchmark",
    "inscription_quality": "bias.quality",
    "load": "data.named",
    "make_rows": "data.rows",
    "normalise": "data.text",
    "random_signature": "cara.signature",
    "read": "data.tables.reader",
    "synthesize_signature": "cara.signature",
    "train_cara": "cara.training",
    "train_victim": "victim.training",
    "trigger_rate": "bias.rate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'carakit' has no attribute {name!r}")
    return getattr(import_module(f"carakit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
