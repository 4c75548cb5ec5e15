"""Says why a run did not learn what was meant, and what its policy does."""

from simhitch.diagnosis.curves import LearningCurve, early_warning
from simhitch.diagnosis.run import Diagnosis, diagnose
from simhitch.diagnosis.sampling import DIAGNOSIS_WORLDS
from simhitch.diagnosis.symptom import Symptom

__all__ = ["DIAGNOSIS_WORLDS", "Diagnosis", "LearningCurve", "Symptom", "diagnose", "early_warning"]
