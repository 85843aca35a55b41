"""What providers' errors mean, in their own words."""

import pytest

from turnkeeper.agents.toolkit import Failure, ProviderError, StreamCut, classify
from turnkeeper.agents.toolkit.failures import backoff


@pytest.mark.parametrize(
    ("status", "said", "kind"),
    [
        (400, "Your credit balance is too low to access the Anthropic API.", "fatal"),
        (400, "You have reached your specified API usage limits.", "fatal"),
        (400, "API key not valid. Please pass a valid API key.", "fatal"),
        (400, "User location is not supported for the API use.", "fatal"),
        (400, "Unsupported parameter: 'temperature' is not supported with this model.", "fatal"),
        (400, "Invalid schema for function 'read_file'", "fatal"),
        (401, "Incorrect API key", "fatal"),
        (402, "Pay up", "fatal"),
        (404, "The model does not exist", "fatal"),
        (429, "You exceeded your current quota. code: insufficient_quota", "fatal"),
        (429, "You exceeded your current quota, please check your plan and billing details. RetryInfo", "rate_limit"),
        (429, "Too many tokens per minute", "rate_limit"),
        (429, "Request too large for the model on tokens per min", "overflow"),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", "overflow"),
        (400, "input length and `max_tokens` exceed context limit", "overflow"),
        (400, "request (75000 tokens) exceeds the available context size (25000 tokens)", "overflow"),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8).", "overflow"),
        (500, "the request exceeds the context length", "overflow"),
        (413, "Payload Too Large", "overflow"),
        (400, "Could not process image", "content"),
        (400, "messages.1.content.0: Invalid `signature` in `thinking` block", "content"),
        (404, "Item with id 'rs_1' not found.", "content"),
        (400, "Encrypted content organization_id did not match the target organization.", "content"),
        (403, "This model requires moderation. Your input was flagged for violence.", "content"),
        (403, "Your account was flagged.", "fatal"),
        (None, "{'code': 'invalid_prompt', 'message': 'We have limited access for safety reasons.'}", "content"),
        (500, "image input is not supported - hint: you may need to provide the mmproj", "content"),
        (500, "failed to process inputs: image: unknown format", "content"),
        (400, "No.", "unexplained"),
        (408, "", "outage"),
        (500, "Oops", "outage"),
        (529, "Overloaded", "outage"),
        (None, "overloaded_error", "outage"),
        (None, "Rate limit reached", "rate_limit"),
        (None, "Something else", "fatal"),
    ],
)
def test_an_error_is_known_by_its_status_and_its_words(status, said, kind):
    assert classify(ProviderError(said, status_code=status)).kind == kind


def test_a_broken_connection_is_an_outage_however_it_is_wrapped():
    wrapped = RuntimeError("the node failed")
    wrapped.__cause__ = ConnectionResetError()
    assert [classify(each).kind for each in (wrapped, StreamCut(), KeyError("x"))] == ["outage", "outage", "fatal"]


def test_delays_grow_and_five_of_them_outlast_two_minutes():
    delays = [backoff(Failure("outage"), StreamCut(), starts).after for starts in range(1, 6)]
    assert delays == sorted(delays)
    assert (delays[0] < 2, sum(delays) > 120) == (True, True)
    assert backoff(Failure("outage", retry_after=0), StreamCut(), 3).after >= 9
    assert backoff(Failure("outage", retry_after=40), StreamCut(), 2).after == 40
