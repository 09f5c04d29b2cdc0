"""What the reports of the stored results share."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from rooflight.coercion import as_path
from rooflight.reporting.display import Displayable
from rooflight.store.writer import Writer

if TYPE_CHECKING:
    from rooflight.reporting.export.document import Document


class ResultReport(Displayable):
    _files_read: Callable[[], Iterable[Path]]  # It lists the files that `export` refuses to replace.

    @abstractmethod
    def _document(self) -> "Document": ...

    def export(self, path: str | Path) -> None:
        """Writes the result as a report for other people.

        Args:
            path: The file to write. It ends in .html for a page that opens offline, or in .md for Markdown.

        Raises:
            RooflightError: The suffix is neither, the file cannot be written, or it is one that was measured.
        """
        from rooflight.reporting.export.write import export

        export(self._document(), Path(as_path("path", path)), Writer(self._files_read))
