"""Add the magics and hooks to a shell, and take them away again."""

from IPython.core.interactiveshell import InteractiveShell
from traitlets import TraitError
from traitlets.config import Config

from erm_magic.notebook.magics import ErmMagics
from erm_magic.notebook.output import say


def load(shell: InteractiveShell) -> None:
    """Register the magics and hooks, unless the shell has them already."""
    if ErmMagics.__name__ in shell.magics_manager.registry:
        return
    magics = ErmMagics(shell)
    _configure(magics, shell.config[ErmMagics.__name__])
    shell.register_magics(magics)
    magics.watcher.attach()


def unload(shell: InteractiveShell) -> None:
    """Undo ``load``, and forget all that was recorded."""
    magics = shell.magics_manager.registry.pop(ErmMagics.__name__)
    magics.watcher.detach()
    # A refused %config has overwritten the shell's record of the value in force.
    settings = shell.config[ErmMagics.__name__]
    settings.update({k: v for k, v in magics.trait_values(config=True).items() if k in settings})
    shell.configurables.remove(magics)
    for kind, names in magics.magics.items():
        for name in names:
            del shell.magics_manager.magics[kind][name]


def _configure(magics: ErmMagics, settings: Config) -> None:
    """Apply the shell's settings one by one, so that a bad one does not bar the extension."""
    for name, value in list(settings.items()):
        try:
            magics.update_config(Config({ErmMagics.__name__: {name: value}}))
        except (TraitError, ValueError):
            del settings[name]
            say(f"the configured ErmMagics.{name} is not valid, so its default applies.")
