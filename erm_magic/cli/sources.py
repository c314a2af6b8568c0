"""What a cell's source shows that the kernel cannot: code that runs out of its sight."""

import ast
import re
import warnings
from collections.abc import Iterator
from pathlib import PurePath

from IPython.core.inputtransformer2 import TransformerManager

_WRAPPERS = {"time", "timeit", "capture", "prun", "erm_experiment"}
_TEXTS = {"writefile", "file", "html", "HTML", "markdown", "latex", "svg", "javascript", "js"}
_SHELLS = {"bash", "sh", "sx", "system", "!"}
_SETTINGS = {"erm_watch", "load_ext", "reload_ext", "unload_ext", "config", "matplotlib", "pip"}
_LAUNCHERS = re.compile(
    r"os\.(system|popen)|subprocess\.(run|call|check_call|check_output|Popen|get\w*output)"
)
_WORKERS = re.compile(
    r"threading\.(Thread|Timer)|concurrent\.futures\..*Executor|asyncio\.to_thread"
    r"|multiprocessing\.(.*Pool|Process|get_context)|(joblib|sklearn\.utils\.parallel)\.Parallel"
    r"|os\.fork|dask\.delayed|ray\.remote"
)
# Commands that install, fetch or list things. Any other may be a program that scores a model.
_CHORES = re.compile(
    r"(pip3?|apt(-get)?|git|wget|curl|gdown|kaggle|tar|(un)?zip|g(un)?zip|nvidia-smi|ls|dir|pwd|cd"
    r"|echo|cat|head|tail|wc|grep|sort|uniq|cut|mkdir|rm|cp|mv|ln|touch|chmod|du|df|free|date"
    r"|which|whoami|uname|tree|set|export|true|(conda|mamba|micromamba) (install|list|info)"
    r"|uv (pip|add)|(python[\d.]*|\{sys\.executable\}) (-m pip|-V|--version))( .*)?"
)


def statements(source: str) -> list[ast.stmt]:
    """Return a cell's statements, with its magics as the calls that IPython makes of them."""
    # IPython takes a lone line such as `pip install x` for a magic.
    for text in (source, f"%{source.strip()}")[: 1 + ("\n" not in source.strip())]:
        try:
            with warnings.catch_warnings(action="ignore"):  # The kernel has given them already.
                return ast.parse(TransformerManager().transform_cell(text)).body
        except (SyntaxError, ValueError, RuntimeError, SystemError):  # The last from a null byte.
            continue
    return [ast.Pass()]


def switch(statement: ast.stmt) -> bool | None:
    """Return the state that a ``%erm_watch on`` or ``off`` sets, and None for other statements."""
    match _shell_call(statement):
        case ["run_line_magic", "erm_watch", line] if line.split()[:1] in (["on"], ["off"]):
            return line.split()[0] == "on"
    return None


def is_code(statement: ast.stmt) -> bool:
    """Whether a statement can run the user's code, unlike a setting, a text or a chore."""
    match _shell_call(statement):
        case ["run_line_magic", name, _]:
            return name not in _SETTINGS
        case ["run_cell_magic", name, _, _]:
            return name not in _TEXTS
        case ["system", command]:
            return not is_chore(command)
    return True


def escapes(body: list[ast.stmt], imports: dict[str, str]) -> Iterator[str]:
    """Yield why code may run elsewhere. ``imports`` gathers the imported names, cell by cell."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    for node in nodes:
        if isinstance(node, ast.Import):
            imports.update({name.asname: name.name for name in node.names if name.asname})
        elif isinstance(node, ast.ImportFrom):
            imports.update({n.asname or n.name: f"{node.module}.{n.name}" for n in node.names})
    for node in nodes:
        if isinstance(node, ast.Call):
            yield from _call_escapes(node, imports)


def _call_escapes(call: ast.Call, imports: dict[str, str]) -> Iterator[str]:
    match _shell_call(call):
        case ["run_cell_magic" | "run_line_magic", name, *_, code] if name in _WRAPPERS:
            yield from escapes(statements(code), imports)
        case ["run_cell_magic" | "run_line_magic" as kind, name, *_, code] if name in _SHELLS:
            if not is_chore(code):
                yield f"{'%' * (1 + ('cell' in kind))}{name} runs a program outside the kernel"
        case ["run_cell_magic", name, _, _] if name not in _TEXTS:
            yield f"%%{name} cannot be followed"
        case ["run_line_magic", "px" | "autopx" as name, _]:
            yield f"%{name} cannot be followed"
        case ["system" | "getoutput", command] if not is_chore(command):
            yield "a shell command runs a program outside the kernel"
    first, dot, rest = ast.unparse(call.func).partition(".")
    name = imports.get(first, first) + dot + rest
    if _WORKERS.fullmatch(name):
        yield f"{name} runs code in another thread or process"
    elif _LAUNCHERS.fullmatch(name) and not (call.args and is_chore(_command(call.args[0]))):
        yield f"{name} runs a program outside the kernel"


def _shell_call(node: ast.AST) -> list[str]:
    """Return the method and the arguments of ``get_ipython().method(...)``."""
    match node.value if isinstance(node, ast.Expr) else node:
        case ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython")), method), arguments):
            return [method, *map(_command, arguments)]
    return []


def _command(node: ast.expr) -> str:
    """Return a string or a list of words as text, with what is computed in braces."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.List(words) | ast.Tuple(words):
            return " ".join(map(_command, words))
        case ast.JoinedStr(parts):
            return "".join(map(_command, parts))
        case ast.FormattedValue(value):
            return _command(value)
    return f"{{{ast.unparse(node)}}}"


def is_chore(script: str) -> bool:
    """Whether shell commands only install, fetch or list things."""
    script = re.sub(r"\\\n|(?<!\S)#.*|\d?>&\d|&>", " ", script)
    # Quoted text holds no further command, unless the shell substitutes one into it.
    script = re.sub(r"""(?s)'[^']*'|"(?:(?!\$\(|`)[^"])*\"""", "_", script)
    commands = (part.split() for part in re.split(r"[\n;|&`]|[$<]\(", script))
    return all(
        _CHORES.fullmatch(" ".join([PurePath(words[0]).name, *words[1:]]))
        for words in commands
        if words
    )
