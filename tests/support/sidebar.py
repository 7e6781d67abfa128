"""The run panel and the inbox on a `Lab`'s page."""

from playwright.sync_api import expect


class Sidebar:
    def __init__(self, lab):
        self.page = lab.page
        self.node = lab.page.locator(".nbgate-sidebar")
        self.dialog = lab.page.locator(".nbgate-dialog")

    def open(self, tab="Run"):
        if not self.node.is_visible():
            self.page.locator(".jp-SideBar [data-id='nbgate-sidebar']").click()
        self.node.get_by_role("tab", name=tab).click()
        return self

    def says(self, headline):
        expect(self.node.get_by_role("status")).to_have_text(headline)
        expect(self.node).to_be_visible()

    def shows(self, text):
        expect(self.node).to_contain_text(text)

    def button(self, label):
        return self.node.get_by_role("button", name=label, exact=True)

    def click(self, label):
        self.button(label).click()

    def answer(self, label, text=None):
        """Fill in the dialog, and click one of its buttons."""
        if text is not None:
            self.dialog.get_by_role("textbox").fill(text)
        self.dialog.get_by_role("button", name=label, exact=True).click()

    def approve(self, showing=""):
        self.click("Approve…")
        expect(self.dialog).to_contain_text(showing)
        self.answer("Approve")
        expect(self.dialog).to_have_count(0)

    def set(self, name, value):
        self.click(f"Set {name}")
        self.answer("Set", str(value))
        expect(self.dialog).to_have_count(0)
