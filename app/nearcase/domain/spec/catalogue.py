"""Common measurements, so that a spec can name one and get its units, range, aliases and codes."""

from collections.abc import Mapping
from dataclasses import dataclass

from nearcase.domain.matching import fold
from nearcase.domain.spec import LOINC, SNOMED, Category, Code, Kind


@dataclass(frozen=True)
class Scale:
    """Turns a value in some unit into the analyte's first unit."""

    factor: float
    offset: float = 0.0


@dataclass(frozen=True)
class Measurement:
    """The figures are in the first unit. The range holds what a living patient can have, however ill."""

    units: Mapping[str, Scale]
    minimum: float
    typical: float
    maximum: float


@dataclass(frozen=True)
class Analyte:
    label: str
    aliases: tuple[str, ...]
    kind: Kind
    codes: tuple[Code, ...] = ()
    measurement: Measurement | None = None
    categories: tuple[Category, ...] = ()


def _codes(system: str, codes: str) -> tuple[Code, ...]:
    return tuple(Code(system, code) for code in codes.split())


def _number(
    label: str, aliases: str, loinc: str, units: Mapping[str, float | Scale], span: tuple[float, float, float]
) -> Analyte:
    scales = {unit: scale if isinstance(scale, Scale) else Scale(scale) for unit, scale in units.items()}
    names = tuple(aliases.split(", "))
    return Analyte(label, names, Kind.NUMBER, _codes(LOINC, loinc), Measurement(scales, *span))


def _condition(label: str, aliases: str, snomed: str) -> Analyte:
    return Analyte(label, tuple(aliases.split(", ")), Kind.FLAG, _codes(SNOMED, snomed))


def _answer(name: str, aliases: str, snomed: str = "") -> Category:
    return Category(name, tuple(aliases.split(", ")), _codes(SNOMED, snomed))


_GLUCOSE = {"mg/dL": 1, "mmol/L": 18.016, "g/L": 100}
_CHOLESTEROL = {"mg/dL": 1, "mmol/L": 38.67, "g/L": 100}
_PRESSURE = {"mmHg": 1, "kPa": 7.50062}
_LENGTH = {"cm": 1, "m": 100, "in": 2.54}
_ELECTROLYTE = {"mmol/L": 1, "mEq/L": 1}
_ENZYME = {"U/L": 1, "IU/L": 1, "ukat/L": 60}
_PROTEIN = {"g/dL": 1, "g/L": 0.1}
_CELLS = {"10^9/L": 1, "10^3/uL": 1, "/uL": 0.001}

# fmt: off
CATALOGUE: Mapping[str, Analyte] = {
    # A FHIR record gives these two in its Patient, so they need no codes.
    "age": _number("Age", "年龄", "", {"years": 1, "months": 1 / 12}, (0, 55, 125)),
    "sex": Analyte("Sex", ("gender", "性别"), Kind.CATEGORY, categories=(
        _answer("female", "f, woman, 女, 女性"),
        _answer("male", "m, man, 男, 男性"),
    )),
    "smoking": Analyte("Smoking status", ("吸烟", "吸烟状况", "吸烟史"), Kind.CATEGORY,
                       _codes(LOINC, "72166-2"), categories=(
        _answer("never", "never smoker, never smoked, 从不, 从不吸烟, 从未吸烟", "266919005"),
        _answer("former", "former smoker, ex-smoker, 已戒烟, 曾经吸烟, 既往吸烟", "8517006"),
        _answer("current", "current smoker, 吸烟, 目前吸烟, 现在吸烟",
                "449868002 428041000124106 77176002 428071000124103 428061000124105 65568007"),
    )),

    "weight": _number("Weight", "body weight, 体重", "29463-7 3141-9",
                      {"kg": 1, "lb": 0.45359237, "g": 0.001}, (0.3, 70, 650)),
    "height": _number("Height", "body height, 身高", "8302-2", _LENGTH, (20, 170, 275)),
    "waist": _number("Waist circumference", "腰围", "8280-0 56086-2", _LENGTH, (30, 90, 300)),
    "bmi": _number("Body mass index", "体重指数, 体质指数", "39156-5", {"kg/m2": 1}, (7, 26, 200)),
    "systolic_bp": _number("Systolic blood pressure", "sbp, systolic, 收缩压", "8480-6",
                           _PRESSURE, (40, 125, 320)),
    "diastolic_bp": _number("Diastolic blood pressure", "dbp, diastolic, 舒张压", "8462-4",
                            _PRESSURE, (15, 78, 220)),
    "heart_rate": _number("Heart rate", "pulse, 心率, 脉搏", "8867-4", {"/min": 1}, (10, 72, 350)),
    "respiratory_rate": _number("Respiratory rate", "呼吸频率", "9279-1", {"/min": 1}, (2, 16, 120)),
    "temperature": _number("Body temperature", "体温", "8310-5",
                           {"°C": 1, "°F": Scale(5 / 9, -160 / 9)}, (13, 37, 47)),
    "oxygen_saturation": _number("Oxygen saturation", "spo2, 血氧饱和度", "59408-5 2708-6",
                                 {"%": 1}, (20, 97, 100)),
    "ejection_fraction": _number("Left ventricular ejection fraction", "lvef, 射血分数", "10230-1",
                                 {"%": 1}, (3, 60, 95)),

    "glucose": _number("Glucose", "blood glucose, 血糖", "2339-0 2345-7 15074-8 14749-6",
                       _GLUCOSE, (20, 105, 2700)),
    "fasting_glucose": _number("Fasting glucose", "fpg, fbg, 空腹血糖", "1558-6 14771-0",
                               _GLUCOSE, (20, 95, 1500)),
    "hba1c": _number("HbA1c", "a1c, glycated haemoglobin, 糖化血红蛋白", "4548-4 17856-6 59261-8",
                     {"%": 1, "mmol/mol": Scale(0.09148, 2.152)}, (2.5, 5.6, 25)),
    "total_cholesterol": _number("Total cholesterol", "cholesterol, chol, tc, 总胆固醇, 胆固醇",
                                 "2093-3 14647-2 35200-5", _CHOLESTEROL, (30, 195, 1500)),
    "hdl": _number("HDL cholesterol", "hdl-c, 高密度脂蛋白, 高密度脂蛋白胆固醇", "2085-9 14646-4",
                   _CHOLESTEROL, (4, 52, 300)),
    "ldl": _number("LDL cholesterol", "ldl-c, 低密度脂蛋白, 低密度脂蛋白胆固醇",
                   "13457-7 18262-6 2089-1 22748-8", _CHOLESTEROL, (8, 115, 1200)),
    "triglyceride": _number("Triglyceride", "triglycerides, tg, 甘油三酯", "2571-8 14927-8 35217-9",
                            {"mg/dL": 1, "mmol/L": 88.57, "g/L": 100}, (10, 130, 20000)),
    "creatinine": _number("Creatinine", "serum creatinine, 肌酐, 血肌酐", "2160-0 38483-4 14682-9",
                          {"mg/dL": 1, "umol/L": 1 / 88.4}, (0.1, 0.9, 35)),
    "uric_acid": _number("Uric acid", "urate, 尿酸", "3084-1 14933-6",
                         {"mg/dL": 1, "umol/L": 1 / 59.48}, (0.2, 5.5, 50)),
    "sodium": _number("Sodium", "serum sodium, 钠, 血钠", "2951-2 2947-0", _ELECTROLYTE, (90, 140, 210)),
    "potassium": _number("Potassium", "serum potassium, 钾, 血钾", "2823-3 6298-4",
                         _ELECTROLYTE, (1, 4.2, 12)),
    "bilirubin": _number("Total bilirubin", "总胆红素", "1975-2 14631-6",
                         {"mg/dL": 1, "umol/L": 1 / 17.104}, (0.02, 0.7, 90)),
    "albumin": _number("Albumin", "serum albumin, 白蛋白", "1751-7", _PROTEIN, (0.5, 4.2, 9)),
    "alt": _number("Alanine aminotransferase", "sgpt, 谷丙转氨酶", "1742-6", _ENZYME, (1, 25, 30000)),
    "ast": _number("Aspartate aminotransferase", "sgot, 谷草转氨酶", "1920-8", _ENZYME, (1, 25, 30000)),
    "alk_phosphatase": _number("Alkaline phosphatase", "alp, 碱性磷酸酶", "6768-6", _ENZYME, (3, 80, 20000)),
    "haemoglobin": _number("Haemoglobin", "hemoglobin, hb, hgb, 血红蛋白", "718-7", _PROTEIN, (1, 14, 27)),
    "platelets": _number("Platelets", "platelet count, plt, 血小板", "777-3", _CELLS, (1, 250, 5000)),
    "white_cells": _number("White cell count", "wbc, 白细胞", "6690-2", _CELLS, (0.01, 7, 1000)),

    "diabetes": _condition("Diabetes", "糖尿病", "73211009 44054006 46635009"),
    "hypertension": _condition("Hypertension", "高血压", "38341003 59621000"),
    "atrial_fibrillation": _condition("Atrial fibrillation", "房颤, 心房颤动", "49436004"),
}
# fmt: on

_BY_ANY_NAME = {
    fold(alias): name
    for name, analyte in CATALOGUE.items()
    for alias in (name, analyte.label, *analyte.aliases)
}


def analyte_called(name: str) -> str | None:
    """The analyte that a column of this name probably holds. Only a person can be sure."""
    return _BY_ANY_NAME.get(fold(name))
