"""The obvious way: a synchronous route, a numpy GRNN, and an ORM commit as durable as ours."""

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from sqlalchemy import JSON, create_engine, event
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column


class Base(DeclarativeBase):
    pass


class Score(Base):
    __tablename__ = "scores"
    id: Mapped[int] = mapped_column(primary_key=True)
    patient_id: Mapped[str] = mapped_column(index=True)
    features: Mapped[list[float]] = mapped_column(JSON)
    probability: Mapped[float]


class Case(BaseModel):
    patient_id: str
    features: list[float]


engine = create_engine("sqlite:///plain.db")
event.listen(
    engine,
    "connect",
    lambda sqlite, _: sqlite.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL"),
)
Base.metadata.create_all(engine)
table = np.load("table.npy")
rows, outcomes = table[:, :-1], table[:, -1]
app = FastAPI()


@app.post("/", status_code=201)
def score(case: Case) -> dict[str, float]:
    distances = ((rows - case.features) ** 2).sum(axis=1)
    weights = np.exp((distances.min() - distances) / 2)
    probability = float(weights @ outcomes / weights.sum())
    with Session(engine) as session, session.begin():
        session.add(Score(patient_id=case.patient_id, features=case.features, probability=probability))
    return {"probability": probability}
