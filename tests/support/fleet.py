"""A runbook whose step goes over a list of nodes."""

from support import books

NODES = "nodes = json.loads(Path('nodes.json').read_text())"
CHECK = "%%check known\nassert node in read()['up']"
BODY = "write(node, {**read(), 'up': {**read()['up'], node: workers}})"
VERIFY = "%%verify roll --before fails\nassert read()['up'][node] == workers"
UNDO = "%%rollback roll\nwrite('undo ' + node, {**read(), 'up': {**read()['up'], node: baseline['conf']['up'][node]}})"


def rolling(world, options="", body=BODY, nodes=("a", "b.x", "c"), below=()):
    world.configure(up=dict.fromkeys([*nodes, "spare"], 0))
    listing(world, nodes)
    step = f"%%step roll --each node in nodes --changes conf.up.{{node}} {options}\n{body}"
    cells = [*books.head(), NODES, CHECK, step, VERIFY, UNDO, *below]
    world.save(cells)
    return cells


def listing(world, nodes):
    (world.folder / "nodes.json").write_text(str(list(nodes)).replace("'", '"'))
