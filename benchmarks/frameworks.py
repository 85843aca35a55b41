"""An agent of each framework, whose model streams a reply at once and in process.

Each function is given `found`, to which the model adds the length of each request's history. It returns a turn of the
bare agent, which keeps its history in a list, and the same agent adapted.
"""

from collections.abc import Awaitable, Callable

from benchmarks.agents import DELTA
from benchmarks.steps import DELTAS, REPLY
from turnkeeper import Agent

Framework = Callable[[list[int]], tuple[Callable[[str], Awaitable[str]], Agent]]


def pydantic_ai(found: list[int]):
    from pydantic_ai import Agent
    from pydantic_ai.models.function import FunctionModel

    from turnkeeper.agents.pydantic_ai import adapt

    async def stream(messages, info):
        found.append(len(messages))
        for _ in range(DELTAS):
            yield DELTA

    async def drain(context, events) -> None:
        async for _ in events:
            pass

    async def bare(text: str) -> str:
        result = await agent.run(text, message_history=history, event_stream_handler=drain)
        history[:] = result.all_messages()
        return result.output

    agent, history = Agent(FunctionModel(stream_function=stream)), []
    return bare, adapt(agent, auto_compact=False)


def langgraph(found: list[int]):
    from langchain.agents import create_agent
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessageChunk
    from langchain_core.outputs import ChatGenerationChunk

    from turnkeeper.agents.langgraph import adapt

    class Model(BaseChatModel):
        _llm_type = "instant"

        def _generate(self, *_, **__):
            raise NotImplementedError("it only streams")

        async def _astream(self, messages, stop=None, run_manager=None, **_):
            found.append(len(messages))
            for _ in range(DELTAS):
                yield ChatGenerationChunk(message=AIMessageChunk(DELTA))

    async def bare(text: str) -> str:
        given = {"messages": [*history, ("user", text)]}
        async for mode, data in graph.astream(given, stream_mode=["messages", "values"]):
            if mode == "values":
                history[:] = data["messages"]
        return history[-1].text

    graph, history = create_agent(Model()), []
    return bare, adapt(graph, auto_compact=False)


def openai_agents(found: list[int]):
    import agents
    from openai.types import responses

    from turnkeeper.agents.openai_agents import adapt

    class Model(agents.Model):
        async def get_response(self, *_, **__):
            raise NotImplementedError("it only streams")

        async def stream_response(self, system_instructions, input, *_, **__):
            found.append(len(input))
            for _ in range(DELTAS):
                yield responses.ResponseTextDeltaEvent.model_construct(type="response.output_text.delta", delta=DELTA)
            text = responses.ResponseOutputText(type="output_text", text=REPLY, annotations=[])
            id = f"msg_{len(input)}"
            said = responses.ResponseOutputMessage(
                type="message", id=id, role="assistant", status="completed", content=[text]
            )
            response = responses.Response.model_construct(id=f"resp_{id}", output=[said], status="completed")
            yield responses.ResponseCompletedEvent.model_construct(type="response.completed", response=response)

    async def bare(text: str) -> str:
        result = agents.Runner.run_streamed(agent, [*history, {"role": "user", "content": text}], run_config=config)
        async for _ in result.stream_events():
            pass
        history[:] = result.to_input_list()
        return result.final_output

    agent, config, history = agents.Agent("assistant", model=Model()), agents.RunConfig(tracing_disabled=True), []
    return bare, adapt(agent, run_config=config, auto_compact=False)
