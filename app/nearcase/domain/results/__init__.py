"""From a patient's results, whichever way they came, to a case for one model."""
