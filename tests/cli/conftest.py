import nbformat
import pytest
from nbformat import v4


@pytest.fixture
def write(tmp_path):
    def write(*sources, **metadata):
        cells = [v4.new_code_cell(s) if isinstance(s, str) else s for s in sources]
        nbformat.write(v4.new_notebook(cells=cells, metadata=metadata), tmp_path / "données.ipynb")
        return tmp_path / "données.ipynb"

    return write
