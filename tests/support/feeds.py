"""Made-up results and HL7 messages, for the Framingham equation."""

from tests.support.live import eventually
from tests.support.service import Client, answered, days_ago

MODEL, HL7 = "framingham", {"Content-Type": "x-application/hl7-v2+er7"}
CODES = {
    "total_cholesterol": ("2093-3", "mg/dL"),
    "hdl": ("2085-9", "mg/dL"),
    "systolic_bp": ("8480-6", "mm[Hg]"),
}
# The paper's worked example, and its risk.
WOMAN = {
    "sex": "female",
    "age": 61,
    "total_cholesterol": 180,
    "hdl": 47,
    "systolic_bp": 124,
    "smoking": "current",
}
HER_RISK = 0.1048
# She is 61 throughout the last 100 days.
BORN = days_ago(round(61.5 * 365.25))
_HER_PID = f"||{BORN.replace('-', '')}|F|||1 Secretstreet"


def result(name, /, value, days=1, patient="p", **more):
    """By its LOINC code and with its unit, where it has those."""
    what = {"code": f"loinc|{CODES[name][0]}", "unit": CODES[name][1]} if name in CODES else {"name": name}
    return {"patient_id": patient, "observed_at": days_ago(days), "value": value, **what, **more}


def results_of(features=WOMAN, days=1, patient="p"):
    return [result(name, value, days, patient) for name, value in features.items()]


def moment(days):
    return days_ago(days).replace("-", "") + "093000"


def message(kind, *segments, sent=0, patient="p", pid="", header="P|2.5.1"):
    first = rf"MSH|^~\&|LAB|NORTH|NEARCASE|NORTH|{moment(sent)}||{kind}|42|{header}"
    return "\r".join([first, f"PID|1||{patient}^^^NORTH^MR||Secretname^Ann{pid}", *segments]) + "\r"


def admission(*segments, event="A01", pid=_HER_PID, **options):
    return message(f"ADT^{event}", *segments, pid=pid, **options)


def report(days, order="F1", status="F", smoking=False, sent=None, patient="p", **values):
    """An ORU^R01 with one order."""
    observations = [
        f"OBX|{at}|NM|{CODES[name][0]}^{name}^LN||{value}|{CODES[name][1]}|||||{status}"
        for at, (name, value) in enumerate(values.items(), 1)
    ]
    observations += [f"OBX|9|CWE|72166-2^Smoking^LN||77176002^Smoker^SCT||||||{status}"] * smoking
    segments = f"OBR|1||{order}|PANEL|||{moment(days)}", *observations, "NTE|1||A Secretnote"
    return message("ORU^R01", *segments, sent=days if sent is None else sent, patient=patient)


def codes_in(acknowledgement):
    return [line.split(line[3])[1] for line in acknowledgement.split("\r") if line.startswith("MSA")]


class Feed(Client):
    """A steward whose site's results are scored."""

    def watch(self, mode="on", model=MODEL):
        answered(self.put(f"/v1/models/{model}/watch", json={"mode": mode}))
        return self.caught_up(model)

    def caught_up(self, model=MODEL):
        eventually(lambda: not answered(self.get(f"/v1/models/{model}/watch"))["pending"], 30)
        return self

    def send(self, *results):
        return answered(self.post("/v1/results", json={"results": results}))

    def tell(self, text, **params):
        response = self.post("/v1/results", content=text, headers=HL7, params=params)
        assert response.status_code == 200, response.text
        return response.text

    def listed(self, model=MODEL, **params):
        items = answered(self.get(f"/v1/models/{model}/worklist", params=params))["items"]
        return {one["patient_id"]: one for one in items}

    def receipt(self, patient="p", model=MODEL):
        return answered(self.get(f"/v1/scores/{self.listed(model, show='all')[patient]['score_id']}"))

    def scores(self, patient="p"):
        return answered(self.of_patient(patient, "scores", MODEL))["items"]

    def points(self, patient="p"):
        return [(one["observed_at"], one["probability"]) for one in self.trend(patient, MODEL)["points"]]

    def waiting(self):
        items = answered(self.get(f"/v1/models/{MODEL}/waiting"))["items"]
        return {one["patient_id"]: one["missing"] for one in items}

    def risk_of(self, **changes):
        """That of the same values, sent as features."""
        return self.score(WOMAN | changes, model=MODEL)["probability"]
