"""Record linkage: whether two rows are one patient's.

Identifiers and dates decide first. Values decide only where they identify a patient, or where one table is a
copy of another. Any other rows are different patients.
"""
