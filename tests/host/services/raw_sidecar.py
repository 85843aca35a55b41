"""A sidecar without the library. It makes the calls that its input lists, and replies with their outcomes."""

import json
import sys

starts = []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    message = json.loads(sys.stdin.readline() or sys.exit())
    if message.get("method") == "initialize":
        send(id=message["id"], result={"protocol": message["params"]["protocol"]})
    elif message.get("method") == "start":
        starts.append(message["params"])
    return message


def call(method, params):
    send(id="call", method=method, params=params)
    while (answer := receive()).get("id") != "call":
        pass
    return answer["error"]["data"]["code"] if "error" in answer else answer["result"]


while True:
    while not starts:
        receive()
    own = {"run": starts.pop(0)["run"]}
    (message,) = call("take", own | {"seen": 0})
    outcomes = [call(method, own | params) for method, params in json.loads(message["text"])]
    send(method="emit", params=own | {"text": json.dumps(outcomes)})
    send(method="end", params=own | {"outcome": "completed"})
