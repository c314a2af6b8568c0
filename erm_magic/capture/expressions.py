"""What one expression of the user's reads, and whether it only looks data up."""

import ast
import builtins
import re
from collections.abc import Iterator

# Signs of what an expression does, which stand among the texts that it reads.
ROUNDS = "<rounds>"
MEETS = "<sets two things against each other>"
COMPARES = "<compares two things for equality>"
PICKS_CLASS = "<compares something with one constant>"
ADDS, SUBTRACTS, COMPLEMENTS = "<adds>", "<subtracts>", "<takes something from a constant>"
ENCLOSES = "<holds something between two ends>"
LEAVES = "<leaves a loop>"
RANKS = "<ranks the classes of each row>"
DRAWS = "<draws rows at random>"
OTHER_STATISTIC = "<takes a statistic that is no part of any metric of ours>"

SAME_VALUES = {"values", "iloc", "loc", "ravel", "flatten", "reshape", "squeeze", "view", "T"}
SAME_VALUES |= {"to_numpy", "numpy", "tolist", "array", "asarray", "detach", "cpu", "float", "long"}
RANGES = {"arange", "linspace"}
PURE = SAME_VALUES | RANGES | {"argmax", "astype", "clip", "exp", "expm1", "rint", "round", "where"}
PREDICTS = {
    "predict",
    "predict_proba",
    "decision_function",
    "cross_val_predict",
    "forecast",
    "get_forecast",
}
FILLS = {"append", "extend", "insert", "update", "setdefault", "add"}

# What these return is new, and owes nothing of interest to their arguments.
_STARTS_AFRESH = {"fit", "fit_transform", "fit_resample", "split", "train_test_split", "score"}
_DRAWING = {"integers", "randint", "choice", "choices", "resample", "sample"}
# These come close to a metric: a squared correlation to R², and the errors' spread to the RMSE.
_OTHER_STATISTICS = re.compile(r"corr.*|.*(pearsonr|spearmanr|linregress)|(nan)?(std|median)")
_FORMAT = re.compile(r"[%:][-+ ,#_<>\d]*\.\d*[efg%]?|[%:],?\d*[df]\b|^\.\d+[efg%]$")
_MOST_ITEMS = 200


def called(call: ast.Call) -> str:
    """Return the last name of the function that is called."""
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


def mark_of(call: ast.Call) -> str:
    """Return the text that stands for a call among those that a statement reads."""
    return f"@{hash(ast.dump(call))}"


def walk(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes that an expression's value is made from."""
    yield node
    if not (isinstance(node, ast.Call) and called(node) in _STARTS_AFRESH):
        for child in ast.iter_child_nodes(node):
            yield from walk(child)


def reads_of(expression: ast.AST) -> Iterator[str]:
    """Yield the text of each lookup in an expression, the mark of each call, and its signs."""
    for node in walk(expression):
        stored = isinstance(getattr(node, "ctx", None), ast.Store)
        part = isinstance(node, ast.Slice | ast.Tuple | ast.List | ast.keyword) or _is_text(node)
        if is_lookup(node) and not (stored or part):
            yield ast.unparse(node)
        if _rounds(node):
            yield ROUNDS
        yield from [MEETS, ENCLOSES] * _encloses(node)
        match node:
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
                yield MEETS
                yield PICKS_CLASS if ast.Constant in (type(left), type(right)) else COMPARES
            case ast.BinOp(left, ast.Sub()):
                yield from (MEETS, SUBTRACTS)
                yield from [COMPLEMENTS] * isinstance(left, ast.Constant)
            case ast.BinOp(op=ast.Add() | ast.BitOr() | ast.BitXor()):
                yield ADDS
            case ast.Call(args=arguments):
                name = called(node)
                known = name in _STARTS_AFRESH or (hasattr(builtins, name) and name != "zip")
                yield mark_of(node)
                yield from [MEETS] * (len(arguments) > 1 and not known)
                yield from _selected(node)
                yield from [MEETS, COMPARES] * (name in ("eq", "ne") and len(arguments) > 0)
                yield from [MEETS, SUBTRACTS] * (name in ("sub", "subtract") and len(arguments) > 0)
                yield from [RANKS] * (name in ("argsort", "argpartition", "topk"))
                yield from [DRAWS] * (name in _DRAWING)
                yield from [OTHER_STATISTIC] * bool(_OTHER_STATISTICS.fullmatch(name))


def _selected(call: ast.Call) -> Iterator[str]:
    """Yield the lookup of each column that a frame's method is given as ``col("name")``."""
    if isinstance(call.func, ast.Attribute) and isinstance(frame := call.func.value, ast.Name):
        for node in (node for part in (*call.args, *call.keywords) for node in ast.walk(part)):
            if (
                isinstance(node, ast.Call)
                and called(node) == "col"
                and node.args
                and _is_text(node.args[0])
            ):
                yield f"{frame.id}[{ast.unparse(node.args[0])}]"


def shown_parts(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the expressions that one prints, returns or collects side by side."""
    match node:
        case ast.Tuple(parts) | ast.List(parts) | ast.Dict(_, parts) | ast.JoinedStr(parts):
            pass
        case ast.Call(args=parts) if called(node) in {"print", "format", *FILLS}:
            parts = [*parts, *(keyword.value for keyword in node.keywords)]
        case ast.BinOp(ast.Constant(str()), ast.Mod(), right):
            parts = [right]
        case _:
            yield node
            return
    for part in parts:
        yield from () if _is_text(part) else shown_parts(part)


def is_lookup(node: ast.AST) -> bool:
    """Whether an expression only looks arrays up, and reshapes, rounds or thresholds them."""
    match node:
        case ast.Call(ast.Attribute(base, name), arguments, keywords):
            return name in PURE and all(map(is_lookup, (base, *arguments, *keywords)))
        case ast.keyword(name, value):
            return name in ("axis", "dim", "decimals") and is_lookup(value)
        case ast.Compare(left, [ast.Gt() | ast.GtE() | ast.Lt() | ast.LtE()], [right]):
            return is_lookup(left) and is_lookup(right)
        case ast.UnaryOp(ast.USub() | ast.Invert(), operand):
            return is_lookup(operand)
        case ast.Slice(low, high, step):
            return all(map(_is_position, filter(None, (low, high, step))))
        case ast.Attribute() | ast.Subscript() | ast.Tuple() | ast.List():
            parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
            return len(parts) <= _MOST_ITEMS and all(map(is_lookup, parts))
    return isinstance(node, ast.Name | ast.Constant)


def _is_position(node: ast.AST) -> bool:
    """Whether an end of a slice is a lookup, or a sum or product of such."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub | ast.Mult):
        return _is_position(node.left) and _is_position(node.right)
    return is_lookup(node)


def _encloses(node: ast.AST) -> bool:
    """Whether it is ``(low <= y) & (y <= high)`` or ``abs(y - guess) <= width``, in some form."""
    match node:
        case (
            ast.BinOp(ast.Compare() as a, ast.BitAnd() | ast.BitOr(), ast.Compare() as b)
            | ast.Call(args=[ast.Compare() as a, ast.Compare() as b])
        ):
            sides = [side for part in (a, b) for side in (part.left, *part.comparators)]
            return ast.Constant not in map(type, sides) and len({*map(ast.dump, sides)}) == 3
        case ast.Compare(ast.Call() as size, [ast.Lt() | ast.LtE()]):
            return called(size) == "abs"
        case ast.Call(args=[low, _, *_]) if not isinstance(low, ast.Constant):
            return called(node) in ("between", "is_between")
    return False


def _rounds(node: ast.AST) -> bool:
    match node:
        case ast.Call():
            return called(node) in ("round", "around", "int")
        case ast.FormattedValue(format_spec=spec):
            return spec is not None
        case ast.Constant(str(text)):
            return bool(_FORMAT.search(text))
    return False


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and not isinstance(node.value, int | float)
