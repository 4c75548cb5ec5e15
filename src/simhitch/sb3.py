"""For people who keep their own Stable-Baselines3 set-up."""

from typing import Any

from simhitch.loading.extras import needs

with needs("sb3", "simhitch.sb3"):
    from simhitch.training.sb3.extractor import FieldsExtractor

__all__ = ["policy_kwargs"]


def policy_kwargs(env: Any) -> dict[str, Any]:
    """For an "MlpPolicy" on `to_sb3`'s `env`: pools over each Set, and convolves each image."""
    (fields, *_) = env.get_attr("fields")
    return {
        "features_extractor_class": FieldsExtractor,
        "features_extractor_kwargs": {"fields": fields},
    }
