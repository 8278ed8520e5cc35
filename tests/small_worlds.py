"""Demonstrators in small worlds, for the tests of induction and of proposals."""

import random

from npl_tf import Recorder


def recorded(world, program, name=0):
    """`program(rec, world)` changes the dictionary `world`, whose keys in capitals are hidden."""
    rec = Recorder(lambda: {k: v for k, v in world.items() if not k.isupper()}, id=name)
    program(rec, world)
    return rec.finish(annotated=True)


def mixed(traces, annotated):
    return [trace if index < annotated else trace.flat() for index, trace in enumerate(traces)]


def hanoi(disks):
    def move(rec, world, source, target, spare):
        with rec.call("TOWER", source, target, spare):
            if world["last"]:
                return rec.op("MOVE", source, target)
            for change, name in ((-1, "SMALLER"), (1, "LARGER")):
                rec.op(name)
                world["N"] += change
                world["last"] = world["N"] == 1
                if change < 0:
                    move(rec, world, source, spare, target)
                    rec.op("MOVE", source, target)
                    move(rec, world, spare, target, source)

    return recorded({"N": disks, "last": disks == 1}, lambda r, w: move(r, w, "a", "b", "c"), disks)


def mailing(seed, rows, lost_at=None, slips=()):
    """Logs in, and sends each row's address a letter. It reads the address before it is hidden."""
    rng = random.Random(seed)

    def program(rec, world):
        rec.op("LOG_IN")
        world["page"] = "list"
        for row in range(rows):
            with rec.call("SEND"):
                address = world["address"]
                rec.op("OPEN")
                world.update(page="login" if row == lost_at else "letter", address=None)
                rec.op("TYPE", address)
                rec.op("COUGH" if row in slips else "SIGN")
                rec.op("NEXT")
                more = row + 1 < rows
                world.update(page="list", address=f"{rng.random()}@x" if more else None)

    return recorded({"page": "login", "address": f"{rng.random()}@x"}, program, seed)


def searching(seed, size):
    """Binary search, whose calls have integer arguments."""
    rng = random.Random(seed)
    items = sorted(rng.sample(range(3 * size), size))

    def search(rec, world, low, high):
        with rec.call("SEARCH", low, high):
            if low > high:
                return rec.op("MISSING")
            rec.op("LOOK", middle := (low + high) // 2)
            world["item"] = items[middle]
            if world["item"] < world["key"]:
                search(rec, world, middle + 1, high)
            elif world["item"] > world["key"]:
                search(rec, world, low, middle - 1)

    world = {"size": size, "key": rng.randrange(3 * size), "item": None}
    return recorded(world, lambda rec, world: search(rec, world, 0, size - 1), seed)


def sorting_out(value):
    def program(rec, world):
        with rec.call("JUDGE"):
            rec.op("KEEP" if value < 50.5 else "DROP")

    return recorded({"weight": value}, program, value)
