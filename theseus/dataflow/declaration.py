"""The `@operator` decorator. Validation, the YAML reader and the reference use its `Declaration`."""

import dataclasses
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass
from typing import (
    Any,
    Protocol,
    TypedDict,
    TypeVar,
    Unpack,
    cast,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

from theseus.dataflow.ports import Input, iter_ports
from theseus.dataflow.tokens import Otherwise, Outcome
from theseus.dataflow.type_hints import (
    ANY_CLASSES,
    Classes,
    contains_port,
    get_classes,
    get_resource_type,
    get_union_members,
)
from theseus.errors import InputError

DEFAULT_TIME_LIMIT = 600.0
STEP_OPTIONS = ("after", "concurrency", "time_limit")


class Operator[R](Protocol):
    """A configured operator, whose `fire` returns `R`."""

    @property
    def fire(self) -> Callable[..., R]: ...


class OperatorOptions(TypedDict, total=False):
    inline: bool
    effects: bool
    concurrency: int | None
    time_limit: float | None


@dataclass(frozen=True, slots=True)
class Parameter:
    """An input or a setting of an operator."""

    name: str
    hint: Any
    classes: Classes
    is_input: bool
    default: Any

    @property
    def required(self) -> bool:
        return self.default is MISSING


@dataclass(frozen=True, slots=True)
class Declaration:
    """The metadata that `@operator` derives from an operator's annotations and options."""

    name: str
    doc: str
    parameters: Mapping[str, Parameter]
    arguments: Mapping[str, type | None]
    """The parameters of `fire`, in order: a resource's type, or None for an input."""
    result_classes: Classes
    passthrough_input: str | None
    """The input whose type the result has, if the operator is generic."""
    may_be_false: bool
    is_predicate: bool
    """Whether `fire` is annotated to return `bool`, in which case False is the false outcome."""
    is_async: bool
    is_generator: bool
    inline: bool = False
    effects: bool = True
    concurrency: int | None = None
    time_limit: float | None = DEFAULT_TIME_LIMIT

    @property
    def key(self) -> str:
        return to_snake_case(self.name)


def to_snake_case(name: str) -> str:
    """Convert an operator's class name to its key in YAML, such as `DbStore` to `db_store`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def get_declaration(candidate: object) -> Declaration | None:
    """Return the declaration of `candidate`, or None unless it is an operator or an operator class."""
    operator_class = candidate if isinstance(candidate, type) else type(candidate)
    return vars(operator_class).get("__declaration__")


class OperatorDecorator(Protocol):
    @overload
    def __call__[Class: type](self, target: Class, /) -> Class: ...
    @overload
    def __call__[R](self, target: Callable[..., R], /) -> Callable[..., Operator[R]]: ...


@overload
def operator[Class: type](target: Class, /) -> Class: ...
@overload
def operator[R](target: Callable[..., R], /) -> Callable[..., Operator[R]]: ...
@overload
def operator(**options: Unpack[OperatorOptions]) -> OperatorDecorator: ...
@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def operator(target: Any = None, /, **options: Unpack[OperatorOptions]) -> Any:
    """Declare an operator.

    On a class, attributes annotated `Input[T]` are its inputs, the others are frozen settings, and
    `fire` takes the inputs by name. On a function, keyword-only parameters are the settings.

    An `async` operator runs on the event loop and any other on a thread, unless it is cheap enough to
    declare `inline`. One that yields emits a stream. `effects=False` promises that skipping a firing
    loses nothing but its result. `concurrency` bounds the firings in flight, and `time_limit` the
    seconds that one may take.
    """
    if target is None:
        return lambda target: _create_operator_class(target, options)
    return _create_operator_class(target, options)


def _create_operator_class(target: Any, options: OperatorOptions) -> Any:
    if isinstance(target, type):
        fire = getattr(target, "fire", None)
        if fire is None:
            raise InputError(f'operator "{target.__name__}" needs a method named "fire".')
        operator_class: Any = target
        hints, parameters = _evaluate_type_hints(fire), list(inspect.signature(fire).parameters.values())[1:]
    else:
        fire, hints = target, _evaluate_type_hints(target)
        operator_class, parameters = _wrap_function(target, hints)
    _defer_post_init(operator_class)
    operator_class = dataclass(frozen=True)(operator_class)
    operator_class.__declaration__ = _build_declaration(
        operator_class,
        fire=fire,
        fire_parameters=parameters,
        hints=hints,
        options=options,
        doc=target.__doc__,
    )
    return operator_class


def _evaluate_type_hints(target: Any) -> dict[str, Any]:
    try:
        return get_type_hints(target, include_extras=True)
    except NameError as error:
        raise InputError(
            f'the annotations of "{target.__qualname__}" are evaluated by @operator, but {error}. '
            "Import or define that name first."
        ) from None


def _wrap_function(function: Any, hints: dict[str, Any]) -> tuple[type, list[inspect.Parameter]]:
    """Return an operator class that wraps `function`, and the parameters of its `fire` method."""
    annotations: dict[str, Any] = {}
    namespace: dict[str, Any] = {"__module__": function.__module__, "__qualname__": function.__qualname__}
    fire_parameters, settings = [], []
    for name, parameter in inspect.signature(function).parameters.items():
        hint = hints.get(name, Any)
        is_keyword_only = parameter.kind is parameter.KEYWORD_ONLY
        if is_keyword_only and not get_resource_type(hint) and not contains_port(hint):
            settings.append(name)
        else:
            fire_parameters.append(parameter)
            if get_resource_type(hint):
                continue
            hint = cast(Any, Input)[hint]
        annotations[name] = hint
        namespace[name] = dataclasses.field(kw_only=is_keyword_only)
        if parameter.default is not parameter.empty:
            namespace[name].default_factory = lambda default=parameter.default: default

    def fire(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **keywords, **{name: getattr(self, name) for name in settings})

    namespace |= {"__annotations__": annotations, "__doc__": function.__doc__}
    namespace["fire"] = fire if settings else staticmethod(function)
    return type(function.__name__, (), namespace), fire_parameters


def _defer_post_init(operator_class: Any) -> None:
    """Skip `__post_init__` while a setting holds a port. It runs on the copy with the resolved value."""
    post_init = getattr(operator_class, "__post_init__", None)
    if post_init is not None:
        operator_class.__post_init__ = lambda self: (
            None if find_unresolved_settings(self) else post_init(self)
        )


def find_unresolved_settings(configured_operator: Any) -> list[str]:
    """Return the names of the settings of `configured_operator` that contain ports."""
    return [
        name
        for name, parameter in configured_operator.__declaration__.parameters.items()
        if not parameter.is_input and next(iter_ports(getattr(configured_operator, name)), None)
    ]


def _build_declaration(
    operator_class: Any,
    *,
    fire: Any,
    fire_parameters: list[inspect.Parameter],
    hints: dict[str, Any],
    options: OperatorOptions,
    doc: str | None,
) -> Declaration:
    name, attribute_hints = operator_class.__name__, _evaluate_type_hints(operator_class)
    parameters = {}
    for field in dataclasses.fields(operator_class):
        if field.name in STEP_OPTIONS:
            raise InputError(f'operator "{name}" declares "{field.name}", which is a step option. Rename it.')
        if field.init:
            hint = attribute_hints[field.name]
            default = field.default if field.default_factory is MISSING else field.default_factory()
            parameters[field.name] = Parameter(
                name=field.name,
                hint=hint,
                classes=get_classes(hint),
                is_input=contains_port(hint),
                default=default,
            )
    arguments = {
        parameter.name: get_resource_type(hints.get(parameter.name)) for parameter in fire_parameters
    }
    for parameter in fire_parameters:
        is_input = parameter.name in parameters and parameters[parameter.name].is_input
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise InputError(
                f'operator "{name}" has the variadic parameter "{parameter}". '
                "Declare each input by name, or take a list."
            )
        if not is_input and not arguments[parameter.name]:
            raise InputError(
                f'operator "{name}": the parameter "{parameter.name}" of "fire" is not a declared input. '
                f'Add the attribute "{parameter.name}: Input[...]".'
            )
    if any(parameter.kind is parameter.KEYWORD_ONLY for parameter in fire_parameters):
        _accept_positional_arguments(operator_class, list(arguments))
    is_async = inspect.iscoroutinefunction(fire) or inspect.isasyncgenfunction(fire)
    if is_async and options.get("inline"):
        raise InputError(
            f'operator "{name}" is async, so it cannot be inline. Remove "async" or "inline=True".'
        )
    is_generator = inspect.isgeneratorfunction(fire) or inspect.isasyncgenfunction(fire)
    result_hints, may_be_false = _parse_return_hint(hints.get("return", Any), is_generator)
    type_variable = (
        result_hints[0] if len(result_hints) == 1 and isinstance(result_hints[0], TypeVar) else MISSING
    )
    return Declaration(
        name=name,
        doc=inspect.cleandoc(doc or ""),
        parameters=parameters,
        arguments=arguments,
        result_classes=tuple(
            dict.fromkeys(
                result_class for result_hint in result_hints for result_class in get_classes(result_hint)
            )
        )
        or ANY_CLASSES,
        passthrough_input=next(
            (
                parameter.name
                for parameter in parameters.values()
                if type_variable in get_union_members(parameter.hint)
            ),
            None,
        ),
        may_be_false=may_be_false or result_hints == [bool],
        is_predicate=result_hints == [bool] and not is_generator,
        is_async=is_async,
        is_generator=is_generator,
        **options,
    )


def _accept_positional_arguments(operator_class: Any, names: list[str]) -> None:
    """Wrap `fire` to accept keyword-only parameters by position, as the executor passes them for speed."""
    fire = inspect.getattr_static(operator_class, "fire")

    def fire_positionally(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return fire.__get__(self)(**dict(zip(names, arguments, strict=False)), **keywords)

    operator_class.fire = fire_positionally


def _parse_return_hint(hint: Any, is_generator: bool) -> tuple[list[Any], bool]:
    """Return the type hints of the true outcome's data, and whether the outcome can be false."""
    if is_generator:
        hint = (get_args(hint) or [Any])[0]
    result_hints, may_be_false = [], is_generator
    for member in get_union_members(hint):
        if (get_origin(member) or member) is Otherwise or get_classes(member) == (Outcome,):
            may_be_false = True
        else:
            result_hints.append(member)
            may_be_false |= member is Any or member is object
    return result_hints, may_be_false
