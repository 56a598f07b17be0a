"""The three models that a member's pages name, and which stored model each of them is."""

from collections.abc import Container

from alphatune.methods import free_model_is_pilot
from alphatune.terms import Terms

OWN, FREE, FINAL = "own model", "free sample", "final model"
USABLE = ("solo", "fedavg", "delivered", "personal")
"""The models that `predict` can apply. A tie goes to the earlier, which owes less to the others."""
STYLES = {OWN: "solo", FREE: "fedavg", FINAL: "personal"}
"""The class of the stylesheet by which each is drawn."""


def last_of(scored: Container[str]) -> str:
    """The stored model that a member ends with."""
    return next(model for model in ("personal", "delivered", "fedavg") if model in scored)


def shown(scored: Container[str]) -> dict[str, str]:
    """By the name on the pages, the stored model. Only a licensed member has a final one."""
    if "delivered" not in scored:
        return {OWN: "solo", FREE: last_of(scored)}
    return {OWN: "solo", FREE: "unpaid" if "unpaid" in scored else "fedavg", FINAL: last_of(scored)}


def yours(name: str) -> str:
    """One of the three names within a sentence to a member."""
    return f"the {name}" if name == FREE else f"your {name}"


def meanings(terms: Terms) -> dict[str, str]:
    """What each stored model is, for the table of details."""
    free = "The pilot, a short run of FedAvg by all" if free_model_is_pilot(terms) else "FedAvg, run by all"
    return {
        "solo": "Trained on your rows alone",
        "trees": "Boosted trees on your rows alone",
        "fedavg": f"{free}, before any fine-tuning",
        "unpaid": "Your best model before the offers",
        "delivered": "The shared model that the licensed receive, before any fine-tuning",
        "personal": "The best of your models after fine-tuning on your rows",
        "baseline": "The model that you use today, whose scores stay in your own folder",
    }
