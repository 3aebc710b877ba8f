"""Uses a bandit through Microsoft's Personalizer client: personalizer.py ENDPOINT teach|check."""

import sys

from azure.cognitiveservices.personalizer import PersonalizerClient
from azure.cognitiveservices.personalizer.models import ErrorResponseException, RankableAction, RankRequest
from msrest.authentication import CognitiveServicesCredentials

LIKES = {"morning": "juice", "evening": "pasta"}
ACTIONS = [
    RankableAction(id="pasta", features=[{"taste": "salty", "spice": 2}, {"nutrition": {"cuisine": "italian"}}]),
    RankableAction(id="ice cream", features=[{"taste": "sweet", "cold": True}, {"_note": "not a feature"}]),
    RankableAction(id="juice", features=[{"taste": "sweet", "tags": ["drink", "fruit"], "spice": 0}]),
]

endpoint, step = sys.argv[1:]
client = PersonalizerClient(endpoint, CognitiveServicesCredentials("a key"))


def rank(time, table="7", **more):
    context = [{"time": time}, {"seat": {"table": table}}]
    return client.rank(RankRequest(actions=ACTIONS, context_features=context, **more))


def teach():
    for index in range(300):
        time = list(LIKES)[index % 2]
        # One name holds numbers and strings in turn, which Personalizer allows.
        answer = rank(time, table=[4, "7", "terrace"][index % 3], event_id=f"event {index}")
        assert answer.event_id == f"event {index}"
        assert answer.ranking[0].id == answer.reward_action_id
        assert abs(sum(action.probability for action in answer.ranking) - 1) < 1e-9
        client.events.reward(answer.event_id, value=float(answer.reward_action_id == LIKES[time]))

    barred = rank("morning", excluded_actions=["pasta", "ice cream"])
    assert [(one.id, one.probability) for one in barred.ranking] == [("juice", 1), ("pasta", 0), ("ice cream", 0)]
    client.events.reward(barred.event_id, value=1)
    client.events.activate(rank("morning", defer_activation=True).event_id)
    client.events.reward(rank("morning", defer_activation=True).event_id, value=1)
    try:
        rank("morning", excluded_actions=[action.id for action in ACTIONS])
    except ErrorResponseException as refusal:
        assert refusal.error.error.code == "InvalidRankRequest"
    else:
        raise AssertionError("a rank with no action left was answered")


def check():
    for time, liked in LIKES.items():
        chances = {action.id: action.probability for action in rank(time).ranking}
        assert chances[liked] > 0.9, chances
    client.events.reward("event 0", value=1)


{"teach": teach, "check": check}[step]()
