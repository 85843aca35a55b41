"""What a person does on the page, and sees there."""


def expect(locator):
    from playwright.sync_api import expect  # `make test` collects this file without Playwright

    return expect(locator)


def box(page):
    return page.get_by_role("textbox", name="Message", exact=True)


def say(page, *texts):
    for text in texts:
        box(page).fill(text)
        box(page).press("Enter")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def row(page, text):
    return page.locator("#queue li").filter(has=page.get_by_text(text, exact=True))


def shows_queue(page, texts):
    expect(page.locator("#queue .text")).to_have_text(list(texts))


def start(page, puppet, text="A", queued=""):
    """A turn that has taken `text`, and takes no more until it is made steerable."""
    say(page, text)
    turn = puppet.next_turn()
    turn.set("steerable", False)
    assert turn.texts() == [text]
    say(page, *queued)
    shows_queue(page, queued)
    return turn
