"""A small ACP agent whose words come from the scripted model: `acp_model_agent.py URL FOLDER`.

It has no tools. It keeps its sessions in FOLDER, and reports thoughts, usage, stop reasons and the model's errors.
"""

import json
import sys
import threading
import urllib.error
import urllib.request
import uuid
from pathlib import Path

URL, FOLDER = sys.argv[1], Path(sys.argv[2])
STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}
CAPABILITIES = {"loadSession": True, "promptCapabilities": {"image": True}}
writing, prompts = threading.Lock(), {}


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def end_prompt(session, id, **outcome):
    if prompts.get(session) == id and prompts.pop(session, None) is not None:
        send(id=id, **outcome)


def content(block):
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": f"data:{block['mimeType']};base64,{block['data']}"}}
    return {"type": "text", "text": block.get("text") or block.get("uri", "")}


def chunks(messages):
    body = json.dumps({"model": "scripted", "stream": True, "messages": messages}).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{URL}/chat/completions", body) as response:
        yield from (json.loads(line[6:]) for line in response if line.startswith(b"data: {"))


def prompt(id, session, blocks):
    path, said = FOLDER / session, ""
    messages = [*json.loads(path.read_text()), {"role": "user", "content": list(map(content, blocks))}]
    path.write_text(json.dumps(messages))
    error = "Connection error: the stream broke off"
    try:
        for chunk in chunks(messages):
            if prompts.get(session) != id:
                return
            if "error" in chunk:
                error = json.dumps(chunk)
                break
            (choice,) = chunk["choices"]
            said += choice["delta"].get("content", "")
            for name, kind in (("reasoning_content", "agent_thought_chunk"), ("content", "agent_message_chunk")):
                if text := choice["delta"].get(name):
                    update = {"sessionUpdate": kind, "content": {"type": "text", "text": text}}
                    send(method="session/update", params={"sessionId": session, "update": update})
            if choice["finish_reason"]:
                if said.strip():
                    kept = said.encode(errors="replace").decode()
                    path.write_text(json.dumps([*messages, {"role": "assistant", "content": kept}]))
                given, made, total = chunk["usage"].values()
                usage = {"inputTokens": given, "outputTokens": made, "totalTokens": total}
                reason = STOP_REASONS.get(choice["finish_reason"], "end_turn")
                end_prompt(session, id, result={"stopReason": reason, "usage": usage})
                return
    except urllib.error.HTTPError as refusal:
        error = f"API Error: {refusal.code} {refusal.read().decode()}"
    end_prompt(session, id, error={"code": -32603, "message": error})


for message in map(json.loads, sys.stdin):
    id, params = message.get("id"), message.get("params") or {}
    session = params.get("sessionId")
    match message.get("method"):
        case "initialize":
            send(id=id, result={"protocolVersion": 1, "agentCapabilities": CAPABILITIES})
        case "session/new":
            (FOLDER / (session := uuid.uuid4().hex)).write_text("[]")
            send(id=id, result={"sessionId": session})
        case "session/load":
            send(id=id, result={})
        case "session/prompt":
            prompts[session] = id
            threading.Thread(target=prompt, args=(id, session, params["prompt"]), daemon=True).start()
        case "session/cancel":
            end_prompt(session, prompts.get(session), result={"stopReason": "cancelled"})
        case _ if id is not None:
            send(id=id, error={"code": -32601, "message": "Method not found"})
