"""Limits on input, set by convention well above real use. Input beyond them is refused early."""

MAX_PEOPLE = 24  # in one meeting
MAX_SECONDS = 12 * 3600  # of one meeting's clock
MAX_PIXELS = 8192 * 4320  # in one video frame
MAX_CHANNELS = 64  # of sound in one file
SAMPLE_RATES = (4_000, 384_000)  # Hz: the lowest and highest of sound
MAX_TABLE_BYTES = 2**30  # of one table, also as an archive's member or a workbook unpacked
MAX_TEXT_BYTES = 2**26  # of XML, TextGrid, RTTM, VTT, JSON or TOML, whose parsers need far more
MAX_EXPANSION = 200  # times that an archive may grow, once it unpacks to over `MAX_TEXT_BYTES`
MAX_COLUMNS = 16_384  # of a table, as in a spreadsheet
MAX_CELLS = 20_000_000  # of a sheet, from A1 to its last filled row and column
MAX_STUDY_ROWS = 500_000  # of one of a study's own tables

# For `gc.set_threshold` in our own processes. Python's would walk the objects of every library and
# of every finished meeting so often that it took a seventh of a large study's time.
GC_THRESHOLDS = (2000, 10, 200)
