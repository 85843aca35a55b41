"""`turnkeeper.toml` and the Markdown files, as people save them."""

import os

import pytest

from tests.services.support import write
from turnkeeper import (
    Config,
    Forbidden,
    Host,
    InvalidArgument,
    LaunchRequest,
    NotFound,
    Provider,
    Skill,
    Subagent,
    TooLarge,
    Unsupported,
    resolve_launch,
)
from turnkeeper.testing import ScriptedAgent

TOML = """\
provider = "main"
shell = "bin/shell"
project = "app"
skills = ["skills", "/opt/skills"]

[providers.main]
secret_env = "MAIN_KEY"
model = "café-7"
"""
SKILL = "---\ndescription: >\n  Fills in forms,\n  café style\nlicense: MIT\nbeta: no\n---\n\n# PDF\n\n---\nUse it.\n"
SUBAGENT = "---\nname: critic\ndescription: 'Use when: done'\ntools: read, grep\nmodel: inherit\n---\nYou review.\n"
SKILL_PATH = ".agents/skills/pdf/SKILL.md"
SUBAGENT_PATH = ".agents/subagents/reviewer.md"

SAVED_AS = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "no final newline": lambda text: text.rstrip().encode(),
    "stray blanks": lambda text: ("\n" + text.replace("---\n", "--- \n", 2) + "\n  \n").encode(),
}


def launch_in(project, **config):
    return resolve_launch(LaunchRequest("chat", "turn", "prompt", None, None, str(project), Config(**config))).launch


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_files_read_the_same_however_they_are_saved(tmp_path, save):
    assert Config.load(write(tmp_path / "turnkeeper.toml", save(TOML))) == Config(
        provider="main",
        providers={"main": Provider(secret_env="MAIN_KEY", model="café-7")},
        shell=str(tmp_path / "bin/shell"),
        project=str(tmp_path / "app"),
        skills=[str(tmp_path / "skills"), "/opt/skills"],
    )
    files = {"AGENTS.md": "# Rules\n\nCafé.\n", "MEMORY.md": "Tea.\n", SKILL_PATH: SKILL, SUBAGENT_PATH: SUBAGENT}
    for name, text in files.items():
        write(tmp_path / name, save(text))
    launch = launch_in(tmp_path)
    assert (launch.instructions, launch.memory) == ("# Rules\n\nCafé.", "Tea.")
    folder, metadata = str((tmp_path / SKILL_PATH).parent), {"license": "MIT", "beta": "no"}
    assert launch.skills == (Skill("pdf", "Fills in forms, café style", "# PDF\n\n---\nUse it.", folder, metadata),)
    assert launch.subagents == (Subagent("critic", "Use when: done", "You review.", tools=("read", "grep")),)


@pytest.mark.parametrize(
    ("text", "kind", "named"),
    [
        ('modle = "x"', InvalidArgument, "unknown key 'modle'; the keys here are providers, provider, model"),
        ('[providers.main]\napi_key = "hunter2"', InvalidArgument, r"\[providers.main\], unknown key 'api_key'"),
        ('[providers.main]\nsecret_env = "sk-hunter2"', InvalidArgument, "name of an environment variable"),
        ('[providers.main]\nauth = "magic"', InvalidArgument, "auth must be one of"),
        ('[providers]\nmain = "x"', InvalidArgument, r"\[providers.main\]"),
        ('providers = ["main"]', InvalidArgument, "providers must be"),
        ('provider = "main"', InvalidArgument, "'main' is not among the providers"),
        ("model = 4", InvalidArgument, "model must be a str"),
        ('skills = "skills"', InvalidArgument, "skills must be a list"),
        ("subagents = [1]", InvalidArgument, "subagents must be a path"),
        ("\nmodel = big", InvalidArgument, "line 2"),
        ('model = "big"'.encode("utf-16"), InvalidArgument, "save it as UTF-8"),
        ('plugins = ["x"]', Unsupported, "plugin"),
        (None, NotFound, "does not exist"),
    ],
)
def test_a_bad_toml_file_is_named_with_its_fault_before_a_store_is_made(tmp_path, text, kind, named):
    path = tmp_path / "turnkeeper.toml"
    if text is not None:
        write(path, text)
    with pytest.raises(kind, match=named) as raised:
        Host(tmp_path / "agent.db", ScriptedAgent(), config=path)
    assert str(path) in str(raised.value) and "hunter2" not in str(raised.value)
    assert not (tmp_path / "agent.db").exists()


ALIASES = "---\na0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)) + "---\n"


@pytest.mark.parametrize(
    ("name", "text", "kind", "named"),
    [
        ("AGENTS.md", "Café".encode("cp1252"), InvalidArgument, "UTF-8"),
        ("MEMORY.md", "x" * (2**20 + 1), TooLarge, "larger"),
        (SKILL_PATH, "# PDF\n", InvalidArgument, "front matter"),
        (SKILL_PATH, "---\nname: pdf\n---\n", InvalidArgument, "description"),
        (SKILL_PATH, "---\njust words\n---\n", InvalidArgument, "key: value"),
        (SKILL_PATH, "---\nname: pdf\ndescription: Use when: asked\n---\n", InvalidArgument, "line 3.*quotes"),
        (SKILL_PATH, "---\ndescription: \x1b[1m\n---\n", InvalidArgument, "x001b"),
        (SKILL_PATH, ALIASES, InvalidArgument, "aliases"),
        (SUBAGENT_PATH, "---\ndescription: x\ntool: read\n---\n", InvalidArgument, "unknown field `tool`"),
        (SUBAGENT_PATH, "---\ndescription: x\nplugin: acme\n---\n", Unsupported, "plugin"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_markdown_file_is_named_with_its_fault(tmp_path, name, text, kind, named):
    path = write(tmp_path / name, text)
    with pytest.raises(kind, match=named) as raised:
        launch_in(tmp_path)
    assert str(path) in str(raised.value)


def test_a_project_may_link_within_itself_but_not_out(tmp_path):
    project, private = tmp_path / "project", write(tmp_path / "private", "mine")
    (project / "AGENTS.md").symlink_to(write(project / "NOTES.md", "Be brief."))
    assert launch_in(project).instructions == "Be brief."
    assert launch_in(project, memory=private).memory == launch_in(project, memory="../private").memory == "mine"
    (project / "MEMORY.md").symlink_to(private)
    with pytest.raises(Forbidden, match="outside the project"):
        launch_in(project)


def test_a_pipe_in_place_of_a_file_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "AGENTS.md")
    with pytest.raises(InvalidArgument, match="regular file"):
        launch_in(tmp_path)


def test_the_projects_definitions_replace_the_hosts_by_name(tmp_path):
    for folder in ("shared/pdf", "shared/csv", "single", "project/.agents/skills/pdf"):
        write(tmp_path / folder / "SKILL.md", f"---\ndescription: {folder}\n---\n")
    write(tmp_path / "project/.agents/subagents/README.md", "Put subagents here.")
    sources = [tmp_path / "shared", tmp_path / "single", Skill("inline", "a value", "")]
    launch = launch_in(tmp_path / "project", skills=sources)
    described = [skill.description for skill in launch.skills]
    assert (described, launch.subagents) == (["shared/csv", "project/.agents/skills/pdf", "single", "a value"], ())
