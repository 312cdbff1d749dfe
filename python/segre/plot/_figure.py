"""The one module that imports matplotlib as it loads."""

from matplotlib.figure import Figure

from segre.plot._files import render


class NotebookFigure(Figure):
    """A plain figure shows in a notebook only once pyplot has been used."""

    def _repr_svg_(self) -> str:
        return render(self, "svg").decode()
