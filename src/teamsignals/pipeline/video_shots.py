"""A video, with who is where in it when."""

from typing import NamedTuple

from teamsignals.core.study import Box, Source
from teamsignals.extract.boxes import Place
from teamsignals.formats.frames import Video


class Shot(NamedTuple):
    """A video, and its rows as resolved. Each is a stay: a person, a box, and from and to.

    In a `call`, the boxes are the tiles of a gallery.
    """

    video: Video
    rows: list[Source]
    call: bool = False

    @property
    def places(self) -> list[Place]:
        """Each row's box and time, on the file's clock."""
        return [
            Place(row.box, row.clock.to_source(row.start), row.clock.to_source(row.end))
            for row in self.rows
            if row.box
        ]

    @property
    def seats(self) -> list[Box]:
        """The distinct boxes, in an order that no name or row order changes."""
        return sorted({place.box for place in self.places})
