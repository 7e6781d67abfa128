"""Seeded alterations of real executed notebooks. Each one says which finding it must lead to."""

import json
import random
from collections import Counter

import msgspec
import nbformat
import papermill.iorw
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from nbgate.audit import trust
from nbgate.audit.verify import verify
from nbgate.core.evidence import dsse, seal
from nbgate.core.evidence.content import EVIDENCE_MIME, cell_digest
from nbgate.core.model.journal import Chain
from nbgate.core.runbook.notebook import joined, parse_json, parse_notebook

NAMES = ("done", "blocked", "rollback", "browser", "papermill")
ROUNDS = 20
INSERTS = ("x", " ", "\n", "0", "\u200b", "\u202e", "é", "<b>", "# ", "\x00")


class Target:
    """A notebook to alter, and the means."""

    def __init__(self, document, other, sealed, rng):
        self.cells, self.other, self.rng = document["cells"], other, rng
        digests = [cell_digest(cell) for cell in parse_notebook(document).cells]
        sources = {cell.source for cell in sealed}
        planned = {cell.source for cell in sealed if not cell.extra}
        self.sealed = [i for i, digest in enumerate(digests) if digest.source in sources]
        self.planned = [i for i, digest in enumerate(digests) if digest.source in planned]
        self.evidence = evidence(document)
        self.journal = self.evidence["journal"]

    def cell(self, fits=lambda cell: True):
        index = self.rng.choice([i for i in self.sealed if fits(self.cells[i])])
        return index + 1, self.cells[index]

    def output(self, fits=lambda output: True):
        number, cell = self.cell(lambda cell: any(map(fits, cell.get("outputs", []))))
        return number, cell["outputs"], self.rng.choice([one for one in cell["outputs"] if fits(one)])

    def edit(self, value):
        text = joined(value)
        at = self.rng.randrange(len(text))
        edits = [text[:at] + self.rng.choice(INSERTS) + text[at:], text[:at] + text[at + 1 :]]
        return self.rng.choice([*edits, text[:at] + chr(ord(text[at]) ^ 1) + text[at + 1 :]])

    def event(self):
        return self.rng.randrange(len(self.journal))

    def rechain(self):
        """Mend the hashes, as anyone can."""
        chain = Chain(json.loads(self.journal[0])["run"])
        for position, line in enumerate(self.journal):
            entry = json.loads(line) | {"seq": chain.length, "prev": chain.head, "run": chain.id}
            self.journal[position] = json.dumps(entry, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
            chain.follow(self.journal[position].encode())
        return chain


def evidence(document):
    datas = [output.get("data", {}) for cell in document["cells"] for output in cell.get("outputs", [])]
    return next(data[EVIDENCE_MIME] for data in datas if EVIDENCE_MIME in data)


def is_card(output):
    return output.get("metadata", {}).get("nbgate") == "card"


def is_open(output):
    return EVIDENCE_MIME not in output.get("data", {})


def source(t):
    number, cell = t.cell(lambda cell: cell["cell_type"] == "code")
    cell["source"] = t.edit(cell["source"])
    return "source", number


def prose(t):
    number, cell = t.cell(lambda cell: cell["cell_type"] == "markdown")
    cell["source"] = t.edit(cell["source"])
    return "prose", number


def attachment(t):
    number, cell = t.cell(lambda cell: cell["cell_type"] == "markdown")
    cell["attachments"] = {"proof.png": {"image/png": t.edit("AAAA")}}
    return "prose", number


def tag(t):
    number, cell = t.cell(lambda cell: cell["cell_type"] == "code")
    cell["metadata"].setdefault("tags", []).append(t.rng.choice(["skip-execution", "raises-exception"]))
    return "source", number


def cell_type(t):
    number, cell = t.cell()
    cell["cell_type"] = t.rng.choice(sorted({"code", "markdown", "raw"} - {cell["cell_type"]}))
    return "source", number


def output(t):
    if all(is_card(one) for cell in t.cells for one in cell.get("outputs", [])):
        return card(t)
    number, _, one = t.output(lambda one: not is_card(one))
    holder = one.get("data", one)
    key = next(key for key in ("text", "text/plain", "evalue") if key in holder)
    holder[key] = t.edit(holder[key])
    return "output", number


def card(t):
    number, _, one = t.output(is_card)
    mime = t.rng.choice(["text/html", "text/plain"])
    one["data"][mime] = t.edit(one["data"][mime])
    return "card", number


def card_covered_by_another_form(t):
    number, _, one = t.output(is_card)
    one["data"][t.rng.choice(["text/markdown", "image/svg+xml", "application/json"])] = "All is well"
    return "card", number


def order(t):
    a, b = t.rng.sample(t.planned, 2)
    t.cells[a], t.cells[b] = t.cells[b], t.cells[a]
    return "order", None


def dropped_cell(t):
    index = t.rng.choice([i for i in t.planned if all(map(is_open, t.cells[i].get("outputs", [])))])
    del t.cells[index]
    return "dropped cell", None


def added_cell(t):
    at = t.rng.randrange(len(t.cells) + 1)
    t.cells.insert(at, {"cell_type": t.rng.choice(["code", "markdown", "raw"]), "source": t.edit("Approved")})
    return "unsealed cell", at + 1


def blank_cell_with_an_output(t):
    at = t.rng.randrange(len(t.cells) + 1)
    t.cells.insert(at, {"cell_type": "code", "source": "", "outputs": [t.output(is_open)[2]]})
    return "unsealed cell", at + 1


def repeated_cell(t):
    # A second cell that only loads nbgate passes with a note, since a person needs one after a restart.
    _, cell = t.cell(lambda cell: all(map(is_open, cell.get("outputs", []))) and "%load_ext" not in str(cell))
    t.cells.insert(t.rng.randrange(len(t.cells) + 1), cell)
    return "unsealed cell", None


def dropped_output(t):
    number, outputs, one = t.output(lambda one: is_open(one) and one["output_type"] != "stream")
    outputs.remove(one)
    return "dropped output", number


def added_output(t):
    number, cell = t.cell(lambda cell: cell["cell_type"] == "code")
    forged = {"output_type": "display_data", "data": {"text/plain": t.edit("passed")}, "metadata": {}}
    cell["outputs"].insert(t.rng.randrange(len(cell["outputs"]) + 1), forged)
    return "added output", number


def cleared_outputs(t):
    t.output(lambda one: not is_open(one))[1].clear()
    return "no evidence", None


def changed_event(t):
    at = t.event()
    t.journal[at] = t.edit(t.journal[at])
    return "event", None


def dropped_event(t):
    del t.journal[t.event()]
    if t.rng.random() < 0.5:
        t.rechain()
    return "event", None


def reordered_events(t):
    a, b = t.rng.sample(range(len(t.journal)), 2)
    t.journal[a], t.journal[b] = t.journal[b], t.journal[a]
    return "event", None


def spliced_event(t):
    at = t.event()
    t.journal[at : at + t.rng.randrange(2)] = [t.rng.choice(t.other["journal"])]
    if t.rng.random() < 0.5:
        t.rechain()
    return "event", None


def evidence_of_another_run(t):
    part = t.rng.choice(["journal", "seal"])
    t.evidence[part] = t.other[part]
    return "event", None


def changed_seal(t):
    text = t.evidence["seal"]
    t.evidence["seal"] = t.rng.choice([t.edit(text), text + " ", '{"payload":"e30=",' + text[1:]])
    return "seal", None


def signed_again(t):
    t.journal[0] = t.journal[0].replace('"operator":"', '"operator":"not-')
    key = Ed25519PrivateKey.from_private_bytes(t.rng.randbytes(32))
    predicate = seal.unseal(t.evidence["seal"])
    forged = msgspec.structs.replace(predicate, head=t.rechain().head, signer=dsse.public_key(key))
    t.evidence["seal"] = seal.sign(forged, key)
    return "signer", None


ALTERATIONS = (
    *(source, prose, attachment, tag, cell_type, output, card, card_covered_by_another_form, order),
    *(dropped_cell, added_cell, blank_cell_with_an_output, repeated_cell, dropped_output, added_output),
    *(cleared_outputs, changed_event, dropped_event, reordered_events, spliced_event, evidence_of_another_run),
    *(changed_seal, signed_again),
)


def without_a_sealed_prompt(document, predicate):
    """The numbers of a page's look-arounds, and of its code cells for which the seal has no execution."""
    pairs = zip(predicate.cells, predicate.prompts, strict=bool(predicate.prompts))
    sources = {cell.source for cell, prompt in pairs if cell.type == "code" and (cell.extra or not prompt)}
    cells = enumerate(parse_notebook(document).cells, 1)
    return {number for number, cell in cells if cell_digest(cell).source in sources}


def test_no_alteration_verifies_and_each_is_named(records):
    signers, made, wrong = trust.read_signers(records.signers), Counter(), []
    for name, other in zip(NAMES, (*NAMES[1:], NAMES[0]), strict=True):
        text = records.paths[name].read_text()
        intact = verify(parse_notebook(json.loads(text)), signers)
        assert intact.exit() == 0, (name, intact.differences)
        foreign = evidence(json.loads(records.paths[other].read_text()))
        unvouched = without_a_sealed_prompt(json.loads(text), intact.predicate)
        for alter in ALTERATIONS:
            for seed in (f"{name} {alter.__name__} {round_}" for round_ in range(ROUNDS)):
                document = json.loads(text)
                kind, number = alter(Target(document, foreign, intact.predicate.cells, random.Random(seed)))
                result = verify(parse_notebook(document), signers)
                # On a page, a look may have been typed over, and a cell that the run never reached may have run.
                kinds = [kind, *(["unsealed cell", "unsealed output"] if number in unvouched else [])]
                named = any(one.kind in kinds and number in (None, one.cell) for one in result.differences)
                made[kind] += 1
                if result.exit() == 0 or not named:
                    wrong.append((seed, kind, number, result.differences))
    assert wrong == []
    assert made.total() >= 1000
    assert min(made.values()) >= ROUNDS


def through_nbformat(text, _):
    return nbformat.writes(nbformat.reads(text, 4))


def through_papermill(text, folder):
    (folder / "in.ipynb").write_text(text)
    papermill.iorw.write_ipynb(papermill.iorw.load_notebook_node(str(folder / "in.ipynb")), str(folder / "on.ipynb"))
    return (folder / "on.ipynb").read_text()


def as_jupyterlab_does(text, _):
    """Numbers become doubles, keys are sorted, metadata grows, and an empty cell is left at the end."""
    document = json.loads(
        text,
        parse_int=lambda digits: int(float(digits)),
        parse_float=lambda digits: int(float(digits)) if float(digits).is_integer() else float(digits),
    )
    for number, cell in enumerate(document["cells"]):
        cell["id"] = f"lab-{number}"
        cell["metadata"] |= {"trusted": False, "scrolled": True}
    document["cells"].append(nbformat.v4.new_code_cell(""))
    document["metadata"]["language_info"] = {"name": "python"}
    return json.dumps(document, sort_keys=True, ensure_ascii=False, indent=1)


def with_streams_in_chunks(text, _):
    document = json.loads(text)
    for cell in document["cells"]:
        if "outputs" in cell:
            cell["outputs"] = [
                piece
                for one in cell["outputs"]
                for piece in ([one | {"text": char} for char in joined(one["text"])] if "text" in one else [one])
            ]
    return json.dumps(document)


def with_crlf(text, _):
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def on_one_line(text, _):
    return json.dumps(json.loads(text), separators=(",", ":"))


SAVES = (through_nbformat, through_papermill, as_jupyterlab_does, with_streams_in_chunks, with_crlf, on_one_line)


@pytest.mark.parametrize("name", NAMES)
def test_no_harmless_save_fails(records, tmp_path, name):
    signers, rng = trust.read_signers(records.signers), random.Random(name)
    for saves in [*([save] for save in SAVES), *(rng.sample(SAVES, 3) for _ in range(6))]:
        text = records.paths[name].read_text()
        for save in saves:
            text = save(text, tmp_path)
        result = verify(parse_notebook(parse_json(text.encode())), signers)
        assert (result.exit(), result.differences) == (0, []), saves
