"""NANOCRAFT (Li et al. 2017, section 4.1): walk to a place on a grid, and wall in a rectangle."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from npl_tf.backend.strings import Tensors, any_fault, look_up, texts
from npl_tf.errors import InputError
from npl_tf.tasks.fit import misfit
from npl_tf.tasks.sampling import draw_distinct
from npl_tf.tasks.task import Requests, Task
from npl_tf.traces.spec import Field, Spec, Symbol
from npl_tf.traces.trace import OP, RETURN, Action, call, op

COLOURS = ("red", "green", "blue", "yellow", "purple", "orange", "white", "cyan")
MATERIALS = ("wood", "stone", "brick", "glass", "metal", "clay", "ice", "tile")
STEPS = {"right": (0, 1), "down": (1, 0), "left": (0, -1), "up": (-1, 0)}
MAX_GRID = 32
EMPTY = -1

_MOVE, _PLACE_BLOCK = range(2)
_NUMBERS = {"row": 0, "column": 0, "height": 2, "width": 2}  # of a building, with the least of each
_MAX_PLACED_CHARACTERS = 4_000
_ARROWS = dict(zip(STEPS, ">v<^", strict=True))

Cell = tuple[int, int]  # row, column


class Building(NamedTuple):
    colour: str
    material: str
    row: int  # of the top left corner
    column: int
    height: int
    width: int

    def walls(self) -> dict[str, list[Cell]]:
        """The cells that each wall's steps reach, clockwise from the corner and back to it."""
        walls: dict[str, list[Cell]] = {}
        row, column = self.row, self.column
        for direction, (down, right) in STEPS.items():
            length = self.height if down else self.width
            walls[direction] = [(row + i * down, column + i * right) for i in range(1, length)]
            row, column = walls[direction][-1]
        return walls

    def cells(self) -> list[Cell]:
        return [cell for wall in self.walls().values() for cell in wall]


class Order(NamedTuple):
    """A building to finish, and those of its blocks that are there already."""

    building: Building
    placed: tuple[Cell, ...] = ()

    def __str__(self) -> str:
        return " ".join([*map(str, self.building), *(f"{y},{x}" for y, x in self.placed)])


class Site(NamedTuple):
    blocks: tf.Tensor  # int32 [batch, row, column, 2]: material and colour, or EMPTY
    agent: tf.Tensor  # int32 [batch, 2]
    building: tf.Tensor  # int32 [batch, 6], as in `Building`


@dataclasses.dataclass(frozen=True, kw_only=True)
class NanoCraft(Task):
    """The agent starts at the top left, and sees the building's attributes and the world.

    The paper gives no numbers of colours and materials, and no share of placed blocks.

    Attributes:
        partial: Whether the agent sees only its own cell, in place of three grids.
        grid: The number of rows, and of columns.
        colours, materials: How many there are.
        placed: The chance that each of a building's blocks is there already.
    """

    partial: bool = False
    grid: int = 6
    colours: int = 3
    materials: int = 3
    placed: float = 0.3

    size_name = "longest_side"
    num_traces = 64
    num_annotated = 16
    num_test = 500
    example_request = {  # noqa: RUF012
        "colour": texts(COLOURS[0]),
        "material": texts(MATERIALS[0]),
        **{name: np.array([least], np.int32) for name, least in _NUMBERS.items()},
        "placed": texts("0,1 1,1"),
    }

    def __post_init__(self) -> None:
        ranges = {"grid": (2, MAX_GRID), "placed": (0, 1)}
        ranges |= {"colours": (1, len(COLOURS)), "materials": (1, len(MATERIALS))}
        for key, (low, high) in ranges.items():
            if not low <= getattr(self, key) <= high:
                raise InputError(f"{key} must be {low} to {high}, got {getattr(self, key)}")
        derived = {
            "name": "nanocraft-partial" if self.partial else "nanocraft",
            "spec": self._make_spec(),
            "train_sizes": (self.grid,),
            "test_sizes": (self.grid,),
        }
        vars(self).update(derived)

    def _make_spec(self) -> Spec:
        colours, materials = COLOURS[: self.colours], MATERIALS[: self.materials]
        shape = () if self.partial else (self.grid, self.grid)
        fields = [
            Field("block_material", categories=materials, shape=shape),
            Field("block_colour", categories=colours, shape=shape),
            *([] if self.partial else [Field("agent", categories=[False, True], shape=shape)]),
            Field("colour", categories=colours),
            Field("material", categories=materials),
            *(Field(name, low=0, high=self.grid - 2) for name in ("row", "column")),
            *(Field(name, low=2, high=self.grid) for name in ("height", "width")),
        ]
        directions = list(STEPS)
        programs = ("MOVE_MANY", "BUILD_WALL", "PLACE_AND_MOVE")
        return Spec(
            fields,
            [Symbol("MOVE", [directions]), Symbol("PLACE_BLOCK", [materials, colours])],
            [Symbol("NANOCRAFT"), *(Symbol(name, [directions]) for name in programs)],
        )

    def matching(self, spec: Spec) -> Task | None:
        """The least grid, colours and materials that hold what the Spec has seen."""
        fields = {field.name: field for field in spec.fields}
        try:
            sides = [fields[name].high + 2 - least for name, least in _NUMBERS.items()]
            task = dataclasses.replace(
                self,
                grid=int(max(fields["agent"].shape if "agent" in fields else sides)),
                colours=1 + max(map(COLOURS.index, fields["colour"].categories)),
                materials=1 + max(map(MATERIALS.index, fields["material"].categories)),
            )
        except KeyError, ValueError:
            return None
        return None if misfit(spec, task.spec) else task

    def parse(self, words: Sequence[str]) -> Order:
        """Reads COLOUR MATERIAL ROW COLUMN HEIGHT WIDTH, then ROW,COLUMN for each placed block."""
        text = " ".join(" ".join(words).split())
        if not re.fullmatch(r"\S+ \S+( [0-9]{1,9}){4}( [0-9]{1,9},[0-9]{1,9})*", text):
            raise InputError(
                f"{text[:40]!r} is not a building: give COLOUR MATERIAL ROW COLUMN HEIGHT WIDTH "
                "and any placed blocks, such as red wood 1 2 3 4 1,3"
            )
        colour, material, rest = text.split(" ", 2)
        for word, known in (
            (colour, COLOURS[: self.colours]),
            (material, MATERIALS[: self.materials]),
        ):
            if word not in known:
                raise InputError(f"{word[:40]!r} is not one of {', '.join(known)}")
        row, column, height, width, *numbers = map(int, re.findall("[0-9]+", rest))
        if min(height, width) < 2 or max(row + height, column + width) > self.grid:
            raise InputError(
                f"a building must be 2×2 at least, and fit the {self.grid}×{self.grid} grid"
            )
        building = Building(colour, material, row, column, height, width)
        placed = set(zip(numbers[::2], numbers[1::2], strict=True))
        if strays := placed - set(building.cells()):
            raise InputError("the placed block {},{} is not in a wall".format(*min(strays)))
        return Order(building, tuple(sorted(placed)))

    def sample(self, rng: np.random.Generator, size: int) -> Order:
        """Every building whose sides are `size` at most is equally likely."""
        return self._order(rng, self._building(rng, size))

    def _building(self, rng: np.random.Generator, size: int) -> Building:
        if not 2 <= size <= self.grid:
            raise InputError(f"a building's longest side may be 2 to {self.grid}, got {size:,}")
        spans = [(at, side) for side in range(2, size + 1) for at in range(self.grid - side + 1)]
        (row, height), (column, width) = (spans[i] for i in rng.integers(len(spans), size=2))
        colour = COLOURS[rng.integers(self.colours)]
        return Building(colour, MATERIALS[rng.integers(self.materials)], row, column, height, width)

    def _order(self, rng: np.random.Generator, building: Building) -> Order:
        cells = sorted(building.cells())
        return Order(building, tuple(cell for cell in cells if rng.random() < self.placed))

    def draw_size(
        self, rng: np.random.Generator, size: int, count: int, taken: set[Order]
    ) -> list[Order]:
        """No two orders have the same building, whatever blocks are placed."""
        sample = functools.partial(self._building, rng, size)
        buildings = draw_distinct(sample, count, {order.building for order in taken})
        orders = [self._order(rng, building) for building in buildings]
        taken.update(orders)
        return orders

    def validation_count(self, traces: int) -> int:
        return max(traces // 4, 1)

    def annotation_order(self, problems: Sequence[Order], count: int) -> list[int]:
        """A random few: the longest runs all start in the corner, and never walk to the site."""
        return list(range(count))

    def expert(self, problem: Order) -> list[Action]:
        building, actions = problem.building, []
        for direction, count in (("right", building.column), ("down", building.row)):
            actions += [call("MOVE_MANY", direction), *[op("MOVE", direction)] * count, RETURN]
        place = op("PLACE_BLOCK", building.material, building.colour)
        for direction, cells in building.walls().items():
            actions.append(call("BUILD_WALL", direction))
            for cell in cells:
                actions += [call("PLACE_AND_MOVE", direction), op("MOVE", direction)]
                actions += [RETURN] if cell in problem.placed else [place, RETURN]
            actions.append(RETURN)
        return [*actions, RETURN]

    def solution(self, problem: Order) -> str:
        return self._picture(self._blocks(problem.building, problem.building.cells()))

    def max_steps(self, problem: Order) -> int:
        return self.step_limit

    @property
    def step_limit(self) -> int:
        return 32 * self.grid

    def reset(self, problems: Sequence[Order]) -> Site:
        buildings = [
            (COLOURS.index(colour), MATERIALS.index(material), *place)
            for (colour, material, *place), _ in problems
        ]
        return Site(
            np.stack([self._blocks(*problem) for problem in problems]),
            np.zeros((len(problems), 2), np.int32),
            np.array(buildings, np.int32),
        )

    def _blocks(self, building: Building, cells: Sequence[Cell]) -> np.ndarray:
        blocks = np.full((self.grid, self.grid, 2), EMPTY, np.int32)
        for cell in cells:
            blocks[cell] = MATERIALS.index(building.material), COLOURS.index(building.colour)
        return blocks

    def observe(self, state: Site) -> tf.Tensor:
        if self.partial:
            world = [tf.gather_nd(state.blocks, state.agent, batch_dims=1)]
        else:
            grids = [*tf.unstack(state.blocks, axis=3), tf.cast(self._here(state), tf.int32)]
            world = [tf.reshape(grid, [-1, self.grid**2]) for grid in grids]
        cells = tf.concat([*world, state.building], axis=1)
        return tf.where(cells == EMPTY, np.nan, tf.cast(cells, tf.float32))

    def apply(self, state: Site, operation: tf.Tensor, args: tf.Tensor) -> Site:
        steps = tf.gather(list(STEPS.values()), tf.minimum(args[:, 0], len(STEPS) - 1))
        agent = state.agent + tf.where(operation[:, None] == _MOVE, steps, 0)
        placing = self._here(state) & (operation == _PLACE_BLOCK)[:, None, None]
        return state._replace(
            blocks=tf.where(placing[..., None], args[:, None, None], state.blocks),
            agent=tf.clip_by_value(agent, 0, self.grid - 1),
        )

    def _here(self, state: Site) -> tf.Tensor:
        """bool `[batch, row, column]`: the agent's cell."""
        rows, columns = tf.unstack(state.agent[..., None] == tf.range(self.grid), axis=1)
        return rows[:, :, None] & columns[:, None]

    def answers(self, state: Site) -> list[str]:
        return [self._picture(blocks) for blocks in state.blocks]

    def _picture(self, blocks: np.ndarray) -> str:
        """A block is the initials of its colour and its material."""
        return "\n".join(
            " ".join(
                ".." if m == EMPTY else COLOURS[c][0].upper() + MATERIALS[m][0] for m, c in row
            )
            for row in blocks.tolist()
        )

    def describe(self, problem: Order, actions: Iterable[Action], answer: str) -> str:
        """The grid before and after, and the way by which the agent first left each cell."""
        path, (row, column) = np.full((self.grid, self.grid), ". "), (0, 0)
        for action in actions:
            if (action.kind, action.name) == (OP, "MOVE"):
                direction = str(action.args[0])
                if path[row, column] == ". ":
                    path[row, column] = f"{_ARROWS[direction]} "
                moved = np.add((row, column), STEPS[direction])
                row, column = np.clip(moved, 0, self.grid - 1)
        path[row, column] = f"{path[row, column][0]}*"
        panels = {
            "before": self._picture(self._blocks(*problem)).splitlines(),
            "path": [" ".join(cells) for cells in path],
            "after": answer.splitlines(),
        }
        lines = zip(*([title, *rows] for title, rows in panels.items()), strict=True)
        width = 3 * self.grid + 3
        return "\n".join("".join(part.ljust(width) for part in line).rstrip() for line in lines)

    def read_requests(self, inputs: Tensors) -> Requests:
        size = self.grid
        colour = look_up(inputs["colour"], COLOURS[: self.colours])
        material = look_up(inputs["material"], MATERIALS[: self.materials])
        building = tf.stack([colour, material, *(inputs[name] for name in _NUMBERS)], axis=1)
        corner, sides = building[:, 2:4, None], building[:, 4:, None]
        offsets = tf.range(size) - corner  # [batch, axis, position]
        inside = (offsets >= 0) & (offsets < sides)
        edge = (offsets == 0) | (offsets == sides - 1)
        walls = (
            inside[:, 0, :, None] & inside[:, 1, None] & (edge[:, 0, :, None] | edge[:, 1, None])
        )

        too_long = tf.strings.length(inputs["placed"]) > _MAX_PLACED_CHARACTERS
        words = tf.strings.split(tf.where(too_long, "", inputs["placed"]))
        cells = look_up(words.values, [f"{y},{x}" for y in range(size) for x in range(size)])
        # The first column counts the words that name no cell.
        indices = tf.stack([tf.cast(words.value_rowids(), tf.int32), cells + 1], axis=1)
        named = tf.scatter_nd(indices, tf.ones_like(cells), [tf.size(colour), size**2 + 1]) > 0
        placed = tf.reshape(named[:, 1:], [-1, size, size])
        fits = (corner >= 0) & (sides >= 2) & (corner <= size - sides)
        faults = {
            "unknown colour": colour < 0,
            "unknown material": material < 0,
            "the building is under 2x2, or off the grid": ~tf.reduce_all(fits, axis=[1, 2]),
            "placed must list cells of the walls, such as 1,3 2,2": (
                too_long | named[:, 0] | tf.reduce_any(placed & ~walls, axis=[1, 2])
            ),
        }
        building = tf.where(any_fault(faults)[:, None], 0, building)
        blocks = tf.where(placed[..., None], building[:, None, None, 1::-1], EMPTY)
        site = Site(blocks, tf.zeros_like(building[:, :2]), building)
        return Requests(site, tf.fill(tf.shape(colour), self.step_limit), faults)

    def write_answers(self, state: Site) -> Tensors:
        material, colour = tf.unstack(tf.maximum(state.blocks, 0), axis=-1)
        names = tf.strings.join([tf.gather(COLOURS, colour), tf.gather(MATERIALS, material)], " ")
        return {"blocks": tf.where(state.blocks[..., 0] == EMPTY, "", names)}
