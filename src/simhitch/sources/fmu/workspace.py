"""The folders of one running FMU."""

import os
import stat
import zipfile
from contextlib import suppress
from pathlib import Path


def unpack(fmu: Path, folder: Path) -> None:
    """Programs among its resources stay executable."""
    with zipfile.ZipFile(fmu) as archive:
        for member in archive.infolist():
            unpacked = archive.extract(member, folder)
            if member.external_attr >> 16 & stat.S_IXUSR:
                os.chmod(unpacked, stat.S_IRWXU)


def enter_own_folder(parent: Path) -> None:
    """Many FMUs keep scratch files in the working folder, and many read tables from it. So each
    works in a folder of its own, with links to what is in the user's folder and in the one above.
    """
    users = Path.cwd()
    own = parent / (users.name or "root")
    with suppress(OSError):  # Windows may allow no links
        own.mkdir(parents=True)
        for original, mirror in ((users, own), (users.parent, parent)):
            for entry in os.scandir(original):
                if mirror / entry.name != own:
                    (mirror / entry.name).symlink_to(entry.path)
        os.chdir(own)
