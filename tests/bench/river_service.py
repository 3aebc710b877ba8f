"""The peer: River's logistic regression behind FastAPI. It stores nothing."""

from fastapi import FastAPI
from pydantic import BaseModel
from river import linear_model, preprocessing

app = FastAPI()
model = preprocessing.StandardScaler() | linear_model.LogisticRegression()


class Question(BaseModel):
    features: dict[str, float]


class Example(Question):
    target: int


@app.post("/predict")
async def predict(question: Question) -> dict[str, float]:
    return {"probability": model.predict_proba_one(question.features)[True]}


@app.post("/learn")
async def learn(example: Example) -> dict[str, int]:
    model.learn_one(example.features, bool(example.target))
    return {"learned": 1}
