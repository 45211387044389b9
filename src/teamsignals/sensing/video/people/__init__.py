"""Who is where in the picture, and when. `measure.tracking` decides who is who; this feeds it.

`seats` is the entry point. It gives each person's track segments: a box, with from and to.

- In a room, `rooms` samples frames, `detect` finds faces and bodies in them, `screens` tells which
  faces are on a screen, and `segments` makes the boxes that follow each person.
- In a call, `calls` recognises the gallery, `tiles` finds its tiles in a frame, and `tile_tracks`
  follows who holds them.

Both describe people by their `appearance`.
"""
