"""Zip archives, workbooks among them, of which a small one can unpack to a huge one."""

import zlib
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from teamsignals.core.errors import InputError
from teamsignals.core.limits import MOST_EXPANSION, MOST_TEXT_BYTES
from teamsignals.formats.grid import check_size

# What reading an archive raises if it is cut short, garbled or has a password.
DAMAGED = (BadZipFile, zlib.error, RuntimeError, EOFError)


def check_expansion(packed: int, size: int, name: str) -> None:
    """Refuse `packed` bytes that claim to unpack to `size`, before any is unpacked."""
    check_size(size, f"{name}, unpacked,")
    if size > max(MOST_TEXT_BYTES, MOST_EXPANSION * packed):
        raise InputError(
            f"{name} unpacks to {size // max(packed, 1):,} times its size, over the limit of "
            f"{MOST_EXPANSION}. If it is what you meant, unpack it, or save it as CSV."
        )


def unpacked(archive: ZipFile, member: ZipInfo, name: str) -> bytes:
    """A member's content, and never more than the archive says that there is."""
    check_expansion(member.compress_size, member.file_size, name)
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # the others know no such bound
        raise InputError(f"{name} is packed in an unusual way; unpack it and give that instead.")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)
