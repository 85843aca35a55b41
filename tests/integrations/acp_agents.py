"""How to run each real ACP agent so that it talks to the scripted model on loopback, and to nothing else."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

from tests.support.model_server import ToolCall

HERE = Path(__file__).parent
KEY = "a-dummy-key"


@cache
def node_folder():
    return subprocess.check_output([HERE / "install-node"], text=True).strip()


class RealAgent:
    """`home` is an empty folder. A subclass gives `program`, `settings`, and `shell`, the call of a command."""

    def __init__(self, home, model):
        self.home = home
        self.model = model

    @property
    def command(self):
        name, *arguments = self.program
        return [str(HERE / "acp" / "node_modules" / ".bin" / name), *arguments]

    def environment(self):
        return {
            **{f"XDG_{name}_HOME": str(self.home / name.lower()) for name in ("CACHE", "CONFIG", "DATA", "STATE")},
            "HOME": str(self.home),
            "PATH": os.pathsep.join([node_folder(), os.environ["PATH"]]),
            "npm_config_offline": "true",
            **self.settings(),
        }

    def write(self, name, text):
        (self.home / name).parent.mkdir(exist_ok=True)
        (self.home / name).write_text(text)


class Claude(RealAgent):
    program = ("claude-agent-acp",)

    def settings(self):
        return {
            "ANTHROPIC_BASE_URL": self.model.origin,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
        }

    def shell(self, command):
        return ToolCall("Bash", {"command": command, "description": "Runs a command"})


class Codex(RealAgent):
    program = ("codex-acp",)

    def settings(self):
        self.write(
            ".codex/config.toml",
            f"""
            model = "gpt-5.5"
            model_provider = "scripted"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false

            [model_providers.scripted]
            name = "scripted"
            base_url = "{self.model.url}"
            wire_api = "responses"
            requires_openai_auth = true
            request_max_retries = 0
            stream_max_retries = 0
            """,
        )
        return {"OPENAI_API_KEY": KEY}

    def shell(self, command):
        """Without the escalation, a command runs unasked in a sandbox where it can change nothing."""
        escalated = {"sandbox_permissions": "require_escalated", "justification": "It writes"}
        return ToolCall("exec_command", {"cmd": command, **escalated})


class Gemini(RealAgent):
    program = ("gemini", "--acp", "--model", "gemini-2.5-flash")

    def settings(self):
        settings = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 1},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
        }
        self.write(".gemini/settings.json", json.dumps(settings))
        return {"GOOGLE_GEMINI_BASE_URL": self.model.origin, "GEMINI_API_KEY": KEY, "GEMINI_CLI_NO_RELAUNCH": "true"}

    def shell(self, command):
        return ToolCall("run_shell_command", {"command": command, "description": "Runs a command"})


class Opencode(RealAgent):
    program = ("opencode", "acp")

    def settings(self):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": self.model.url, "apiKey": KEY},
            "models": {"model": {}},
        }
        config = {
            "share": "disabled",
            "enabled_providers": ["scripted"],
            "provider": {"scripted": provider},
            "model": "scripted/model",
            "small_model": "scripted/model",
            "permission": {"bash": "ask", "edit": "ask"},
        }
        disabled = (
            *("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"),
            *("CLAUDE_CODE", "EXTERNAL_SKILLS", "PROJECT_CONFIG", "EMBEDDED_WEB_UI"),
        )
        return {
            **{f"OPENCODE_DISABLE_{name}": "1" for name in disabled},
            "OPENCODE_PURE": "1",
            "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        }

    def shell(self, command):
        return ToolCall("bash", {"command": command, "description": "Runs a command"})
