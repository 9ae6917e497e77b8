"""Shape, audit and repair latent spaces in which each concept has its own orthogonal axes."""

from importlib import import_module
from typing import Any

# Names load on first use, so that importing the package imports neither torch nor fastai.
_HOMES = {
    "Audit": "workflows.audit.auditing",
    "BasisRefresh": "training.refresh",
    "Concept": "concepts",
    "ConceptClassifier": "workflows.repair.estimator",
    "ConceptData": "data.dataset",
    "ConceptModel": "models.concept_model",
    "ConceptWarning": "errors",
    "HeldOutCells": "workflows.repair.estimator",
    "InputError": "errors",
    "OrthogonalPooling": "geometry.pooling",
    "Settings": "settings",
    "Study": "workflows.studies.study",
    "TrainingError": "errors",
    "audit": "workflows.audit.auditing",
    "concept_learner": "training.learner",
    "explore": "views.explorer",
    "factorize": "workflows.audit.factorize",
    "fit": "workflows.fit",
    "label": "labeling",
    "load": "models.concept_model",
    "plot_audit": "views.figures",
    "plot_concept": "views.figures",
    "plot_history": "views.figures",
    "plot_images": "views.plots",
    "plot_sweep": "views.figures",
    "read": "data.reading",
    "repair": "workflows.repair.repairing",
    "reproduce": "workflows.studies.reproduce",
    "rnc_loss": "geometry.losses",
    "supcon_loss": "geometry.losses",
    "sweep": "workflows.studies.sweep",
    "train": "runs",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
