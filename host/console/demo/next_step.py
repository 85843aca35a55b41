"""The command that opens the chat, for whichever way the demo was installed and started."""

import os
import shlex
import shutil
import sys
from importlib.util import find_spec


def chat_command() -> str:
    if named := os.environ.get("TURNKEEPER_CHAT_COMMAND"):  # by `make demo`
        return named
    on_path = shutil.which("turnkeeper")
    is_this_one = on_path and os.path.realpath(on_path) == os.path.realpath(sys.argv[0])
    chat = shlex.join(["turnkeeper" if is_this_one else sys.argv[0], "chat"])
    if find_spec("textual"):
        return chat
    # uv is what makes environments without pip.
    by_pip, by_uv = [sys.executable, "-m", "pip", "install"], ["uv", "pip", "install", "--python", sys.executable]
    return f"{shlex.join(by_pip if find_spec('pip') else by_uv)} textual && {chat}"
