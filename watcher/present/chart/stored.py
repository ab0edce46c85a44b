"""A chart as plain values: what an outbox keeps, and what both QuickChart and matplotlib draw."""

from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

# Small, so that text of the usual 12 pixels can be read when a phone shows the picture 320 pixels wide.
WIDTH, HEIGHT = 400, 300
# Tableau 10, which QuickChart gives to the lines unasked. Naming colours would take room in the URL.
COLOURS = ("#4e79a7", "#f28e2b", "#e15759", "#76b7b2", "#59a14f", "#edc948", "#b07aa1", "#ff9da7")
ALARM = "#d22"


class Curve(Struct):
    name: str
    values: list[float | None]  # None breaks the line
    limit: float | None = None
    logarithmic: bool = False  # the same for all curves of an axis
    places: list[float] = []  # the x of each value
    axis: int = 0  # 0 is on the left, and the others are on the right


class Best(Struct):
    label: str
    place: float
    value: float
    axis: int = 0


class Chart(Struct):
    """Earlier releases gave `labels` and `nan_at`. `with_places` turns those into what is drawn now."""

    title: str
    unit: str
    labels: list[str]
    curves: list[Curve]
    nan_at: int | None = None  # an index into the labels
    nan_place: float | None = None
    best: Best | None = None

    @property
    def axes(self) -> list[list[Curve]]:
        """The curves of each y axis, from left to right."""
        numbers = sorted({curve.axis for curve in self.curves})
        return [[curve for curve in self.curves if curve.axis == number] for number in numbers]

    def is_on_the_left(self, place: float) -> bool:
        places = [each for curve in self.curves for each in curve.places]
        return place < (min(places) + max(places)) / 2

    def colour(self, curve: Curve) -> str:
        index = next(index for index, each in enumerate(self.curves) if each is curve)
        return COLOURS[index % len(COLOURS)]


def with_places(chart: Chart) -> Chart:
    """A chart with labels has a value for each label in each curve, and only its first curve is on the left."""
    if not chart.labels:
        return chart
    unit, places = chart.unit, _rising_numbers(chart.labels)
    if not places:
        unit, places = "sample", list(range(1, len(chart.labels) + 1))
    curves = [replace(curve, places=places, axis=min(index, 1)) for index, curve in enumerate(chart.curves)]
    nan_place = None if chart.nan_at is None else places[chart.nan_at]
    return Chart(chart.title, unit, [], curves, nan_place=nan_place)


def _rising_numbers(labels: list[str]) -> list[float]:
    try:
        numbers = [float(label) for label in labels]
    except ValueError:
        return []
    return numbers if all(before < after for before, after in pairwise(numbers)) else []
