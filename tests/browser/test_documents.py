"""Lint at the cells, the banner, the kept record and New Runbook, in JupyterLab."""

from playwright.sync_api import expect

from support import books
from support.documents import clear, executed, from_a_colleague, kept_files, rewrite
from support.engine import in_process
from support.page import holds

EXTENSION = True


def bar(lab, name):
    return lab.page.locator(f".nbgate-bar-{name}:visible")


def type_at_the_end(lab, line, text):
    lab.page.locator(".jp-NotebookPanel:visible .cm-line", has_text=line).first.click()
    lab.page.keyboard.press("End")
    lab.page.keyboard.type(text)


def test_a_colleagues_record_is_judged_kept_before_a_save_and_copied_for_a_new_run(world, lab):
    with in_process():
        executed(world)
    world.configure(workers=2)
    original = world.runbook.read_bytes()
    from_a_colleague(world)
    lab.visit(world)
    expect(bar(lab, "verdict")).to_contain_text("SIGNER NOT TRUSTED")
    assert (bar(lab, "verdict").bounding_box()["height"] < 32, world.home.path.exists()) == (True, False)

    lab.menu("Edit", "Clear Outputs of All Cells")  # As Run All does, but here the kernel cannot help.
    expect(bar(lab, "kept")).to_contain_text(str(world.home.path))
    lab.menu("File", "Reload Notebook from Disk")
    lab.page.get_by_role("button", name="Reload", exact=True).click()
    expect(bar(lab, "verdict")).not_to_contain_text("The page has changed")
    type_at_the_end(lab, "%load_ext nbgate", " ")
    lab.page.keyboard.press("Control+s")
    expect(bar(lab, "verdict")).to_contain_text("ALTERED")
    (kept,) = kept_files(world)
    expect(bar(lab, "kept")).to_contain_text(str(kept))
    assert kept.read_bytes() == original
    lab.page.locator(".jp-WindowedPanel-outer:visible").evaluate("node => node.scrollTo(0, 9999)")
    bar(lab, "verdict").get_by_role("button", name="cell 2").click()
    expect(lab.page.locator(".jp-Cell.jp-mod-active", has_text="%load_ext")).to_be_in_viewport()

    bar(lab, "kept").get_by_role("button", name="Fresh run copy").click()
    expect(lab.page.locator(".lm-TabBar-tab.jp-mod-current")).to_contain_text(".run.ipynb")
    lab.ready()
    lab.run_all()
    world.approve()
    bar(lab, "verdict").get_by_role("button", name="Save").click()
    expect(bar(lab, "verdict")).to_contain_text("AUTHENTIC")
    expect(bar(lab, "verdict")).to_have_attribute("data-tone", "good")
    (copy,) = world.folder.glob("tune.*.run.ipynb")
    assert (world.verify(copy).verdict, kept_files(world)) == ("authentic", [kept])


def test_a_new_runbook_replaces_no_file_and_shows_its_findings_until_they_are_mended(world, lab):
    before, page = world.save(books.ONE_STEP).read_bytes(), lab.page
    lab.visit(world)
    page.evaluate(
        "cwd => { window.jupyterapp.commands.execute('launcher:create', {cwd}); }",
        str(world.folder.relative_to(lab.root)),
    )
    page.locator(".jp-LauncherCard:visible", has_text="New Runbook").click()
    page.get_by_label("Name", exact=True).fill("tune")
    page.keyboard.press("Enter")
    expect(page.locator(".nbgate-new")).to_contain_text("exists already")
    page.get_by_label("Name", exact=True).fill("notice")
    page.keyboard.press("Enter")
    expect(page.locator(".lm-TabBar-tab.jp-mod-current")).to_contain_text("notice.ipynb")
    assert world.runbook.read_bytes() == before
    lab.ready()

    type_at_the_end(lab, "# the file to write", "\nx = y")
    page.keyboard.press("Control+s")
    finding = page.locator(".jp-Cell", has_text="x = y").locator(".nbgate-finding")
    expect(finding).to_have_attribute("data-kind", "error")
    expect(bar(lab, "lint")).to_contain_text("error")
    assert finding.inner_text().removeprefix("Error: ")[:20] not in (world.folder / "notice.ipynb").read_text()
    for _ in "x = y":
        page.keyboard.press("Backspace")
    expect(page.locator(".nbgate-finding").first).to_have_attribute("data-kind", "outdated")
    page.keyboard.press("Control+s")
    expect(page.locator(".nbgate-finding, .nbgate-bar-lint")).to_have_count(0)


def test_a_record_is_restored_and_any_view_of_it_knows_of_a_new_tag(world, lab):
    with in_process():
        executed(world)
    rewrite(world.runbook, lambda cells: clear(cells[3:4]))
    lab.visit(world)
    bar(lab, "verdict").get_by_role("button", name="Restore outputs").click()
    holds(lab, "opened by")
    lab.save()
    expect(bar(lab, "verdict")).to_have_attribute("data-tone", "good")
    lab.page.evaluate(
        "() => window.jupyterapp.shell.currentWidget.model.cells.get(4).setMetadata('tags', ['parameters'])"
    )
    lab.command("docmanager:clone")
    expect(bar(lab, "verdict")).to_contain_text(["The page has changed since"] * 2)
