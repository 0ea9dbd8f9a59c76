"""The file format of results, policies and transitions, as docs/file-format.md defines it.

`kinds` lists what a file may hold, `records` turns objects into that and back, `migrations` brings older
records up to date, and `archive` is the zip.
Users call the objects' `save` methods and `gym_lstd.load`.
"""

from gym_lstd.storage.archive import is_saved, read, save
from gym_lstd.storage.files import FilePath, replacing, require_writable

__all__ = ["FilePath", "is_saved", "read", "replacing", "require_writable", "save"]
