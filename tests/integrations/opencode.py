"""How to run opencode so that it talks to the scripted model on loopback, and to nothing else."""

import json
from pathlib import Path

COMMAND = [str(Path(__file__).parent / "node_modules" / ".bin" / "opencode"), "acp"]

_DISABLED = (
    *("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"),
    *("CLAUDE_CODE", "EXTERNAL_SKILLS", "PROJECT_CONFIG", "EMBEDDED_WEB_UI"),
)


def environment(home, model_url):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": model_url, "apiKey": "scripted"},
        "models": {"model": {}, "titles": {}},
    }
    config = {
        "share": "disabled",
        "enabled_providers": ["scripted"],
        "provider": {"scripted": provider},
        "model": "scripted/model",
        "small_model": "scripted/titles",
        "permission": {"bash": "ask", "edit": "ask"},
    }
    return {
        **{f"OPENCODE_DISABLE_{name}": "1" for name in _DISABLED},
        **{f"XDG_{name}_HOME": str(home / name.lower()) for name in ("CACHE", "CONFIG", "DATA", "STATE")},
        "HOME": str(home),
        "OPENCODE_PURE": "1",
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        "npm_config_offline": "true",
        "NO_PROXY": "127.0.0.1,localhost",
        "no_proxy": "127.0.0.1,localhost",
    }
