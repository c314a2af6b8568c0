"""Add the magics and hooks to a shell, and take them away again."""

from IPython.core.interactiveshell import InteractiveShell

from erm_magic.notebook.magics import ErmMagics


def load(shell: InteractiveShell) -> None:
    """Register the magics and hooks, unless the shell has them already."""
    if ErmMagics.__name__ in shell.magics_manager.registry:
        return
    magics = ErmMagics(shell)
    shell.register_magics(magics)
    magics.watcher.attach()


def unload(shell: InteractiveShell) -> None:
    """Undo ``load``, and forget all that was recorded."""
    magics = shell.magics_manager.registry.pop(ErmMagics.__name__)
    magics.watcher.detach()
    shell.configurables.remove(magics)
    for kind, names in magics.magics.items():
        for name in names:
            del shell.magics_manager.magics[kind][name]
