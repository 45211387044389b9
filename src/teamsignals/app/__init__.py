"""`teamsignals app`: local pages that take a folder of recordings to a team's progress."""
