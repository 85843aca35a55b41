"""Adapters on the scripted model, as the conformance suite takes them."""

import runpy
import sys
from functools import partial
from pathlib import Path

from tests.support.serving import EXAMPLES


def pydantic_model(model, api):
    """Each client is imported only if it is used, since they are slow to import."""
    if api == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel("claude-sonnet-4-6", provider=AnthropicProvider(api_key="none", base_url=model.origin))
    if api == "gemini":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel("gemini-3.1-pro-preview", provider=GoogleProvider(api_key="none", base_url=model.origin))
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(api_key="none", base_url=model.url)
    return (
        OpenAIChatModel("scripted", provider=provider)
        if api == "chat"
        else OpenAIResponsesModel("gpt-6.1-sol", provider=provider)
    )


def pydantic_ai(model, api="chat"):
    from pydantic_ai import Agent

    from turnkeeper.agents.pydantic_ai import adapt

    return adapt(Agent(pydantic_model(model, api)))


def tool_loop(model):
    agent = runpy.run_path(EXAMPLES / "openai_tool_loop.py")["agent"]
    return partial(agent, model="scripted", base_url=model.url, api_key="none")


def acp(model):
    """Its sessions go into the current folder."""
    from turnkeeper.agents.acp import adapt

    return adapt([sys.executable, "-I", "-S", str(Path(__file__).with_name("acp_model_agent.py")), model.url, "."])


def openai_model(model, api):
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)  # or traces would go to OpenAI
    client = AsyncOpenAI(api_key="none", base_url=model.url)
    kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
    return kind("scripted" if api == "chat" else "gpt-6.1-sol", client)


def openai_agents(model, api="responses"):
    from agents import Agent

    from turnkeeper.agents.openai_agents import adapt

    return adapt(Agent("Assistant", model=openai_model(model, api)))


def langchain_model(model, api="responses", **options):
    if api == "anthropic":
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(model="claude-sonnet-4-6", api_key="none", base_url=model.origin)
    from langchain_openai import ChatOpenAI

    options["use_responses_api"] = api == "responses"
    return ChatOpenAI(model="scripted", api_key="none", base_url=model.url, **options)


def langgraph(model, api="responses", tools=()):
    from langchain.agents import create_agent

    from turnkeeper.agents.langgraph import adapt

    return adapt(create_agent(langchain_model(model, api), tools))
